"""Reads logs between given offsets, outside any group, so that nobody else notices."""

import time
from collections.abc import AsyncIterator, Mapping
from typing import Any

from aiokafka import TopicPartition
from msgspec import Struct

from schemas.settings import Settings, SetupError
from streams.clients import new_consumer, started
from streams.fetching import Batch, fetch_batches
from streams.offsets import Positions, open_offsets

# Longer than Kafka's default time-out for a transaction.
_STALLED_AFTER_S = 90


class Stored(Struct, array_like=True, gc=False):
    """A record with all that its readers look at."""

    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


class Span(Struct, array_like=True):
    """The committed records of one partition, up to the offset `end`. There may be none."""

    partition: int
    end: int
    records: list[Stored]


async def read_batches(settings: Settings, starts: Positions, ends: Positions) -> AsyncIterator[Batch]:
    """Waits for the transactions that are open before `ends`. Each log comes in order."""
    unread = {log: start for log, start in starts.items() if start < ends[log]}
    if not unread:
        return
    async with started(new_consumer(settings, auto_offset_reset="none")) as reader:
        reader.assign(list(unread))
        moved_at = time.monotonic()
        while unread:
            for batch in await fetch_batches(reader, unread, timeout_s=1):
                end = unread[batch.source] = min(batch.end, ends[batch.source])
                if end == ends[batch.source]:
                    del unread[batch.source]
                yield Batch(batch.source, batch.start, end, [each for each in batch.records if each.offset < end])
                moved_at = time.monotonic()
            if time.monotonic() - moved_at > _STALLED_AFTER_S:
                log, offset = min(unread.items())
                raise SetupError(
                    f"{log.topic}-{log.partition} cannot be read past offset {offset}. "
                    "Its broker is away, or a transaction is open there."
                )


async def read_to_end(settings: Settings, topic: str, reached: Mapping[int, int]) -> AsyncIterator[Span]:
    """What a reader that has `reached` these offsets has yet to read. Outside the log, it begins at the oldest."""
    async with open_offsets(settings) as offsets:
        logs = offsets.partitions_of(topic)
        starts, ends = await offsets.starts(logs), await offsets.ends(logs)
    for log in logs:
        if starts[log] < reached.get(log.partition, 0) <= ends[log]:
            starts[log] = reached[log.partition]
    async for batch in read_batches(settings, starts, ends):
        yield Span(batch.source.partition, batch.end, [_stored(batch.source, record) for record in batch.records])


def _stored(log: TopicPartition, record: Any) -> Stored:
    return Stored(log.partition, record.offset, record.timestamp or 0, record.key, record.value, record.headers)
