"""Makes polls, a batch to a call, and tells each card how its poll ended. It never repeats one."""

import asyncio
import itertools
import secrets
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

import structlog

from agents.gateway.backlog import Backlog
from agents.gateway.calls import FinishedCall, Want
from agents.gateway.carrier import Carrier, Query, error_text, pause_s
from agents.gateway.outbox import Outbox
from agents.gateway.queues import Parcel, Poll, PollQueue
from agents.gateway.results import FIELDS, Failure, Reading, read_results
from agents.gateway.slots import Slots
from schemas.fields import TaskType
from schemas.poll_events import OWN_POLL_PREFIX
from schemas.polls import QUERY_TYPES, Polls
from stores.limits import Level
from streams.controls import LiveControls

log = structlog.get_logger(__name__)

_CHECKS_PER_SLOT = 100
_LONGEST_PAUSE_S = 3600
# Our clock may be behind the card agent's, which knows an answer by its being later than the question.
_AFTER_ASKING_S = 0.0011
# Queues take turns at a channel's tokens, and a better lane is worth this much waiting.
_HEAD_START_S = 2


class PollCalls:
    def __init__(
        self,
        carrier: Carrier,
        live: LiveControls,
        slots: dict[TaskType, Slots],
        outbox: Outbox,
        finished: Callable[[FinishedCall], None],
    ) -> None:
        self._carrier = carrier
        self._live = live
        self._slots = slots
        self._outbox = outbox
        self._finished = finished
        self._backlog = Backlog(self._give_back)
        self._event_ids = map(f"{OWN_POLL_PREFIX}{secrets.token_hex(6)}:{{}}".format, itertools.count(1))
        self.partitions: set[int] = set()
        self.in_flight: set[asyncio.Task[None]] = set()
        self.any_waiting = False

    def submit(self, polls: Polls, partition: int) -> None:
        self._slots[polls.task_type].channels[partition] = polls.channels
        self._restrict()
        self._backlog.add(polls, partition, time.time())

    def wants(self) -> list[Want]:
        """Give back the polls that may no longer be made, and list the calls for the rest."""
        self._restrict()
        now = time.time()
        queues = self._backlog.waiting(now)
        self.any_waiting = bool(queues)
        if self._outbox.is_full:
            return []
        queues.sort(key=lambda queue: queue.served_at + queue.best_rank * _HEAD_START_S)
        return [
            Want(queue.channel, Level.POLL, queue.task_type, calls, partial(self._begin, queue))
            for queue in queues
            if (calls := self._ready_calls(queue, now))
        ]

    def _restrict(self) -> None:
        self._backlog.restrict(self.partitions, self._live.controls.cancelled_tasks)

    def _batch_size(self, queue: PollQueue) -> int:
        if queue.task_type in QUERY_TYPES:
            return self._live.settings.channel(queue.channel).batch_size
        return _CHECKS_PER_SLOT

    def _ready_calls(self, queue: PollQueue, now: float) -> int:
        return queue.breaker.allows(queue.ready_calls(self._batch_size(queue), now), time.monotonic())

    def _begin(self, queue: PollQueue, granted: int) -> None:
        # The queue may have changed while Redis was answering.
        now = queue.served_at = time.time()
        self._restrict()
        self._backlog.expire(queue, now)
        batch_size, held = self._batch_size(queue), self._slots[queue.task_type].held
        for _ in range(min(granted, self._ready_calls(queue, now))):
            held[queue.channel] += 1
            task = asyncio.create_task(self._serve(queue, queue.take(batch_size), held))
            self.in_flight.add(task)
            task.add_done_callback(self.in_flight.discard)

    async def _serve(self, queue: PollQueue, batch: list[Poll], held: Counter[str]) -> None:
        stamp = self._stamp(max(time.time(), max([parcel.asked_at for _, _, parcel in batch]) + _AFTER_ASKING_S))
        try:
            call = await (self._poll if queue.task_type in QUERY_TYPES else self._check)(queue, batch, stamp)
        finally:
            held[queue.channel] -= 1
        self._finished(call)

    async def _check(self, queue: PollQueue, batch: list[Poll], stamp: dict[str, Any]) -> FinishedCall:
        began = time.monotonic()
        event = {"type": "internal.check", **stamp, "task_type": queue.task_type}
        for card_id, _, parcel in batch:
            self._outbox.add(parcel.partition, event | {"card_id": card_id})
        self._backlog.done(queue.task_type, batch)
        await self._outbox.flush()
        return FinishedCall(queue.task_type, queue.channel, len(batch), 0, time.monotonic() - began)

    async def _poll(self, queue: PollQueue, batch: list[Poll], stamp: dict[str, Any]) -> FinishedCall:
        task_type, began = queue.task_type, time.monotonic()
        try:
            readings, rest_s = await self._read(queue, [iccid for _, iccid, _ in batch], began)
        finally:
            self._backlog.done(task_type, batch)
        answer, name, failed = {"type": task_type, **stamp}, FIELDS[task_type][0], 0
        for card_id, iccid, parcel in batch:
            reading = readings[iccid]
            if isinstance(reading, Failure):
                failed += 1
                self._outbox.add(parcel.partition, _failure(stamp, task_type, reading.error) | {"card_id": card_id})
            else:
                answer["card_id"], answer[name] = card_id, reading
                self._outbox.add(parcel.partition, answer)
        return FinishedCall(task_type, queue.channel, len(batch) - failed, failed, time.monotonic() - began, rest_s)

    async def _read(self, queue: PollQueue, iccids: list[str], began: float) -> tuple[dict[str, Reading], float]:
        """Each card's reading, and the pause that the carrier asks for."""
        query: Query = {
            "task_type": queue.task_type,
            "carrier": queue.carrier,
            "channel": queue.channel,
            "iccids": iccids.copy(),
        }
        breaker, timeout_s = queue.breaker, self._live.settings.channel(queue.channel).timeout_s
        breaker.began()
        reply: dict[str, object]
        try:
            async with asyncio.timeout(timeout_s):
                reply = {**await self._carrier.query(query)}
            if not reply.get("error") and isinstance(results := reply.get("results"), list):
                readings = read_results(queue.task_type, iccids, results)
                if breaker.down is not None:
                    log.info("a channel is back", channel=queue.channel, task_type=queue.task_type)
                breaker.succeeded()
                return readings, 0
        except TimeoutError:
            reply = {"error": f"no reply in {timeout_s:g} s"}
        except Exception as error:  # noqa: BLE001 - an adapter's bug must fail its polls, and no more
            reply = {"error": repr(error)}
        cause, was_up = error_text(reply.get("error") or "the reply has no list of results"), breaker.down is None
        rest_s = pause_s(reply, _LONGEST_PAUSE_S)
        breaker.failed(cause, began, time.monotonic(), busy=rest_s > 0)
        if was_up and breaker.down is not None:
            log.warning("a channel is down", channel=queue.channel, task_type=queue.task_type, error=cause)
        return dict.fromkeys(iccids, Failure(cause)), rest_s

    def _give_back(self, parcel: Parcel, down: str | None) -> None:
        task_type, asked_at = parcel.queue.task_type, parcel.asked_at + _AFTER_ASKING_S
        if down is None:
            # Dated by its own request, so that it cannot be taken for the end of a later one.
            event = {"type": "internal.unpolled", **self._stamp(asked_at), "task_type": task_type}
        else:
            event = _failure(self._stamp(max(time.time(), asked_at)), task_type, f"the channel is down: {down}")
        for card_id in parcel.cards:
            self._outbox.add(parcel.partition, event | {"card_id": card_id})

    def _stamp(self, at: float) -> dict[str, Any]:
        return {"event_id": next(self._event_ids), "at": datetime.fromtimestamp(at, UTC)}


def _failure(stamp: dict[str, Any], task_type: TaskType, error: str) -> dict[str, Any]:
    return {"type": "poll_failed", **stamp, "task_type": task_type, "error": error}
