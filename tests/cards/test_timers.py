"""The timer index against a plain dictionary."""

import tracemalloc
from random import Random

import pytest

from agents.cards.timers import Timers
from agents.rules.state import NEVER

SPANS_S = (0, 1, 2, 40, 1024, 5000)


@pytest.mark.parametrize("seed", range(30))
def test_every_timer_fires_when_it_is_due(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr("agents.cards.timers._UNPACKED_BYTES", 4)
    random, timers, model, now = Random(seed), Timers(), {}, 1_700_000_000.0
    for _ in range(500):
        if random.random() < 0.7:
            key = b"%d" % random.randrange(12)
            offset = random.choice(SPANS_S) * random.choice((-1, 1, 1, random.random()))
            due = NEVER if random.random() < 0.15 else now + offset
            timers.move(key, model.get(key, NEVER), due)
            model[key] = due
        else:
            now += random.choice(SPANS_S[:-1])
            expected = sorted((due, key) for key, due in model.items() if due <= now)
            fired = []
            while timers.next_due() <= now:
                # A moved timer may still come up at its old time. The caller checks, as here.
                if (key := timers.pop(now)) and model[key] <= now:
                    fired.append((model[key], key))
                    model[key] = NEVER
            assert sorted(fired) == expected
        assert timers.next_due() <= min(model.values(), default=NEVER)


def test_timers_come_out_earliest_first():
    timers, dues = Timers(), Random(1).sample(range(10_000), 200)
    for due in dues:
        timers.move(b"%d" % due, NEVER, due)
    assert [int(key) for key in iter(lambda: timers.pop(10_000), None)] == sorted(dues)
    assert timers.next_due() == NEVER


def test_a_card_that_keeps_returning_to_a_far_timer_takes_no_more_memory():
    timers, far = Timers(), 10**9
    timers.move(b"a", NEVER, far)
    tracemalloc.start()
    for near in range(0, 100_000, 20):
        timers.move(b"a", far, near)
        assert timers.pop(near) == b"a"
        timers.move(b"a", near, far)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 5000
    assert timers.pop(far - 1) is None
    assert list(iter(lambda: timers.pop(far), None)) in ([b"a"], [b"a", b"a"])


def test_a_whole_fleet_that_falls_due_at_once_is_unpacked_in_steps():
    timers, keys = Timers(), [b"%020d" % number for number in range(20_000)]
    for key in keys:
        timers.move(key, NEVER, 5000)
    tracemalloc.start()
    first = timers.pop(5000)
    unpacked = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert unpacked < 50 * len(keys)
    assert sorted([first, *iter(lambda: timers.pop(5000), None)]) == keys


def test_a_stale_timer_never_takes_the_place_of_the_current_one(monkeypatch):
    monkeypatch.setattr("agents.cards.timers._UNPACKED_BYTES", 1)
    timers = Timers()
    for key, old, new in [(b"a", NEVER, 2000), (b"b", NEVER, 1500), (b"a", 2000, 2001), (b"b", 1500, 2000.5)]:
        timers.move(key, old, new)
    while timers.next_due() <= 1024:
        assert timers.pop(1024) is None
    for _ in range(9):  # enough coming and going for their bucket to be tidied
        timers.move(b"b", 2000.5, NEVER)
        timers.move(b"b", NEVER, 2000.5)
    while timers.next_due() < 2001:
        timers.pop(2000.9)
    assert timers.pop(2001) == b"a"
