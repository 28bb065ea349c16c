"""An index of who is due when. It is in memory only: the times themselves are in the stored state."""

from array import array
from heapq import heapify, heappop, heappush

from agents.cards.rows import END_OF_KEY, split_keys
from agents.rules.state import NEVER

_BUCKET_S = 16


class _Bucket:
    """Nearly every card has a timer, so they are packed: as objects they would take a fifth of its memory."""

    __slots__ = ("dues", "keys", "moved_out")

    def __init__(self) -> None:
        self.dues = array("d")
        self.keys = bytearray()
        self.moved_out = 0

    def latest(self) -> dict[bytes, float]:
        return dict(zip(split_keys(self.keys), self.dues, strict=True))

    def drop_repeats(self) -> None:
        """A card returns to its month's end after each nearer timer."""
        latest = self.latest()
        self.dues = array("d", latest.values())
        self.keys = bytearray(END_OF_KEY.join([*latest, b""]))
        self.moved_out = 0


class Timers:
    """Far timers wait unsorted in buckets. Near ones are in a heap.

    A timer that was moved may still be returned at its old time, so the caller checks the stored one.
    """

    def __init__(self) -> None:
        self._buckets: dict[float, _Bucket] = {}
        self._bucket_starts: list[float] = []
        self._near: list[tuple[float, bytes]] = []
        self._near_until = 0.0

    def move(self, key: bytes, old: float, new: float) -> None:
        if old < NEVER and (bucket := self._buckets.get(old - old % _BUCKET_S)):
            bucket.moved_out += 1
        if new < self._near_until:
            heappush(self._near, (new, key))
        elif new < NEVER:
            start = new - new % _BUCKET_S
            bucket = self._buckets.get(start)
            if bucket is None:
                bucket = self._buckets[start] = _Bucket()
                heappush(self._bucket_starts, start)
            bucket.dues.append(new)
            bucket.keys += key + END_OF_KEY
            if 2 * bucket.moved_out > len(bucket.dues):
                bucket.drop_repeats()

    def next_due(self) -> float:
        """Nothing is due before this time."""
        if self._near:
            return self._near[0][0]
        return self._bucket_starts[0] if self._bucket_starts else NEVER

    def pop(self, until: float) -> bytes | None:
        """Take the earliest key that is due by `until`."""
        while not self._near and self._bucket_starts and self._bucket_starts[0] <= until:
            start = heappop(self._bucket_starts)
            self._near = [(due, key) for key, due in self._buckets.pop(start).latest().items()]
            heapify(self._near)
            self._near_until = start + _BUCKET_S
        return heappop(self._near)[1] if self._near and self._near[0][0] <= until else None
