"""Follows a topic in a consumer group, from offsets that the caller stores with its own writes.

The group only shares out the partitions. Its offsets are committed to show lag, and never trusted.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import KafkaError

from schemas.settings import Settings
from streams.clients import new_consumer, started
from streams.looping import still_wanted

# Records end the wait at once. This is how long a commit marker or a rebalance can go unnoticed.
_WAIT_MS = 50
_MAX_RECORDS = 5000
_SHOW_LAG_EVERY_S = 0.5


class Record(Protocol):
    partition: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]]


@dataclass(frozen=True)
class Batch:
    """The committed records, as (offset, content), that take a partition's stored offset from `start` to `end`.

    There may be none, because commit markers and aborted records take up offsets too.
    """

    partition: int
    start: int
    end: int
    records: list[tuple[int, Any]]


class Sink(Protocol):
    async def offsets(self) -> dict[int, int]:
        """The next offset to read in each partition. One that is left out stands at 0."""

    async def write(self, batches: list[Batch]) -> bool:
        """Store all the batches and their ends, provided that each stored offset is still its `start`.

        Return False if that was not done, or may not have been. Reading then resumes from `offsets()`.
        """


async def follow(
    settings: Settings, topic: str, group: str, sink: Sink, ready: Callable[[], None], *, whole: bool = False
) -> None:
    """Feed `sink` each record's value, or the `whole` `Record`, until cancelled.

    Calls `ready` once, when it has joined the group.
    """
    # An offset outside the log resumes at the oldest record, and the fetcher says so only at this level.
    logging.getLogger("aiokafka.consumer.fetcher").setLevel(logging.INFO)
    consumer = new_consumer(settings, group_id=group)
    follower = _Follower(consumer, sink, whole)
    consumer.subscribe([topic], listener=follower)
    async with started(consumer):
        await follower.assigned.wait()
        ready()
        showing = asyncio.create_task(follower.show_lag())
        try:
            await follower.feed()
        finally:
            showing.cancel()


class _Follower(ConsumerRebalanceListener):
    def __init__(self, consumer: AIOKafkaConsumer, sink: Sink, whole: bool) -> None:
        self._consumer = consumer
        self._whole = whole
        self._sink = sink
        self.assigned = asyncio.Event()
        # None whenever the consumer's positions are not known to follow on from the sink's offsets.
        self._stored: dict[TopicPartition, int] | None = None

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.assigned.clear()
        self._stored = None

    def on_partitions_assigned(self, assigned: Any) -> None:
        self.assigned.set()
        self._stored = None

    async def feed(self) -> None:
        while still_wanted():
            await self._resume()
            # Even with nothing to resume from yet: a member that stopped asking rejoins only when it asks again.
            fetched = await self._consumer.getmany(timeout_ms=_WAIT_MS, max_records=_MAX_RECORDS)
            stored = self._stored
            if stored is None:
                continue
            ends = await self._positions(stored)
            ends = {tp: end for tp, end in ends.items() if end != stored[tp] or tp in fetched}
            if self._stored is not stored or not ends:
                continue
            batches = [
                Batch(tp.partition, stored[tp], end, self._contents(fetched.get(tp, ()))) for tp, end in ends.items()
            ]
            if await self._sink.write(batches):
                stored.update(ends)
            else:
                self._stored = None

    def _contents(self, records: Sequence[Any]) -> list[tuple[int, Any]]:
        return [(record.offset, record if self._whole else record.value or b"") for record in records]

    async def show_lag(self) -> None:
        shown: dict[TopicPartition, int] = {}
        while still_wanted():
            await asyncio.sleep(_SHOW_LAG_EVERY_S)
            if self._stored and (offsets := dict(self._stored)) != shown:
                with suppress(KafkaError):
                    await self._consumer.commit(offsets)
                    shown = offsets

    async def _resume(self) -> None:
        if self._stored is not None:
            return
        offsets = await self._sink.offsets()
        if self.assigned.is_set():
            self._stored = {tp: offsets.get(tp.partition, 0) for tp in self._consumer.assignment()}
            for tp, offset in self._stored.items():
                self._consumer.seek(tp, offset)

    async def _positions(self, stored: dict[TopicPartition, int]) -> dict[TopicPartition, int]:
        ends = {}
        for tp in sorted(stored):
            # This waits only after an offset fell outside the log, and a rebalance may come meanwhile.
            if self._stored is stored:
                ends[tp] = await self._consumer.position(tp)
        return ends
