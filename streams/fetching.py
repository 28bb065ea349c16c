"""Takes records from an aiokafka consumer a fetch at a time, with the offsets that they span.

aiokafka's own `getmany` builds an object per record, hides how far commit markers moved the position, and
fails on a marker that compaction has emptied.
"""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, Protocol

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer.fetcher import FetchError, FetchResult
from aiokafka.errors import CorruptRecordException
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

# More than a plain fetch holds, because a remainder delays the next fetch. A compressed one can hold far more, and
# the rest of that waits, so that one batch is a short piece of work.
BATCH_RECORDS = 10_000


class Record(Protocol):
    offset: int
    timestamp: int | None
    key: bytes | None
    value: bytes | None


class Records:
    """They can be read once. Each is decoded as it is reached, and so is still in the processor's cache when used."""

    def __init__(self) -> None:
        self._runs: list[Iterable[Record]] = []
        self._count = 0

    def add(self, run: Iterable[Record], count: int) -> None:
        self._runs.append(run)
        self._count += count

    def __iter__(self) -> Iterator[Record]:
        return chain.from_iterable(self._runs)

    def __len__(self) -> int:
        """Records that compaction has removed count too."""
        return self._count


@dataclass(slots=True)
class Batch:
    """Every committed record from offset `start` up to `end`. There may be none."""

    source: TopicPartition
    start: int
    end: int
    records: Records | list[Record]


async def fetch_batches(
    consumer: AIOKafkaConsumer, positions: Mapping[TopicPartition, int], timeout_s: float, size: int = BATCH_RECORDS
) -> list[Batch]:
    """At most one batch for each assigned partition, starting exactly at its entry in `positions`.

    A batch ends with the first of the producer's own batches that takes it to `size` records.
    """
    fetcher: Any = consumer._fetcher
    batches = _take_fetched(fetcher, positions, size)
    if not batches:
        waiter = fetcher._create_fetch_waiter()
        await asyncio.wait([waiter], timeout=timeout_s)
        if not waiter.cancel():
            waiter.result()
            batches = _take_fetched(fetcher, positions, size)
    return batches


def _take_fetched(fetcher: Any, positions: Mapping[TopicPartition, int], size: int) -> list[Batch]:
    subscription = fetcher._subscriptions.subscription
    assignment = subscription and subscription.assignment
    if not assignment or not assignment.active:
        return []
    batches = []
    for source in positions.keys() & assignment.tps:
        state = assignment.state_value(source)
        if isinstance(result := fetcher._records.get(source), FetchResult):
            # aiokafka's own reader refers back to the fetch, which would keep its buffer until a garbage collection.
            result._partition_records._records_iterator.close()
        if not state.has_valid_position or state.position != positions[source]:
            fetcher.seek_to(source, positions[source])
        result = fetcher._records.get(source)
        if result is None:
            continue
        if isinstance(result, FetchError):
            result.check_raise()
        if result.check_assignment(source):
            batches.append(_unpack(source, result._partition_records, size))
            result._update_position()
            if result._partition_records._records.has_next():
                continue
        del fetcher._records[source]
        fetcher._notify(fetcher._wait_consume_future)
    return batches


def _unpack(source: TopicPartition, fetched: Any, size: int) -> Batch:
    start = fetched.next_fetch_offset
    records = Records()
    while len(records) < size and fetched._records.has_next():
        stored = fetched._records.next_batch()
        if not stored.validate_crc():
            raise CorruptRecordException(f"bad checksum in {source} at offset {stored.base_offset}")
        fetched._consume_aborted_up_to(stored.base_offset)
        if stored.is_control_batch:
            if any(ControlRecord.parse(marker.key) == ABORT_MARKER for marker in stored):
                fetched._aborted_producers.discard(stored.producer_id)
        elif not (stored.is_transactional and stored.producer_id in fetched._aborted_producers):
            # The broker sends a stored batch whole, even when we ask from its middle.
            run = stored if stored.base_offset >= start else (record for record in stored if record.offset >= start)
            records.add(run, stored.next_offset - max(start, stored.base_offset))
        fetched.next_fetch_offset = stored.next_offset
    return Batch(source, start, fetched.next_fetch_offset, records)
