"""Writes rows and events to partitions from outside the workers, which must be stopped."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import msgspec
from aiokafka import TopicPartition

from streams.changelog import CHECKPOINT_KEY, Checkpoint
from streams.processor import Outgoing
from streams.snapshot import Row
from streams.topics import Topics
from streams.transactions import Writer


class Placer:
    """Each commit has the checkpoints of the partitions that it touches, so the tables are whole after every one.

    `writer` is that of partition 0.
    """

    def __init__(self, topics: Topics, writer: Writer, checkpoints: Mapping[int, Checkpoint]) -> None:
        self._topics = topics
        self._writer = writer
        self._checkpoints = checkpoints
        self._waiting: dict[TopicPartition, list[Outgoing]] = defaultdict(list)
        self._touched: set[int] = set()

    def add(self, table: str, number: int, rows: list[Row]) -> None:
        """The partition must not have these keys."""
        self._change(table, number, rows, len(rows))

    def remove(self, table: str, number: int, rows: list[Row]) -> None:
        self._change(table, number, [(key, None) for key, _ in rows], -len(rows))

    def add_events(self, number: int, records: Iterable[Outgoing]) -> None:
        self._waiting[TopicPartition(self._topics.events, number)] += records

    async def commit(self) -> None:
        first_log = next(iter(self._topics.changelogs.values()))
        for number in self._touched:
            saved = msgspec.json.encode(self._checkpoints[number])
            self._waiting[TopicPartition(first_log, number)].append((CHECKPOINT_KEY, saved))
        if self._waiting:
            await self._writer.commit(self._waiting, self._checkpoints[0].offset)
        self._waiting.clear()
        self._touched.clear()

    async def finish(self) -> None:
        """Tell every partition how many there are."""
        for checkpoint in self._checkpoints.values():
            checkpoint.partitions = len(self._checkpoints)
        self._touched.update(self._checkpoints)
        await self.commit()

    def _change(self, table: str, number: int, records: Iterable[Outgoing], growth: int) -> None:
        self._waiting[TopicPartition(self._topics.changelogs[table], number)] += records
        sizes = self._checkpoints[number].rows
        sizes[table] = sizes.get(table, 0) + growth
        self._touched.add(number)
