"""Tells each partition up to what time it has seen everything that was published for it.

A record can be published to any partition and forwarded from there: librdkafka, for one, hashes keys
differently. So catching up to a time takes two steps. First every partition, on any worker, must have passed
the end that its log had then. After that, ours must reach the end that its log has now.
"""

import asyncio
import time
from collections import deque
from collections.abc import Mapping

import structlog
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from schemas.settings import Settings
from streams.bell import Bell
from streams.looping import still_wanted
from streams.offsets import Offsets, Positions
from streams.partition import Partition
from streams.topics import Topics

log = structlog.get_logger(__name__)

_BETWEEN_LOOKS_S = 0.02
_IDLE_S = 0.125
_SLOW_LOOK_S = 0.25
_MAX_MARKS = 1000


class CatchUp:
    def __init__(self, settings: Settings, offsets: Offsets, group: str, partitions: Mapping[int, Partition]) -> None:
        events = Topics(settings.topic_prefix).events
        self._sources = [TopicPartition(events, number) for number in range(settings.partitions)]
        self._patience_s = settings.stalled_partition_wait_s
        self._offsets = offsets
        self._group = group
        self._partitions = partitions
        self._marks: deque[tuple[float, Positions]] = deque()
        # For each partition that is behind: its offset, and since when it has been there.
        self._stuck: dict[TopicPartition, tuple[int, float]] = {}
        self._given_up: set[TopicPartition] = set()

    async def run(self, bell: Bell) -> None:
        """Asks the brokers only while something is waiting for the answer."""
        news = bell.listen()
        while still_wanted():
            now = time.time()
            if not any(p.caught_up_to < p.next_due() <= now for p in self._partitions.values()):
                await news.wait(_IDLE_S)
                continue
            try:
                await self._look()
            except KafkaError as error:
                log.warning("cannot read offsets, so timers and stops wait", error=repr(error))
                await asyncio.sleep(1)
            bell.ring()
            is_behind = self._marks and now - self._marks[0][0] > 1
            await asyncio.sleep(_SLOW_LOOK_S if is_behind and self._stuck else _BETWEEN_LOOKS_S)

    async def _look(self) -> None:
        # Progress is read first, so that what it covers has been forwarded before the ends are read.
        progress = await self._progress()
        now = time.time()
        ends = await self._offsets.ends(self._sources)
        if len(self._marks) == _MAX_MARKS:
            self._marks = deque(list(self._marks)[::2])
        self._marks.append((now, ends))
        self._note_stalls(progress, ends, now)
        passed = None
        while self._marks and all(
            progress.get(source, 0) >= end or source in self._given_up for source, end in self._marks[0][1].items()
        ):
            passed = self._marks.popleft()[0]
        if not self._marks:
            self._stuck = {source: self._stuck[source] for source in self._given_up}
        if passed is not None:
            for partition in self._partitions.values():
                partition.catch_up_at(passed, ends[partition.source])

    async def _progress(self) -> Positions:
        here = {p.source: p.routed_up_to for p in self._partitions.values() if p.routed_up_to is not None}
        elsewhere = [source for source in self._sources if source not in here]
        return here | await self._offsets.committed(self._group, elsewhere) if elsewhere else here

    def _note_stalls(self, progress: Positions, ends: Positions, now: float) -> None:
        """A partition that has halted must not hold up the rest of the fleet for ever."""
        for source in self._sources:
            offset = progress.get(source, 0)
            stuck_at, since = self._stuck.pop(source, (offset, now))
            if offset >= ends[source] or offset != stuck_at:
                self._given_up.discard(source)
                since = now
            if offset < ends[source]:
                self._stuck[source] = (offset, since)
                if now - since >= self._patience_s and source not in self._given_up:
                    self._given_up.add(source)
                    log.error("a partition has stalled, so the others stop waiting for it", partition=source.partition)
