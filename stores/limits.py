"""Concurrency slots and rate tokens, shared by every gateway consumer through Redis."""

import secrets
from enum import IntEnum
from functools import cache
from importlib.resources import files
from typing import get_args

from msgspec import Struct, json
from redis.asyncio import Redis

from schemas.fields import TaskType

TASK_TYPES: tuple[TaskType, ...] = get_args(TaskType)


class Level(IntEnum):
    """Who gets a channel's next token: the highest that is waiting, in any process."""

    POLL = 0
    COMMAND = 1
    URGENT = 2


class Lease(Struct):
    """One process's part in one task type's slots."""

    held: int
    # The slots that each of its channels has had use for lately.
    claims: dict[str, int]
    # How many channels it knows to be polled, with a claim or without.
    channels: int


class SlotsReport(Struct):
    limit: int
    # The last reset that this process has heard of.
    epoch: str
    # Whether it left a lease last time. If that is gone, so may the others' be.
    leased: bool
    lease: Lease


class ChannelReport(Struct):
    """A rate of 0 is unlimited. `pause_s` passes on a carrier's request to wait."""

    requests_per_s: float
    commands_per_s: float
    pause_s: float


class Ask(Struct):
    """Each call needs a slot of `task_type` and a token of `channel`, where that is not empty."""

    task_type: str
    channel: str
    level: Level
    calls: int


class Request(Struct):
    """The asks are served in order, once polls have had what they are owed of a channel's rate.

    Each task type and channel that they name must have a report.
    """

    process: str
    lease_s: float
    slots: dict[TaskType, SlotsReport]
    channels: dict[str, ChannelReport]
    asks: list[Ask]


class SlotsNews(Struct):
    epoch: str
    others: dict[str, Lease]


class ChannelNews(Struct):
    """`requests_per_s` is the rate in force, which is lower for a while after a pause."""

    requests_per_s: float
    paused_s: float


class Grant(Struct):
    """`wait_s` is the time to the next token, if tokens ran out."""

    calls: int
    wait_s: float


class Reply(Struct):
    now: float
    slots: dict[TaskType, SlotsNews]
    channels: dict[str, ChannelNews]
    grants: list[Grant]


_decode_reply = json.Decoder(Reply).decode


@cache
def _lua(name: str) -> str:
    return (files("stores") / "lua" / f"{name}.lua").read_text()


def _key(prefix: str, kind: str, name: str) -> str:
    return f"{prefix}:{kind}:{name}"


async def slots_in_use(redis: Redis, prefix: str) -> dict[TaskType, int]:
    """The calls in flight in all processes. May raise `RedisError`."""
    keys = [_key(prefix, "slots", task_type) for task_type in TASK_TYPES]
    return dict(zip(TASK_TYPES, await redis.register_script(_lua("slots_in_use"))(keys), strict=True))


async def reset_slots(redis: Redis, prefix: str, task_type: TaskType) -> None:
    """Calls already begun stop counting, and their end changes nothing. May raise `RedisError`."""
    await redis.register_script(_lua("reset_slots"))([_key(prefix, "slots", task_type)], [secrets.token_hex(8)])


class Limits:
    def __init__(self, redis: Redis, prefix: str) -> None:
        self._script = redis.register_script(_lua("exchange"))
        self._prefix = prefix

    async def exchange(self, request: Request) -> Reply:
        """Report what is held, and take more, in one step. May raise `RedisError`; the next exchange heals that."""
        names = list(request.slots), list(request.channels)
        keys = [_key(self._prefix, "slots", task_type) for task_type in request.slots]
        keys += [_key(self._prefix, "rates", channel) for channel in request.channels]
        return _decode_reply(await self._script(keys, [json.encode(request), json.encode(names)]))
