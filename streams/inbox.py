"""Reads topics in a group, at most once: a record's offset is committed before it is handed over."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.errors import CommitFailedError, IllegalStateError

from schemas.settings import Settings
from streams.clients import new_consumer, started

_WAIT_MS = 500
_MAX_RECORDS = 2000
# How long a cancellation waits for a commit that is under way.
LAST_COMMIT_S = 2


class Inbox(ConsumerRebalanceListener):
    def __init__(self, consumer: AIOKafkaConsumer, on_assigned: Callable[[set[int]], None]) -> None:
        self._consumer = consumer
        self._on_assigned = on_assigned
        self._shown: dict[Any, int] = {}

    def on_partitions_revoked(self, revoked: Any) -> None:
        pass

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._on_assigned({source.partition for source in assigned})

    async def take(self) -> list[tuple[str, int, bytes]]:
        """The next records, as (topic, partition, value). There may be none.

        Committed records are returned even to a task that has been cancelled, so loop on `still_wanted()`.
        """
        fetched = await self._consumer.getmany(timeout_ms=_WAIT_MS, max_records=_MAX_RECORDS)
        # Commit markers move the position too, and would otherwise show as lag for ever.
        assignment = self._consumer._subscription.subscription.assignment
        positions = assignment.all_consumed_offsets() if assignment and assignment.active else {}
        if fetched or positions != self._shown:
            try:
                await self._commit()
            except (CommitFailedError, IllegalStateError):
                return []  # a rebalance has begun, and whoever gets the partition reads these again
            self._shown = positions
        return [(each.topic, each.partition, each.value or b"") for records in fetched.values() for each in records]

    async def _commit(self) -> None:
        committing = asyncio.create_task(self._consumer.commit())
        try:
            await asyncio.wait([committing])
        except asyncio.CancelledError:
            await asyncio.wait([committing], timeout=LAST_COMMIT_S)
            if committing.cancel():
                raise
        committing.result()


@asynccontextmanager
async def open_inbox(
    settings: Settings, topics: list[str], group: str, on_assigned: Callable[[set[int]], None]
) -> AsyncIterator[Inbox]:
    """`on_assigned` gets the numbers of this member's partitions after each rebalance, the same in every topic."""
    consumer = new_consumer(settings, group_id=group, partition_assignment_strategy=[RangePartitionAssignor])
    inbox = Inbox(consumer, on_assigned)
    consumer.subscribe(topics, listener=inbox)
    async with started(consumer):
        yield inbox
