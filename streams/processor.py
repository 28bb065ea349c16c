"""What the runtime asks of an agent, and what it offers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, Protocol

from aiokafka import TopicPartition
from aiokafka.partitioner import murmur2

from streams.fetching import Record, Records
from streams.tables import Table

# Until a routed record is committed, no partition can tell that it has caught up.
_ROUTED_GAP_S = 0.1

Headers = list[tuple[str, bytes]]
# Key and value, then for some a timestamp in milliseconds and headers.
Outgoing = tuple[bytes | None, bytes | None] | tuple[bytes | None, bytes | None, int | None, Headers]


def partition_of(key: bytes, partitions: int) -> int:
    """Where Java's and aiokafka's producers put `key`."""
    hashed: int = murmur2(key)
    return (hashed & 0x7FFFFFFF) % partitions


class Outputs:
    """Records that will commit together with the partition's tables and offset, or not at all."""

    def __init__(self, source: TopicPartition, partitions: int) -> None:
        self.source = source
        self._partitions = partitions
        self.waiting: dict[TopicPartition, list[Outgoing]] = defaultdict(list)
        self.patience_s = inf

    def hurry(self, gap_s: float) -> None:
        """Commit once `gap_s` has passed since the last commit began, if that is sooner than usual."""
        self.patience_s = min(self.patience_s, gap_s)

    def owns(self, key: bytes) -> bool:
        return partition_of(key, self._partitions) == self.source.partition

    def write(self, topic: str, records: Sequence[Outgoing]) -> None:
        """Write to the partition of `topic` that has the same number as ours."""
        if records:
            self.waiting[TopicPartition(topic, self.source.partition)] += records

    def route(self, key: bytes, value: bytes | None, timestamp_ms: int | None = None) -> None:
        """Write to the input topic, on the partition that owns `key`."""
        destination = TopicPartition(self.source.topic, partition_of(key, self._partitions))
        self.waiting[destination].append((key, value, timestamp_ms, []))
        self.hurry(_ROUTED_GAP_S)


class Processor(Protocol):
    """One partition's logic. None of it may await, and an exception from it ends the process."""

    def index(self) -> Iterator[int]:
        """Rebuild what is in memory only from the restored tables. After each slice, yield its number of rows."""

    def process(self, records: Records | list[Record], now: float) -> None: ...

    def next_due(self) -> float:
        """`tick` has work once the partition is caught up to this time."""

    def has_work(self, now: float) -> bool:
        """Whether `tick` has work that need not wait for catching up."""

    def tick(self, now: float, caught_up_to: float) -> None:
        """Do a short slice of work. Everything published before `caught_up_to` has been processed."""

    def figures(self, now: float) -> Any:
        """What monitoring shows of this partition. It must be quick, and change nothing."""


@dataclass(frozen=True)
class Agent:
    """`state_format` is stored with the tables. A worker refuses tables that a later format has touched."""

    role: str
    state_format: int
    new_processor: Callable[[Mapping[str, Table], Outputs], Processor]
