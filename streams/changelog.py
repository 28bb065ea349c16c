"""A partition's tables and input offset in Kafka: how they are written, read back and checked for loss."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import msgspec
import structlog
from aiokafka import TopicPartition

from schemas.figures import Restore
from schemas.settings import Settings, SetupError
from streams.clients import new_consumer, started, until_known
from streams.fetching import fetch_batches
from streams.offsets import Offsets, Positions
from streams.processor import Outgoing
from streams.tables import Shard
from streams.topics import Topics

logger = structlog.get_logger(__name__)

# No table has a key that starts with NUL.
CHECKPOINT_KEY = b"\0checkpoint"
_FETCH_BYTES = 4 * 1024 * 1024
_STALLED_AFTER_S = 30


class Checkpoint(msgspec.Struct):
    """Ends every transaction. A group's offsets can expire or be reset, and this lasts as long as the rows."""

    state_format: int
    partitions: int
    offset: int
    rows: dict[str, int]


@dataclass
class Restored:
    """If `loss` is set, going on from here would act on events or state that are not whole."""

    shards: dict[str, Shard]
    offset: int
    loss: str | None


class Changelog:
    def __init__(self, settings: Settings, offsets: Offsets, group: str, number: int, state_format: int) -> None:
        topics = Topics(settings.topic_prefix)
        self._settings = settings
        self._offsets = offsets
        self._group = group
        self._state_format = state_format
        self.source = TopicPartition(topics.events, number)
        self._logs = {table: TopicPartition(topic, number) for table, topic in topics.changelogs.items()}
        self._first_table = next(iter(self._logs))
        self.progress = Restore(time.time())
        self.restored_end = 0

    def snapshot(self, shards: dict[str, Shard], offset: int) -> dict[TopicPartition, Iterable[Outgoing]]:
        """Take the shards' unwritten rows, with a checkpoint that says that they are the state at `offset`."""
        records: dict[TopicPartition, Iterable[Outgoing]] = {}
        for table, shard in shards.items():
            records[self._logs[table]], shard.unwritten = shard.unwritten.items(), {}
        sizes = {table: len(shard.rows) for table, shard in shards.items()}
        checkpoint = msgspec.json.encode(Checkpoint(self._state_format, self._settings.partitions, offset, sizes))
        first = self._logs[self._first_table]
        records[first] = chain(records[first], [(CHECKPOINT_KEY, checkpoint)])
        return records

    async def end(self) -> int:
        return sum((await self._offsets.ends(self._logs.values())).values())

    async def restore(self) -> Restored:
        """Read the tables to their end. That end is final only once the last writer has been fenced."""
        shards = await self._read_rows()
        saved = shards[self._first_table].rows.pop(CHECKPOINT_KEY, None)
        self.progress.rows = {table: len(shard.rows) for table, shard in shards.items()}
        start = (await self._offsets.starts([self.source]))[self.source]
        end = (await self._offsets.ends([self.source]))[self.source]
        if saved is None:
            offset, loss = await self._without_checkpoint(shards, start)
        else:
            offset, loss = self._from_checkpoint(shards, msgspec.json.decode(saved, type=Checkpoint))
        if offset < start:
            return Restored(shards, start, f"events {offset} to {start - 1} were deleted before they were read")
        if offset > end:
            # Whatever the log holds now, some of it may have been applied, so none of it is applied again.
            return Restored(shards, end, f"the state is at offset {offset}, but the events end at {end}")
        return Restored(shards, offset, loss)

    @until_known
    async def _without_checkpoint(self, shards: dict[str, Shard], start: int) -> tuple[int, str | None]:
        committed = (await self._offsets.committed(self._group, [self.source])).get(self.source)
        if committed or any(shard.rows for shard in shards.values()):
            return committed or start, "events have been processed, but the changelog that held their result is gone"
        return start, None

    def _from_checkpoint(self, shards: dict[str, Shard], checkpoint: Checkpoint) -> tuple[int, str | None]:
        if checkpoint.state_format > self._state_format:
            raise SetupError("A later version of simwarden has written this state. Run that version, or a newer one.")
        if checkpoint.partitions != self._settings.partitions:
            raise SetupError(
                f"This state was written for {checkpoint.partitions} partitions, and the topics now have "
                f"{self._settings.partitions}. To move the cards, run simwarden repartition with that count."
            )
        for table, expected in checkpoint.rows.items():
            if (found := len(shards[table].rows)) != expected:
                return checkpoint.offset, f"the {table} changelog has {found} rows, and should have {expected}"
        return checkpoint.offset, None

    async def _read_rows(self) -> dict[str, Shard]:
        shards = {log: Shard() for log in self._logs.values()}
        positions, ends = await self._offsets.starts(shards), await self._offsets.ends(shards)
        progress = self.progress = Restore(time.time(), records=sum(ends.values()) - sum(positions.values()))
        self.restored_end = sum(ends.values())
        if positions != ends:
            reader = new_consumer(self._settings, auto_offset_reset="none", max_partition_fetch_bytes=_FETCH_BYTES)
            async with started(reader):
                reader.assign(list(shards))
                moved_at = time.monotonic()
                # By position, because a log ends with a commit marker and compaction leaves holes.
                while unread := {log: position for log, position in positions.items() if position < ends[log]}:
                    for batch in await fetch_batches(reader, unread, timeout_s=1):
                        rows = shards[batch.source].rows
                        for record in batch.records:
                            if record.value is None:
                                rows.pop(record.key or b"", None)
                            else:
                                rows[record.key or b""] = record.value
                        progress.records_read += min(batch.end, ends[batch.source]) - positions[batch.source]
                        positions[batch.source] = batch.end
                        moved_at = time.monotonic()
                    if time.monotonic() - moved_at > _STALLED_AFTER_S:
                        _report_stall(unread)
                        moved_at = time.monotonic()
                    progress.rows = {table: len(shards[log].rows) for table, log in self._logs.items()}
        return {table: shards[log] for table, log in self._logs.items()}


def _report_stall(unread: Positions) -> None:
    """Reading on past an open transaction could miss rows that were committed, so the restore goes on waiting."""
    logger.error(
        "A restore is not moving. If the brokers are up, a transaction is hanging at these offsets: "
        "find and abort it with Kafka's kafka-transactions.sh",
        offsets={f"{source.topic}-{source.partition}": offset for source, offset in unread.items()},
    )
