"""One input partition on one worker: restored once, then processed and committed until it moves.

Processing never awaits, so a commit sees whole batches and whole ticks only. It takes the changed rows, the
outputs and the offset in one step, and writes them while the next batches run. Memory is then ahead of
Kafka, so after any failure the only safe way on is a new process.
"""

import asyncio
import gc
import time
from collections import deque
from collections.abc import Mapping
from math import inf
from typing import Any

import structlog

from schemas import metrics
from schemas.figures import Phase, Restore
from schemas.settings import Settings
from streams.bell import Bell, Listener
from streams.changelog import Changelog, Restored
from streams.fetching import Batch
from streams.looping import still_wanted
from streams.offsets import Offsets
from streams.processor import Agent, Outputs, Processor
from streams.tables import Shard, Table
from streams.topics import Topics
from streams.transactions import Writer

log = structlog.get_logger(__name__)

# Long enough for a fetch or a commit to take several steps between two slices of mass work.
BETWEEN_SLICES_S = 0.002
_MAX_UNCOMMITTED = 50_000
# A changed row is in memory anyway. An output is extra, and is copied on its way out.
_ROWS_PER_OUTPUT = 15
_SLOW_COMMIT_S = 3
# Mass work stops well short of the bound, so that events still get in and their commit is a small one.
_MAX_UNCOMMITTED_FOR_TIMERS = 800 * _ROWS_PER_OUTPUT
_MASS_WORK_GAP_S = 0.1
# A transactional id that stays idle for days expires.
_IDLE_COMMIT_S = 3600
# Each commit has a fixed cost, and in a backlog nobody gains from a prompt one.
_BACKLOG_RECORDS = 2000
_BACKLOG_SLOWDOWN = 4
_HALT_CHECK_S = 1
_HALT_REMINDER_S = 60


class Partition:
    """A worker's partitions share `indexing`. Indexing all at once would starve the commits of those that serve."""

    def __init__(
        self,
        settings: Settings,
        agent: Agent,
        tables: Mapping[str, Table],
        offsets: Offsets,
        bell: Bell,
        indexing: asyncio.Lock,
        number: int,
    ) -> None:
        self._settings = settings
        self._agent = agent
        self._tables = tables
        self._bell = bell
        self._indexing = indexing
        self._group = Topics(settings.topic_prefix).group(agent.role)
        self._changelog = Changelog(settings, offsets, self._group, number, agent.state_format)
        self.source = self._changelog.source
        self._processed = metrics.EVENTS.labels(number)
        self._outputs = Outputs(self.source, settings.partitions)
        self._shards: dict[str, Shard] = {}
        self._processor: Processor | None = None
        self._writer: Writer | None = None
        self._committing = asyncio.Lock()
        self._has_work = True  # the first commit marks the new owner
        self._is_full = False
        self._more_work = Listener()
        self._in_backlog = False
        self._uncommitted_outputs = 0
        self._commit_began = inf
        self._routing = False
        self._targets: deque[tuple[float, int]] = deque()
        self.opened = asyncio.Event()
        self.phase: Phase = "restoring"
        # Why it has halted.
        self.loss: str | None = None
        self.paused = False
        self.offset = 0
        self.caught_up_to = 0.0
        # What the records before this offset sent on to other partitions is in Kafka. None until restored.
        self.routed_up_to: int | None = None

    @property
    def accepts_work(self) -> bool:
        return self._processor is not None and not self.paused and not self._is_full

    @property
    def accepts_timers(self) -> bool:
        """Each batch of events is followed by one tick regardless."""
        return self._uncommitted_outputs < _MAX_UNCOMMITTED_FOR_TIMERS

    @property
    def is_commit_slow(self) -> bool:
        return time.monotonic() - self._commit_began > _SLOW_COMMIT_S

    @property
    def processor(self) -> Processor | None:
        """None unless it is serving. Only `process` and `tick` may touch its tables."""
        return self._processor

    @property
    def epoch(self) -> int:
        """Higher for each later owner of the partition, since each commits as it opens."""
        return self._changelog.restored_end

    @property
    def restore(self) -> Restore:
        return self._changelog.progress

    def figures(self, now: float) -> Any:
        """The processor's, or None if there is none."""
        if self._processor is None:
            return None
        self._select()
        return self._processor.figures(now)

    def next_due(self) -> float:
        return self._processor.next_due() if self._processor else inf

    def process(self, batch: Batch) -> None:
        """Only the batch that starts at our offset counts. The next fetch starts there, whatever was dropped."""
        if self._processor is None or self.paused or batch.start != self.offset:
            return
        processor = self._lend_processor()
        processor.process(batch.records, time.time())
        self._processed.inc(len(batch.records))
        self.offset, self._has_work = batch.end, True
        self._reach_targets()
        self._in_backlog = len(batch.records) >= _BACKLOG_RECORDS
        self._after_work(processor)
        self.tick()

    def tick(self) -> bool:
        """Do a slice of the work that is due, and say if there was any."""
        now = max(time.time(), self.caught_up_to)
        if not (self._processor and self.accepts_work):
            return False
        if self.next_due() > self.caught_up_to and not self._processor.has_work(now):
            return False
        processor = self._lend_processor()
        processor.tick(now, self.caught_up_to)
        self._after_work(processor)
        return True

    def catch_up_at(self, time: float, end: int) -> None:
        """Everything published before `time` is before the offset `end`."""
        if self._targets and self._targets[-1][1] == end:
            self._targets.pop()
        self._targets.append((time, end))
        self._reach_targets()

    def _reach_targets(self) -> None:
        while self._targets and self._targets[0][1] <= self.offset:
            self.caught_up_to = self._targets.popleft()[0]

    def _lend_processor(self) -> Processor:
        """Until `_after_work` takes it back nothing can commit, so half-done work is never written."""
        processor, self._processor = self._processor, None
        assert processor is not None
        self._select()
        return processor

    def _select(self) -> None:
        for name, shard in self._shards.items():
            self._tables[name].select(shard)

    def _after_work(self, processor: Processor) -> None:
        self._processor = processor
        self._bell.ring()
        if not self._routing and not self._routes():
            self.routed_up_to = self.offset
        self._uncommitted_outputs = _ROWS_PER_OUTPUT * sum(map(len, self._outputs.waiting.values()))
        uncommitted = self._uncommitted_outputs + sum(len(shard.unwritten) for shard in self._shards.values())
        self._has_work |= uncommitted > 0  # a tick may only have moved things in memory
        if uncommitted >= _MAX_UNCOMMITTED:
            self._is_full = True
        if not self.accepts_timers:
            self._outputs.hurry(_MASS_WORK_GAP_S)
        self._more_work.rung.set()

    def _routes(self) -> bool:
        return any(destination.topic == self.source.topic for destination in self._outputs.waiting)

    async def run(self) -> None:
        """Serve until cancelled. Call `commit` before that, to hand the partition over with nothing to redo."""
        try:
            await self._open()
            while still_wanted() and self._processor:  # one that raised is never taken back
                began = time.monotonic()
                await self.commit()
                while (left_s := began + self._commit_gap_s() - time.monotonic()) > 0:
                    await self._more_work.wait(left_s)
                self._has_work = True
        finally:
            self._processor = None
            self._shards = {name: Shard() for name in self._shards}
            self._select()  # or the tables would keep our rows alive
            if self._writer:
                await self._writer.close()

    def _commit_gap_s(self) -> float:
        if self._is_full:
            return 0
        if not self._has_work:
            return _IDLE_COMMIT_S
        usual_s = self._settings.commit_interval_s * (_BACKLOG_SLOWDOWN if self._in_backlog else 1)
        return min(usual_s, self._outputs.patience_s)

    async def commit(self) -> None:
        async with self._committing:
            if self._processor is None or self._writer is None or not self._has_work:
                return
            self._has_work = self._is_full = self._in_backlog = False
            self._outputs.patience_s = inf
            offset, self._routing = self.offset, self._routes()
            records = self._changelog.snapshot(self._shards, offset) | self._outputs.waiting
            sizes = [(destination.topic, len(outgoing)) for destination, outgoing in self._outputs.waiting.items()]
            self._outputs.waiting.clear()
            self._uncommitted_outputs = 0
            self._commit_began = time.monotonic()
            try:
                with metrics.COMMIT_SECONDS.labels(self._agent.role).time():
                    await self._writer.commit(records, offset)
            except BaseException:
                self._processor = None
                raise
            finally:
                self._commit_began = inf
            for topic, size in sizes:
                metrics.WRITTEN.labels(topic.rpartition(".")[2]).inc(size)
            self._routing = False
            self.routed_up_to = offset if self._routes() else self.offset
            self._bell.ring()

    async def _open(self) -> None:
        began = time.monotonic()
        while (restored := await self._fence_and_restore()).loss:
            self.phase, self.loss = "halted", restored.loss
            await self._halt(restored.loss)
            self.phase, self.loss, began = "restoring", None, time.monotonic()
        self._shards, self.offset = restored.shards, restored.offset
        self._select()  # first, because a new processor may read its tables, as the guard does
        processor = self._agent.new_processor(self._tables, self._outputs)
        async with self._indexing:
            self._select()
            for rows in processor.index():
                self.restore.rows_indexed += rows
                await asyncio.sleep(BETWEEN_SLICES_S)
                self._select()
        gc.freeze()  # the collector need not walk what was restored
        self._after_work(processor)
        self.opened.set()
        self.phase = "serving"
        rows, seconds = sum(self.restore.rows.values()), round(time.monotonic() - began, 2)
        metrics.RESTORE_SECONDS.labels(self.source.partition).set(seconds)
        log.info("restored", partition=self.source.partition, rows=rows, seconds=seconds)

    async def _fence_and_restore(self) -> Restored:
        if self._writer:
            await self._writer.close()
        self._writer = Writer(self._settings, self._group, self.source)
        await self._writer.fence()
        return await self._changelog.restore()

    async def _halt(self, loss: str) -> None:
        """Wait until someone writes to the changelog, as `accept_loss` does."""
        number, end = self.source.partition, await self._changelog.end()
        while still_wanted():
            log.error(
                f"Partition {number} has halted: {loss}. To go on with what is left, run: "
                f"simwarden accept-loss {number}"
            )
            self.opened.set()
            for _ in range(_HALT_REMINDER_S // _HALT_CHECK_S):
                await asyncio.sleep(_HALT_CHECK_S)
                # One record and its commit marker. Reopening between the two would fence their writer.
                if await self._changelog.end() >= end + 2:
                    return
