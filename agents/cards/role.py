"""The `cards` role: feeds each partition's records to its fleet, and its outbox to the topics."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import structlog

from agents.cards.fleet import Fleet
from agents.cards.outbox import encode_json, encode_reports
from agents.cards.permits import fetch_permits
from agents.heartbeat import beating
from agents.rules.state import FORMAT, NEVER
from schemas import metrics
from schemas.figures import FleetFigures, Heartbeat, PartitionReport
from schemas.parsing import MAX_RECORD_BYTES, RefusedError, check_not_ahead, parse_any_event, subject
from schemas.polls import ItemReport
from schemas.settings import Settings
from stores.budgets import GuardReports
from stores.figures import Figures
from stores.redis import optional_redis
from streams.controls import LiveControls, follow_controls
from streams.fetching import Record, Records
from streams.partition import Partition
from streams.processor import Agent, Headers, Outputs
from streams.tables import Table
from streams.topics import Topics
from streams.worker import run_agent

log = structlog.get_logger(__name__)

_MAX_CAUSE_LENGTH = 2000
# A fetch of this many shows that answers are queueing for the agent.
_BACKLOG_RECORDS = 1000
_COMMANDS_GAP_S = 0.05


class CardProcessor:
    def __init__(self, live: LiveControls, tables: Mapping[str, Table], outputs: Outputs) -> None:
        settings = self._settings = live.settings
        self._live = live
        self._topics = Topics(settings.topic_prefix)
        self._outputs = outputs
        self.fleet = Fleet(
            tables["cards"],
            tables["devices"],
            settings,
            owns=outputs.owns,
            command_limit=self._command_limit,
            assume_success=settings.assume_commands_succeed,
        )
        if settings.guard:
            self.fleet.start_guarding(tables["guard"])
        if settings.has_gateway:
            self.fleet.start_polling(settings, live.controls, time.time())

    def _command_limit(self, channel_name: str) -> float:
        """This partition's share of what the channel can send well within a command's time-out."""
        settings = self._settings
        if not settings.has_gateway:
            return NEVER  # the user's own consumer sets the pace
        channel = settings.channel(channel_name)
        per_s = min(channel.commands_per_s, channel.requests_per_s or NEVER)
        return max(1, per_s * settings.command_timeout_s / 4 / settings.partitions)

    def index(self) -> Iterator[int]:
        return self.fleet.index()

    def figures(self, now: float) -> FleetFigures:
        return self.fleet.figures(now)

    def next_due(self) -> float:
        return self.fleet.next_due()

    def has_work(self, now: float) -> bool:
        scheduler = self.fleet.scheduler
        return self._live.settings is not self._settings or (scheduler is not None and scheduler.has_work(now))

    def _follow_controls(self, now: float) -> None:
        if self._live.settings is not self._settings:
            self._settings = self._live.settings
            self.fleet.configure(self._settings, self._live.controls, now)

    def process(self, records: Records | list[Record], now: float) -> None:
        self._follow_controls(now)
        if self.fleet.scheduler:
            self.fleet.scheduler.in_backlog = len(records) >= _BACKLOG_RECORDS
        take, latest = self.fleet.take, now + self._settings.max_event_ahead_s
        for record in records:
            try:
                event = parse_any_event(record.value or b"")
                given = event.get("at")
                at = given.timestamp() if given else _published_at(record, now)
                if at > latest and not event["type"].startswith("internal."):
                    check_not_ahead(at, now, self._settings.max_event_ahead_s)
                if not take(event, at, now):
                    # The copy keeps the timestamp that stands in for a missing `at`.
                    self._outputs.route(subject(event).encode(), record.value, None if given else round(at * 1000))
            except RefusedError as error:
                self._refuse(record, str(error))
            except Exception as error:  # one record's bug must not stop the other cards
                log.exception("an event failed", partition=self._outputs.source.partition, offset=record.offset)
                self._refuse(record, f"internal error: {error!r}")
        self._flush()

    def tick(self, now: float, caught_up_to: float) -> None:
        self._follow_controls(now)
        self.fleet.wake(now, caught_up_to)
        self.fleet.admit(now, caught_up_to)
        if self.fleet.scheduler:
            self.fleet.scheduler.tick(now, caught_up_to)
        self._flush()

    def _flush(self) -> None:
        outbox = self.fleet.outbox
        self._outputs.write(self._topics.commands, outbox.commands)
        self._outputs.write(self._topics.changes, outbox.changes)
        self._outputs.write(self._topics.polls, [(None, encode_json(polls)) for polls in outbox.polls])
        self._outputs.write(self._topics.reports, encode_reports(outbox.reports))
        for polls in outbox.polls:
            if not polls.promote:
                metrics.POLLS_ASKED.labels(polls.task_type, polls.channel).inc(len(polls.cards))
        if outbox.polls:
            self._outputs.hurry(self._settings.commit_interval_s)  # even in a backlog
        if outbox.commands:
            self._outputs.hurry(_COMMANDS_GAP_S)
        if any(isinstance(report, ItemReport) for report in outbox.reports):
            self._outputs.hurry(0)
        for key, message in outbox.events:
            self._outputs.route(key, message)
        for key, cause in outbox.faults:
            self._dead_letter(key, None, cause, [])
        outbox.clear()

    def _refuse(self, record: Record, cause: str) -> None:
        origin = {"offset": record.offset, "timestamp": record.timestamp, "size": len(record.value or b"")}
        self._dead_letter(record.key, record.value, cause, [(name, str(v).encode()) for name, v in origin.items()])

    def _dead_letter(self, key: bytes | None, value: bytes | None, cause: str, origin: Headers) -> None:
        """Everything is cut to size: a record too large for Kafka would fail this commit, and every retry."""
        source = self._outputs.source
        headers = [
            ("cause", cause[:_MAX_CAUSE_LENGTH].encode(errors="replace")),
            ("topic", source.topic.encode()),
            ("partition", str(source.partition).encode()),
            *origin,
        ]
        letter = (key and key[:MAX_RECORD_BYTES], value and value[:MAX_RECORD_BYTES], None, headers)
        self._outputs.write(self._topics.dead_letters, [letter])


def _published_at(record: Record, now: float) -> float:
    timestamp_ms = record.timestamp
    return timestamp_ms / 1000 if timestamp_ms and timestamp_ms > 0 else now


def card_agent(live: LiveControls) -> Agent:
    return Agent("cards", FORMAT, partial(CardProcessor, live))


async def _report(partitions: Mapping[int, Partition], figures: Figures, beat: Heartbeat) -> None:
    reports = [
        PartitionReport(number, beat.worker, beat.at, each.phase, each.restore, each.loss, each.figures(beat.at))
        for number, each in partitions.items()
    ]
    await figures.put_reports(reports, beat.expires_at - beat.at)


def _serving(partitions: Mapping[int, Partition]) -> dict[int, tuple[int, Fleet]]:
    return {
        number: (partition.epoch, partition.processor.fleet)
        for number, partition in partitions.items()
        if isinstance(partition.processor, CardProcessor)
    }


async def run(settings: Settings, ready: Callable[[], None]) -> None:
    if settings.guard:
        settings.need("redis_url")
    partitions: dict[int, Partition] = {}
    async with (
        beating(settings, "cards", partial(_report, partitions)),
        follow_controls(settings) as live,
        optional_redis(settings) as redis,
    ):
        companions = []
        if settings.guard and redis:
            store = GuardReports(redis, settings.topic_prefix)
            companions.append(partial(fetch_permits, store, live, partial(_serving, partitions)))
        await run_agent(settings, card_agent(live), ready, partitions, companions)
