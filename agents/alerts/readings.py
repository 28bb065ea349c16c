"""Reads the metrics of alert rules. One `Readings` serves one evaluation, and asks each question once."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Hashable
from typing import Any, TypeVar, cast, get_args

from redis import RedisError
from redis.asyncio import Redis

from schemas.alerts import Metric, RuleFields
from schemas.api_stats import CallStats
from schemas.fields import Action
from schemas.figures import WorkerRole
from schemas.polls import QUERY_TYPES
from schemas.settings import Settings
from stores import controls, stats
from stores.alerts import Reading
from stores.call_window import CallWindow, call_window
from stores.figures import Figures
from stores.limits import slots_in_use
from stores.postgres import Database
from stores.survey import Survey, take_survey
from streams.offsets import Offsets, OffsetsUnavailableError
from streams.topics import Topics

_TIMEOUT_S = 1.5
_UNREADABLE = Reading(None)

_Answer = TypeVar("_Answer")


class _NoAnswerError(Exception):
    pass


class Readings:
    """PostgreSQL's failures pass through, since nothing could be recorded anyway."""

    def __init__(self, settings: Settings, database: Database, redis: Redis | None, offsets: Offsets) -> None:
        self._settings = settings
        self._database = database
        self._redis = redis
        self._offsets = offsets
        self._answers: dict[Hashable, asyncio.Future[Any]] = {}

    async def read(self, rule: RuleFields) -> Reading:
        readers: dict[Metric, Callable[[RuleFields], Awaitable[Reading]]] = {
            "queue_size": self._queue_size,
            "success_rate": self._success_rate,
            "latency_ms": self._latency_ms,
            "concurrency_utilization": self._utilization,
            "consumer_lag": self._consumer_lag,
            "dead_letters": self._dead_letters,
            "held_stops": self._held_stops,
            "failed_commands": self._failed_commands,
            "workers_missing": self._workers_missing,
        }
        try:
            return await readers[rule.metric](rule)
        except _NoAnswerError:
            return _UNREADABLE

    async def roles_heard(self) -> set[WorkerRole]:
        try:
            return {beat.role for beat in (await self._survey()).heartbeats}
        except _NoAnswerError:
            return set()

    async def _queue_size(self, rule: RuleFields) -> Reading:
        survey = await self._survey()
        wanted = (
            q for q in survey.queues() if rule.task_type in (None, q.task_type) and rule.channel in (None, q.channel)
        )
        return _over_partitions(survey, sum(queue.overdue for queue in wanted))

    async def _held_stops(self, rule: RuleFields) -> Reading:
        survey = await self._survey()
        held = (item for fleet in survey.fleets for item in fleet.held_stops.items())
        return _over_partitions(survey, sum(stops for channel, stops in held if rule.channel in (None, channel)))

    async def _success_rate(self, rule: RuleFields) -> Reading:
        return Reading((await self._polls(rule))["success_rate"])

    async def _latency_ms(self, rule: RuleFields) -> Reading:
        latency = (await self._polls(rule))["latency_ms"]
        return Reading(latency["p95"] if latency else None)

    async def _polls(self, rule: RuleFields) -> CallStats:
        polls = (await self._calls(rule)).stats([rule.task_type] if rule.task_type else QUERY_TYPES, rule.channel)
        if polls["calls"] < rule.min_calls:
            raise _NoAnswerError
        return polls

    async def _failed_commands(self, rule: RuleFields) -> Reading:
        failed = (await self._calls(rule)).stats(get_args(Action), rule.channel)["failed"]
        return Reading(failed, is_partial=not (await self._survey()).hears_every_gateway)

    async def _utilization(self, rule: RuleFields) -> Reading:
        in_use = await self._ask("slots", lambda: slots_in_use(self._need_redis(), self._settings.topic_prefix))
        limits = await controls.limits(self._database)
        percent, fullest = max(
            (100 * in_use[name] / limits[name], name) for name in limits if rule.task_type in (None, name)
        )
        return Reading(round(percent, 2), note=None if rule.task_type else f"The fullest is {fullest}.")

    async def _consumer_lag(self, _rule: RuleFields) -> Reading:
        lags = dict(await self._ask("lag", lambda: self._offsets.lags(Topics(self._settings.topic_prefix))))
        if "gateway" not in await self._expected_roles():
            del lags["gateway"]  # the user's own consumer reads the commands
        lag, role = max((lag, role) for role, lag in lags.items())
        return Reading(lag, note=f"The {role} role is furthest behind." if lag else None)

    async def _expected_roles(self) -> Collection[WorkerRole]:
        seen = await stats.seen_roles(self._database)
        try:
            return {worker["role"] for worker in (await self._survey()).workers(seen)}
        except _NoAnswerError:
            return seen

    async def _dead_letters(self, rule: RuleFields) -> Reading:
        return Reading(await stats.recent_letters(self._database, rule.window_s))

    async def _workers_missing(self, _rule: RuleFields) -> Reading:
        self._need_redis()
        seen = await stats.seen_roles(self._database)
        try:
            survey = await self._survey()
        except _NoAnswerError:
            return Reading(max(1, len(seen)), note="Redis is unavailable, so no worker is heard and polling is paused.")
        missing = Counter(worker["role"] for worker in survey.workers(seen) if worker["status"] == "missing")
        halted = [number for number, report in survey.reports.items() if report.phase == "halted"]
        notes = [f"{count} of the {role} role missing." for role, count in missing.items()]
        notes += [f"Halted partitions: {', '.join(map(str, halted[:20]))}."] if halted else []
        return Reading(missing.total() + len(halted), note=" ".join(notes) or None)

    async def _survey(self) -> Survey:
        return await self._ask("survey", lambda: take_survey(self._figures(), self._settings.partitions))

    async def _calls(self, rule: RuleFields) -> CallWindow:
        return await self._ask(rule.window_s, lambda: call_window(self._figures(), rule.window_s))

    def _figures(self) -> Figures:
        return Figures(self._need_redis(), self._settings.topic_prefix)

    def _need_redis(self) -> Redis:
        if self._redis is None:
            raise _NoAnswerError
        return self._redis

    async def _ask(self, name: Hashable, question: Callable[[], Awaitable[_Answer]]) -> _Answer:
        if name not in self._answers:
            self._answers[name] = asyncio.create_task(_in_time(question()))
        try:
            return cast(_Answer, await self._answers[name])
        except (RedisError, OffsetsUnavailableError, TimeoutError):
            raise _NoAnswerError from None


async def _in_time(question: Awaitable[_Answer]) -> _Answer:
    async with asyncio.timeout(_TIMEOUT_S):
        return await question


def _over_partitions(survey: Survey, total: int) -> Reading:
    return Reading(total, is_partial=not survey.coverage()["complete"]) if survey.fleets else _UNREADABLE
