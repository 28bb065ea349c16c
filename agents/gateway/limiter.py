"""Decides which calls may begin, with at most one call to Redis each time, and none if there is nothing to say."""

import asyncio
import secrets
import time
from collections import Counter, defaultdict

import structlog
from redis import RedisError

from agents.gateway.calls import Want
from agents.gateway.pace import Pace
from agents.gateway.slots import Slots
from schemas.controls import DEFAULT_CONCURRENCY
from schemas.fields import TaskType
from schemas.polls import QUERY_TYPES
from stores.limits import TASK_TYPES, Ask, Limits, Request
from streams.controls import LiveControls
from streams.looping import still_wanted

log = structlog.get_logger(__name__)

# Far more often than a lease needs, since the claims travel with it.
_RENEW_S = 0.5
_REDIS_TIMEOUT_S = 2
_RETRY_S = 0.25
_FORGET_CHANNEL_S = 600
# Lua's numbers are doubles.
_MAX_LIMIT = 10**9


class Limiter:
    def __init__(self, limits: Limits, live: LiveControls) -> None:
        self._limits = limits
        self._live = live
        self._process = secrets.token_hex(8)
        self._renew_s = min(_RENEW_S, live.settings.slot_lease_s / 3)
        self.slots = {task_type: Slots(self._process) for task_type in TASK_TYPES}
        self._paces: defaultdict[str, Pace] = defaultdict(Pace)
        self._forget_at = 0.0
        self._reconnecting: asyncio.Task[None] | None = None
        # The part of all partitions that this process has.
        self._share = 0.0

    def assign(self, partitions: set[int]) -> None:
        self._share = len(partitions) / self._live.settings.partitions
        for slots in self.slots.values():
            slots.channels = {number: count for number, count in slots.channels.items() if number in partitions}

    def pause(self, channel: str, seconds: float) -> None:
        self._paces[channel].pause(seconds, time.monotonic())

    async def admit(self, wants: list[Want]) -> None:
        """Begin as many of the calls as the limits allow, favouring the earlier wants."""
        now = time.monotonic()
        self._forget_unused(now)
        if self._reconnecting and not self._reconnecting.done():
            self._admit_commands_locally(wants, now)
            return
        wants = self._within_shares(wants, now)
        try:
            granted = await self._exchange(wants)
        except (RedisError, TimeoutError) as error:
            log.error("polling is paused until Redis answers; commands go on at a local pace", error=repr(error))
            self._reconnecting = asyncio.create_task(self._reconnect())
            return
        now = time.monotonic()
        for want, calls in zip(wants, granted, strict=True):
            # A refusal may have come in while Redis was answering.
            if calls and not (_needs_token(want) and self._paces[want.channel].is_paused(now)):
                want.begin(calls)

    async def close(self) -> None:
        """Give back every slot and claim. If that fails, they lapse with the lease."""
        if self._reconnecting:
            self._reconnecting.cancel()
        for slots in self.slots.values():
            slots.withdraw()
        await self._report()

    def _within_shares(self, wants: list[Want], now: float) -> list[Want]:
        ready: dict[TaskType, Counter[str]] = {}
        for want in wants:
            if _needs_token(want):
                want.calls = self._paces[want.channel].usable(want.calls, now)
            if want.task_type and want.calls:
                ready.setdefault(want.task_type, Counter())[want.channel] += want.calls
        room = {kind: slots.claim(ready.get(kind, {}), self._limit(kind), now) for kind, slots in self.slots.items()}
        for want in wants:
            if _needs_token(want) and not self._paces[want.channel].worth_asking(want.level, now):
                want.calls = 0
            elif want.task_type:
                left = room[want.task_type].get(want.channel, 0)
                want.calls = max(0, min(want.calls, left))
                room[want.task_type][want.channel] = left - want.calls
        return [want for want in wants if want.calls]

    async def _exchange(self, wants: list[Want]) -> list[int]:
        request = self._request(wants, time.monotonic())
        if not (request.slots or request.channels):
            return []
        async with asyncio.timeout(_REDIS_TIMEOUT_S):
            reply = await self._limits.exchange(request)
        now = time.monotonic()
        taken: Counter[TaskType | None] = Counter()
        for want, grant in zip(wants, reply.grants, strict=True):
            taken[want.task_type] += grant.calls
            if grant.wait_s:
                self._paces[want.channel].wait(want.level, grant.wait_s, now)
        for task_type, news in reply.slots.items():
            self.slots[task_type].hear(request.slots[task_type], news, taken[task_type], reply.now, now)
        for channel, rates in reply.channels.items():
            self._paces[channel].hear(rates, now)
        return [grant.calls for grant in reply.grants]

    def _request(self, wants: list[Want], now: float) -> Request:
        settings = self._live.settings
        asks = [Ask(w.task_type or "", w.channel if _needs_token(w) else "", w.level, w.calls) for w in wants]
        asked_types = {want.task_type for want in wants}
        channels = {ask.channel for ask in asks if ask.channel}
        channels.update(channel for channel, pace in self._paces.items() if pace.pause_unreported)
        return Request(
            self._process,
            settings.slot_lease_s,
            {
                task_type: slots.report(self._limit(task_type))
                for task_type, slots in self.slots.items()
                if task_type in asked_types or slots.must_report(now, self._renew_s)
            },
            {channel: self._paces[channel].report(settings.channel(channel), now) for channel in channels},
            asks,
        )

    def _limit(self, task_type: TaskType) -> int:
        return min(self._live.controls.concurrency.get(task_type, DEFAULT_CONCURRENCY[task_type]), _MAX_LIMIT)

    def _admit_commands_locally(self, wants: list[Want], now: float) -> None:
        for want in wants:
            if want.task_type is None:
                channel = self._live.settings.channel(want.channel)
                want.begin(self._paces[want.channel].take_locally(want.calls, channel, self._share, now))

    async def _report(self) -> bool:
        """Whether Redis answered."""
        try:
            await self._exchange([])
        except (RedisError, TimeoutError):
            return False
        return True

    async def _reconnect(self) -> None:
        """This has a task of its own, so that a Redis that hangs holds up no command."""
        for slots in self.slots.values():
            slots.doubt()
        while still_wanted():
            await asyncio.sleep(_RETRY_S)
            if await self._report():
                log.info("Redis answers again, and polling resumes")
                return

    def _forget_unused(self, now: float) -> None:
        if now >= self._forget_at:
            self._forget_at = now + _FORGET_CHANNEL_S
            for channel, pace in list(self._paces.items()):
                if pace.used_at < now - _FORGET_CHANNEL_S and not pace.is_paused(now):
                    del self._paces[channel]


def _needs_token(want: Want) -> bool:
    return want.task_type is None or want.task_type in QUERY_TYPES
