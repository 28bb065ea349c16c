"""An index of who is due when. It is in memory only: the times themselves are in the stored state."""

from array import array
from collections.abc import Iterator
from heapq import heappop, heappush

from agents.cards.rows import END_OF_KEY, split_keys
from agents.rules.state import NEVER

# Wide buckets are few, however scattered the times. Narrow ones unpack few timers at once.
_BUCKET_WIDTHS_S = (1024, 2)
# Of keys, in one step. At a month's turn, one bucket holds the whole fleet.
_UNPACKED_BYTES = 32 * 1024


class _Bucket:
    """Nearly every card has a timer, so they are packed: as objects they would take a fifth of its memory."""

    __slots__ = ("dues", "keys", "moved_out")

    def __init__(self) -> None:
        self.dues = array("d")
        self.keys = bytearray()
        self.moved_out = 0

    def add(self, key: bytes, due: float) -> None:
        self.dues.append(due)
        self.keys += key + END_OF_KEY
        # A card returns to its month's end after each nearer timer, so repeats must not pile up.
        if 2 * self.moved_out > len(self.dues):
            distinct = dict.fromkeys(zip(split_keys(self.keys), self.dues, strict=True))
            self.dues = array("d", (due for _, due in distinct))
            self.keys = bytearray().join(key + END_OF_KEY for key, _ in distinct)
            self.moved_out = 0

    def take_some(self) -> Iterator[tuple[bytes, float]]:
        cut = self.keys.rfind(END_OF_KEY, 0, max(0, len(self.keys) - _UNPACKED_BYTES)) + 1
        keys = split_keys(self.keys[cut:])
        dues = self.dues[-len(keys) :]
        del self.keys[cut:], self.dues[-len(keys) :]
        return zip(keys, dues, strict=True)


class _Heap:
    def __init__(self) -> None:
        self._timers: list[tuple[float, bytes]] = []

    def add(self, key: bytes, due: float) -> None:
        heappush(self._timers, (due, key))

    def leave(self, due: float) -> None:
        """It stays until its time, which is at hand."""

    def next_due(self) -> float:
        return self._timers[0][0] if self._timers else NEVER

    def pop(self, until: float) -> bytes | None:
        return heappop(self._timers)[1] if self._timers and self._timers[0][0] <= until else None


class Timers:
    """Timers wait unsorted in buckets. As a bucket's time comes, they move to narrower ones, and at last to a heap.

    A timer that was moved may still be returned at its old time, so the caller checks the stored one.
    """

    def __init__(self, widths_s: tuple[int, ...] = _BUCKET_WIDTHS_S) -> None:
        self._width_s = widths_s[0]
        self._buckets: dict[float, _Bucket] = {}
        self._bucket_starts: list[float] = []
        self._near: Timers | _Heap = Timers(widths_s[1:]) if widths_s[1:] else _Heap()
        self._near_until = 0.0

    def move(self, key: bytes, old: float, new: float) -> None:
        if old < NEVER:
            self.leave(old)
        if new < NEVER:
            self.add(key, new)

    def add(self, key: bytes, due: float) -> None:
        if due < self._near_until:
            self._near.add(key, due)
            return
        start = due - due % self._width_s
        bucket = self._buckets.get(start)
        if bucket is None:
            bucket = self._buckets[start] = _Bucket()
            heappush(self._bucket_starts, start)
        bucket.add(key, due)

    def leave(self, due: float) -> None:
        if due < self._near_until:
            self._near.leave(due)
        elif bucket := self._buckets.get(due - due % self._width_s):
            bucket.moved_out += 1

    def next_due(self) -> float:
        """Nothing is due before this time."""
        return min(self._near.next_due(), self._bucket_starts[0] if self._bucket_starts else NEVER)

    def pop(self, until: float) -> bytes | None:
        """Take a key that is due by `until`. Unpacking a large bucket takes many calls, and some return None."""
        while (key := self._near.pop(until)) is None and self._bucket_starts and self._bucket_starts[0] <= until:
            start = self._bucket_starts[0]
            for each, due in self._buckets[start].take_some():
                self._near.add(each, due)
            if self._buckets[start].dues:
                return self._near.pop(until)
            del self._buckets[heappop(self._bucket_starts)]
            self._near_until = start + self._width_s
        return key
