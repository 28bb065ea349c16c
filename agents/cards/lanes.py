"""Where a partition's polls wait: on a wheel until they are due, then in a lane until it has room."""

from collections import deque
from dataclasses import dataclass, field
from heapq import heappop, heappush
from math import ceil

from agents.cards.rows import END_OF_KEY, split_keys
from agents.rules.schedule import Reason
from schemas.controls import Controls
from schemas.fields import TaskType
from schemas.polls import QUERY_TYPES
from schemas.settings import Settings

_TICKS_PER_S = 4
_MAX_WINDOW = 10_000
_BACKLOG_WINDOW = 500
# At a channel's rate limit, a lane keeps about this much work at the gateway consumer.
_QUEUED_S = 5


@dataclass(eq=False, slots=True)
class Lane:
    """Polls of one type, on one channel, for one reason. Its window bounds how many are outstanding."""

    reason: Reason
    task_type: TaskType
    carrier: str
    channel: str
    task_id: int | None
    # Keys, oldest first. Some are stale: the card is asked again whether it is due as its turn comes.
    ready: deque[bytes] = field(default_factory=deque)
    outstanding: int = 0
    least_window: int = 1
    _ceiling: float = _MAX_WINDOW
    _answered: int = 0
    _answered_before: int = 0
    _counting_until: float = 0

    def size_window(self, settings: Settings, controls: Controls) -> None:
        """Enough to keep every slot busy, unless the channel's rate limit would only leave them queued."""
        channel = settings.channel(self.channel)
        calls: float = 2 * controls.concurrency[self.task_type]
        if channel.requests_per_s and self.task_type in QUERY_TYPES:
            calls = min(calls, channel.requests_per_s * _QUEUED_S)
        self.least_window = ceil(calls * channel.batch_size / settings.partitions)

    def room(self, now: float) -> int:
        """The window grows by a second's worth of answers, which covers the trip through Kafka and back."""
        if now >= self._counting_until:
            self._answered_before = self._answered if now < self._counting_until + 1 else 0
            self._answered, self._counting_until = 0, now + 1
        return (
            min(int(self._ceiling), self.least_window + max(self._answered, self._answered_before)) - self.outstanding
        )

    def count_answer(self, in_backlog: bool) -> None:
        """When the agent is the limit, more polls would only queue in Kafka, ahead of urgent answers."""
        if in_backlog:
            self._ceiling = max(_BACKLOG_WINDOW, min(self._ceiling - 0.25, self.outstanding))
        elif self._ceiling < _MAX_WINDOW:
            self._ceiling += 0.25
        self.outstanding -= 1
        self._answered += 1


class Wheel:
    """Millions of entries, so a tick's keys are packed in one buffer beside their lanes. None is removed early."""

    def __init__(self) -> None:
        self._buckets: dict[int, tuple[list[Lane], bytearray]] = {}
        self._ticks: list[int] = []

    def add(self, due: float, key: bytes, lane: Lane) -> None:
        tick = ceil(due * _TICKS_PER_S)
        bucket = self._buckets.get(tick)
        if bucket is None:
            bucket = self._buckets[tick] = ([], bytearray())
            heappush(self._ticks, tick)
        lanes, keys = bucket
        lanes.append(lane)
        keys += key + END_OF_KEY

    def is_due(self, now: float) -> bool:
        return bool(self._ticks) and self._ticks[0] <= now * _TICKS_PER_S

    def turn(self, now: float, limit: int) -> dict[Lane, None]:
        """Move about `limit` of the keys that are due to their lanes, oldest first. Returns those lanes, in order."""
        filled: dict[Lane, None] = {}
        while limit > 0 and self.is_due(now):
            lanes, keys = self._buckets.pop(heappop(self._ticks))
            # Entries that were moved on to the same time become one.
            for lane, key in dict.fromkeys(zip(lanes, split_keys(keys), strict=True)):
                lane.ready.append(key)
            filled.update(dict.fromkeys(lanes))
            limit -= len(lanes) + 10
        return filled
