"""Every partition's committed tables, read without fencing a worker.

The rows are kept in a temporary SQLite file, so memory does not grow with the fleet.

A commit reaches its topics one by one, so while workers run, one table can be a commit ahead of another.
"""

import sqlite3
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing

import msgspec
from aiokafka import TopicPartition

from schemas.settings import Settings, SetupError
from streams.changelog import CHECKPOINT_KEY, Checkpoint
from streams.clients import new_consumer, started, until_known
from streams.offsets import Offsets, Positions, by_number, open_offsets
from streams.spans import read_batches
from streams.topics import Topics
from streams.upkeep import partition_counts

# A key and its value.
Row = tuple[bytes, bytes]

_CHUNK_ROWS = 5000
_MAX_PASSES = 10
_SHORT_PASS_S = 5


class Snapshot:
    def __init__(self, settings: Settings, role: str, state_format: int, counts: dict[str, int]) -> None:
        topics = self._topics = Topics(settings.topic_prefix)
        self._settings = settings
        self._group = topics.group(role)
        self._state_format = state_format
        self._logs = {
            TopicPartition(topic, number): table
            for table, topic in topics.changelogs.items()
            for number in range(counts.get(topic, 0))
        }
        self._positions: Positions = {}
        self._rows = sqlite3.connect("")  # a private file, which goes when it is closed or the process ends
        self._rows.executescript(
            "PRAGMA cache_size = -32000; PRAGMA journal_mode = OFF;"
            "CREATE TABLE rows (tbl, part, key, value, UNIQUE (tbl, part, key))"
        )
        self._saved: dict[int, Checkpoint] = {}
        # For every partition, also one that has never been served.
        self.checkpoints: dict[int, Checkpoint] = {}

    async def refresh(self) -> None:
        """Move on to now. Raises `SetupError` if a partition has lost state or events."""
        async with open_offsets(self._settings) as offsets, started(new_consumer(self._settings)) as committed:
            self._positions = self._positions or await offsets.starts(self._logs)
            await self._read(await offsets.ends(self._logs))
            suspects = {log.partition for log in self._logs}
            for _ in range(_MAX_PASSES):
                began = time.monotonic()
                await self._read(await committed.end_offsets(list(self._logs)))
                # Compaction can remove a row that is overwritten during a long pass, so a short one must come last.
                is_short = time.monotonic() - began < _SHORT_PASS_S
                # A commit that has reached only some of its tables looks like a loss, but not in every pass.
                suspects &= await self._find_losses(offsets)
                if is_short and not suspects:
                    return
        if suspects:
            raise SetupError(
                f"Partition {min(suspects)} has lost state or events. Restore a backup, "
                f"or go on with what is left: simwarden accept-loss {min(suspects)}"
            )
        raise SetupError("The state changes faster than it can be read. Run this again at a quieter time.")

    async def put_first_table_ahead(self) -> dict[int, int]:
        """Move on, so that each other table is somewhere between the checkpoints as they were and as they will be.

        Returns, for each partition, an offset of the events. The first table has the work that wrote every event
        before it, and all that the other tables have.
        """
        first_table = next(iter(self._topics.changelogs))
        first = [log for log, table in self._logs.items() if table == first_table]
        async with open_offsets(self._settings) as offsets, started(new_consumer(self._settings)) as committed:
            await self._read(await offsets.ends(self._logs))
            settled = await committed.end_offsets(offsets.partitions_of(self._topics.events))
            await self._read(await offsets.ends(first))
            await self._read(await committed.end_offsets(first))  # which is never in the middle of a transaction
        self.checkpoints = self.checkpoints | self._saved
        return by_number(settled)

    def chunks(self, table: str, number: int) -> Iterator[list[Row]]:
        cursor = self._rows.execute("SELECT key, value FROM rows WHERE tbl = ? AND part = ?", (table, number))
        while rows := cursor.fetchmany(_CHUNK_ROWS):
            yield rows

    def close(self) -> None:
        self._rows.close()

    async def _read(self, ends: Positions) -> None:
        async for batch in read_batches(self._settings, {log: self._positions[log] for log in ends}, ends):
            place = (self._logs[batch.source], batch.source.partition)
            latest = {record.key or b"": record.value for record in batch.records}
            if saved := latest.pop(CHECKPOINT_KEY, None):
                self._saved[batch.source.partition] = msgspec.json.decode(saved, type=Checkpoint)
            self._rows.executemany(
                "REPLACE INTO rows VALUES (?, ?, ?, ?)",
                ((*place, key, value) for key, value in latest.items() if value is not None),
            )
            self._rows.executemany(
                "DELETE FROM rows WHERE tbl = ? AND part = ? AND key = ?",
                ((*place, key) for key, value in latest.items() if value is None),
            )
            self._positions[batch.source] = batch.end

    @until_known
    async def _find_losses(self, offsets: Offsets) -> set[int]:
        """The partitions that a worker would halt on. A copy would hide that, with checkpoints of its own."""
        sources = offsets.partitions_of(self._topics.events)
        starts, ends = by_number(await offsets.starts(sources)), by_number(await offsets.ends(sources))
        unsaved = [source for source in sources if source.partition not in self._saved]
        processed = by_number(await offsets.committed(self._group, unsaved)) if unsaved else {}
        counted = self._rows.execute("SELECT tbl, part, count(*) FROM rows GROUP BY tbl, part")
        sizes = {(table, number): size for table, number, size in counted}
        losses = set()
        for number in sorted({log.partition for log in self._logs}):
            start, end = starts.get(number, 0), ends.get(number, 0)
            empty = Checkpoint(self._state_format, self._settings.partitions, start, {})
            checkpoint = self.checkpoints[number] = self._saved.get(number, empty)
            if checkpoint.state_format > self._state_format:
                raise SetupError("A later version of simwarden has written this state. Use that version.")
            tables = self._topics.changelogs
            is_whole = all(sizes.get((table, number), 0) == checkpoint.rows.get(table, 0) for table in tables)
            if not is_whole or processed.get(number) or not start <= checkpoint.offset <= end:
                losses.add(number)
        return losses


@asynccontextmanager
async def take_snapshot(settings: Settings, role: str, state_format: int) -> AsyncIterator[Snapshot]:
    with closing(Snapshot(settings, role, state_format, await partition_counts(settings))) as snapshot:
        await snapshot.refresh()
        yield snapshot
