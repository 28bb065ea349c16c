"""Runs an agent over the partitions that the group gives this process."""

import asyncio
import gc
import sys
import time
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any, get_args

from aiokafka.errors import ProducerFenced

from schemas import metrics
from schemas.figures import Phase
from schemas.settings import Settings, SetupError
from streams.bell import Bell
from streams.catch_up import CatchUp
from streams.faust_app import App
from streams.fetching import BATCH_RECORDS, Batch
from streams.memory import collect_seldom, return_free_memory
from streams.offsets import Offsets, Positions, open_offsets
from streams.partition import BETWEEN_SLICES_S, Partition
from streams.processor import Agent
from streams.topics import Topics
from streams.transactions import CommitTimeoutError

_OPENED_CHECK_S = 0.01
# For what time alone makes due. Anything else rings the bell.
_IDLE_TICK_S = 0.125
# A registration costs five times what an answer does, in time and in output, so batches are sized by their time.
_BATCH_S = 0.1
_LEAST_BATCH = 1000

# Runs beside the partitions, and shares their bell. If it fails, so does the worker.
Companion = Callable[[Bell], Coroutine[Any, Any, None]]


class Worker:
    def __init__(self, settings: Settings, agent: Agent, offsets: Offsets, partitions: dict[int, Partition]) -> None:
        self._settings = settings
        self._agent = agent
        self._offsets = offsets
        self._group = Topics(settings.topic_prefix).group(agent.role)
        self._app = App(settings, self._group, self)
        self._partitions = partitions
        self.batch_size = _LEAST_BATCH
        self._bell = Bell()
        self._indexing = asyncio.Lock()
        self._running: dict[int, asyncio.Task[None]] = {}
        self._assigned = asyncio.Event()
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        for phase in get_args(Phase):
            metrics.PARTITIONS.labels(phase).set_function(partial(self._count, phase))

    def _count(self, phase: Phase) -> int:
        return sum(partition.phase == phase for partition in self._partitions.values())

    async def run(self, ready: Callable[[], None], companions: Sequence[Companion]) -> None:
        """Serve until cancelled, then commit and leave the group. After a failure, raise it and commit nothing."""
        catch_up = CatchUp(self._settings, self._offsets, self._group, self._partitions)
        tasks = [self._watch(work) for work in (self._start(ready), catch_up.run(self._bell), self._tick_forever())]
        tasks += [self._watch(companion(self._bell)) for companion in companions]
        tasks.append(self._watch(return_free_memory()))
        try:
            await asyncio.shield(self._failure)
        except asyncio.CancelledError:
            await self.suspend()
            raise
        finally:
            self._failure.cancel()
            for task in tasks:
                task.cancel()
            await self._close(set(self._partitions))
            await self._app.stop()

    async def _start(self, ready: Callable[[], None]) -> None:
        await self._app.start()
        await self._assigned.wait()
        # A partition can move away before it opens, so look at the current ones each time.
        while not all(partition.opened.is_set() for partition in self._partitions.values()):  # noqa: ASYNC110
            await asyncio.sleep(_OPENED_CHECK_S)
        ready()

    async def _tick_forever(self) -> None:
        news = self._bell.listen()
        while True:
            busy = False
            for partition in list(self._partitions.values()):
                if partition.accepts_timers and not self._must_let_commits_end() and partition.tick():
                    busy = True
                    await asyncio.sleep(BETWEEN_SLICES_S)
            if not busy:
                await news.wait(_IDLE_TICK_S)

    def _must_let_commits_end(self) -> bool:
        """A large commit takes many steps. With a batch of other work between each, it would miss its deadline."""
        return any(partition.is_commit_slow for partition in self._partitions.values())

    def positions(self) -> Positions:
        if self._must_let_commits_end():
            return {}
        return {p.source: p.offset for p in self._partitions.values() if p.accepts_work}

    def process(self, batch: Batch) -> None:
        if partition := self._partitions.get(batch.source.partition):
            began = time.thread_time()
            partition.process(batch)
            if len(batch.records) >= _LEAST_BATCH:
                per_s = len(batch.records) / max(time.thread_time() - began, _BATCH_S / BATCH_RECORDS)
                self.batch_size = max(_LEAST_BATCH, min(BATCH_RECORDS, round(per_s * _BATCH_S)))

    async def suspend(self) -> None:
        for partition in self._partitions.values():
            partition.paused = True
        await asyncio.gather(*(partition.commit() for partition in self._partitions.values()))

    async def assign(self, numbers: set[int]) -> None:
        """A partition that stays with us keeps its state, and does not wait for the new ones to restore."""
        await self._close(self._partitions.keys() - numbers)
        if self._failure.done():
            return
        for number in numbers:
            if number not in self._partitions:
                self._partitions[number] = Partition(
                    self._settings, self._agent, self._app.stored, self._offsets, self._bell, self._indexing, number
                )
                self._running[number] = self._watch(self._partitions[number].run())
            self._partitions[number].paused = False
        self._assigned.set()

    async def _close(self, numbers: set[int]) -> None:
        tasks = [self._running.pop(number) for number in numbers]
        for number, task in zip(numbers, tasks, strict=True):
            del self._partitions[number]
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if numbers:
            gc.unfreeze()  # so that what they held can be collected

    def fail(self, error: BaseException) -> None:
        if isinstance(error, ProducerFenced):
            error = SetupError("Another worker has taken over a partition, so this one must be started again.")
        elif isinstance(error, CommitTimeoutError):
            error = SetupError("Kafka did not confirm a commit in time, so this worker must be started again.")
        for partition in self._partitions.values():
            partition.paused = True
        if not self._failure.done():
            self._failure.set_exception(error)

    def _watch(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def on_done(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                self.fail(error)

        task = asyncio.create_task(work)
        task.add_done_callback(on_done)
        return task


async def run_agent(
    settings: Settings,
    agent: Agent,
    ready: Callable[[], None],
    partitions: dict[int, Partition],
    companions: Sequence[Companion],
) -> None:
    """`partitions` is kept filled with those that this process has, for the caller to look at."""
    collect_seldom()
    # The fetching thread needs the interpreter for each read of its socket, and by default waits 5 ms for it.
    sys.setswitchinterval(0.001)
    async with open_offsets(settings) as offsets:
        await Worker(settings, agent, offsets, partitions).run(ready, companions)
