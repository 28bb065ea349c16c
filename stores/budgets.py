"""Each partition's latest report on the stop budgets, in Redis."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, TypeVar

from msgspec import json
from redis.asyncio import Redis

from schemas.safety import GuardReport

_Result = TypeVar("_Result")
Decide = Callable[[list[GuardReport], Mapping[int, GuardReport]], tuple[list[GuardReport], _Result]]

_decode = json.Decoder(GuardReport).decode


class GuardReports:
    """Reports never expire: a dead worker's spend and permits must go on counting. May raise `RedisError`."""

    def __init__(self, redis: Redis, prefix: str) -> None:
        self._redis = redis
        self._key = f"{prefix}:guard"

    async def read(self) -> dict[int, GuardReport]:
        return await self._read(self._redis)

    async def forget(self) -> None:
        """For when cards have changed partitions. Nothing is granted until every partition has reported again."""
        await self._redis.delete(self._key)

    async def exchange(self, own: list[GuardReport], decide: Decide[_Result]) -> tuple[list[GuardReport], _Result]:
        """Store the reports that `decide` returns, given copies of `own` and what is stored, in one step."""

        async def attempt(pipeline: Any) -> tuple[list[GuardReport], _Result]:
            reports, result = decide(deepcopy(own), await self._read(pipeline))
            pipeline.multi()
            for report in reports:
                pipeline.hset(self._key, str(report.partition), json.encode(report))
            return reports, result

        outcome: tuple[list[GuardReport], _Result] = await self._redis.transaction(
            attempt, self._key, value_from_callable=True
        )
        return outcome

    async def _read(self, client: Any) -> dict[int, GuardReport]:
        return {report.partition: report for report in map(_decode, await client.hvals(self._key))}
