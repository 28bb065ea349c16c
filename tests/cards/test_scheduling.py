"""Which cards are polled, and when."""

import itertools
import random
from collections import Counter

import pytest

from bench.look_ahead import compare
from schemas.settings import Channel
from tests.cards.polled import PolledFleet, config, gaps
from tests.support.fleet import CARD, DAY, DEVICE, HOUR, MINUTE, SECOND, package

FALSE = {"verified": False}


def with_cards(fleet, count, prefix="c", **fields):
    for number in range(count):
        fleet.register(f"{prefix}{number}", **fields)
    return fleet


def counts(made):
    return Counter(task_type for _, task_type, _ in made)


@pytest.mark.parametrize(
    ("fields", "realname_polls"), [({}, 2), ({"real_name_status": 0}, 24), ({"category": "industry"}, 0)]
)
def test_the_default_intervals(fields, realname_polls):
    fleet = PolledFleet()
    fleet.register(network_status=1, realname_policy="none", **fields)
    made = fleet.run(2 * HOUR, 10 * SECOND, realname={"verified": "real_name_status" not in fields})
    assert counts(made) == Counter(realname=realname_polls, carddata=4, card_status=4, package=2)


def test_a_card_uses_the_first_config_that_matches_and_one_that_matches_none_is_not_polled():
    fleet = PolledFleet(
        config(match={"carrier": "cucc", "card_condition": "stopped"}, card_status=10),
        config(match={"channel": "east"}, carddata=10),
        config(match={"carrier": "cucc", "category": "normal"}, realname=10),
    )
    fleet.register_stopped("manual", "stopped", carrier="cucc", channel="east")
    fleet.register("east", carrier="cucc", channel="east")
    fleet.register("plain", carrier="cucc")
    fleet.register("unmatched")
    made = fleet.run(MINUTE, card_status={"status": "stopped"})
    assert {poll[1:] for poll in made} == {("card_status", "stopped"), ("carddata", "east"), ("realname", "plain")}


def test_a_card_moves_when_it_changes():
    fleet = PolledFleet(config(match={"card_condition": "online"}, carddata=10), config(package=10))
    fleet.register()
    assert set(counts(fleet.run(MINUTE))) == {"carddata"}
    fleet.update(channel="west")
    fleet.run(MINUTE)
    assert fleet.records[-1].channel == "west"
    fleet.manual("stop")
    assert set(counts(fleet.run(MINUTE))) == {"package"}
    fleet.remove()
    assert fleet.run(MINUTE) == []


def test_a_config_change_moves_every_card_and_writes_none():
    fleet = with_cards(PolledFleet(config(realname=600)), 5000)
    rows = dict(fleet._rows[0])
    fleet.control(configs=[config(card_status=60)])
    assert fleet._rows[0] == rows
    assert counts(fleet.run(MINUTE)) == {"card_status": 5000}


@pytest.mark.parametrize("restart", [False, True])
def test_first_polls_are_spread_over_the_interval(restart):
    fleet = with_cards(PolledFleet(config(realname=1000)), 1000)
    if restart:
        fleet.now += DAY
        fleet.restore()
    made = fleet.run(1000 * SECOND, 100 * SECOND)
    assert len({card for *_, card in made}) == len(made) == 1000
    assert all(60 < polls < 140 for polls in Counter(time for time, *_ in made).values())


def test_overdue_polls_go_oldest_first_once_each_within_a_bound():
    fleet = with_cards(PolledFleet(config(realname=3600), concurrency={"realname": 5}), 100)
    for number in reversed(range(100)):
        fleet.now += SECOND
        fleet.realname(True, card_id=f"c{number}")
    fleet.now += DAY
    fleet.restore()
    fleet.wait(SECOND)
    assert [len(record.cards) for record in fleet.records[-1:]] == [10]
    assert [card for *_, card in fleet.run(MINUTE)][-100:] == [f"c{number}" for number in reversed(range(100))]


def test_a_channel_that_does_not_answer_holds_up_no_other():
    fleet = PolledFleet(config(realname=10), concurrency={"realname": 2})
    with_cards(with_cards(fleet, 50, "slow", channel="slow"), 50, "fast")
    polled = Counter()
    for _ in range(20):
        fleet.wait(SECOND)
        while polls := fleet.asked():
            for task_type, card_id in polls:
                polled[card_id[:4]] += 1
                if card_id.startswith("fast"):
                    fleet.answer(task_type, card_id)
    assert polled == {"slow": 4, "fast": 100}


def test_a_rate_limit_keeps_the_window_small():
    fleet = with_cards(PolledFleet(config(realname=1), channels={"cmcc": Channel(requests_per_s=2)}), 100)
    fleet.wait(2 * SECOND)
    assert len(fleet.asked()) == 10


def test_a_poll_that_is_lost_or_given_back_is_asked_for_again():
    fleet = PolledFleet(config(realname=5))
    fleet.register()
    fleet.wait(5 * SECOND)
    assert len(fleet.asked()) == 1
    fleet.wait(32 * SECOND)
    fleet.realname(True, at=fleet.now - HOUR)
    assert fleet.asked() == [], "one poll is out at a time, and an older answer is not its answer"
    fleet.wait(SECOND)
    assert len(fleet.asked()) == 1
    fleet.wait(SECOND)
    fleet.internal("unpolled", task_type="realname")
    assert len(fleet.asked()) == 1


def test_a_failed_poll_comes_again_with_backoff_no_later_than_its_interval():
    fleet = PolledFleet(config(carddata=60))
    fleet.register()
    assert gaps(fleet.run(6 * MINUTE, carddata="fail"))[:6] == [5, 10, 20, 40, 60, 60]
    assert set(gaps(fleet.run(4 * MINUTE))) == {60}
    assert gaps(fleet.run(2 * MINUTE, carddata="fail"))[0] == 5


def test_an_answer_from_upstream_counts_as_a_poll():
    fleet = PolledFleet(config(realname=60))
    fleet.register()
    for _ in range(5):
        fleet.realname(True)
        assert fleet.run(50 * SECOND) == []


def test_while_a_count_is_open_the_poll_comes_again_in_60_s_ahead_of_ordinary_ones():
    fleet = PolledFleet()
    fleet.register()
    fleet.realname(False)
    made = [time for time, task_type, _ in fleet.run(8 * MINUTE, realname=FALSE) if task_type == "realname"]
    assert made == [60, 120, 420]
    assert [record.lane for record in fleet.records if record.task_type == "realname"] == ["recheck"] * 2 + ["ordinary"]
    assert fleet.sent() == ["stop not_realname"]


def test_an_unresolved_command_has_its_status_polled():
    fleet = PolledFleet(config(package=DAY.days * 86400), ack=False, command_backoff_s=300)
    fleet.register(risk=True)
    made = [poll for poll in fleet.run(4 * MINUTE, card_status={"status": "stopped"}) if poll[1] == "card_status"]
    assert len(made) == 1
    assert fleet.facts("network_status", "stop_reason", "unresolved_command") == (0, "risk", None)


def test_a_terminated_card_gets_a_daily_status_poll_for_a_week_then_none():
    fleet = PolledFleet()
    fleet.register()
    fleet.status("销户")
    made = fleet.run(12 * DAY, HOUR, card_status={"status": "terminated"})
    assert made == [(day * 86400, "card_status", CARD) for day in range(1, 8)]


def test_the_protect_task_runs_only_while_a_period_is_open_and_waits_for_its_slot():
    fleet = PolledFleet(config(protect=60))
    fleet.device()
    assert fleet.manual("stop", device_id=DEVICE)
    fleet.register(device_id=DEVICE)
    fleet.wait(90 * SECOND)
    assert (fleet.asked(), fleet.sent()) == ([("protect", CARD)], [])
    fleet.answer("protect")
    assert fleet.sent() == ["stop manual"]
    assert 55 < len(fleet.run(2 * HOUR, 10 * SECOND)) < 60


def using(fleet, mb_per_minute):
    began = fleet.now
    return lambda: {"used_mb": (fleet.now - began) / MINUTE * mb_per_minute}


@pytest.mark.parametrize("pooled", [False, True])
def test_usage_looks_ahead_to_half_of_what_is_left_but_no_sooner_than_60_s(pooled):
    fleet = PolledFleet(config(carddata=1800))
    packages = [package(limit_mb=1024, used_mb=0)]
    fleet.device(packages=packages)
    fleet.register(**({"device_id": DEVICE} if pooled else {"packages": packages}))
    fleet.usage(0)
    waits = gaps(made := fleet.run(104 * MINUTE, carddata=using(fleet, 10)))
    assert (made[0][0], waits[-1]) == (1800, 60)
    assert waits == sorted(waits, reverse=True)
    assert fleet.sent() == ["stop traffic_exhausted"]
    if not pooled:
        assert waits[:3] == pytest.approx([1800, 1272, 636], abs=2)


def test_a_config_can_turn_looking_ahead_off():
    fleet = PolledFleet(config(carddata=1800, look_ahead=False))
    fleet.register(packages=[package(used_mb=0)])
    assert set(gaps(fleet.run(3 * HOUR, 10 * SECOND, carddata=using(fleet, 10)))) == {1800}


def test_extra_polls_take_at_most_a_fifth_while_ordinary_ones_are_overdue():
    fleet = PolledFleet(config(realname=1, carddata=3600), concurrency={"realname": 5})
    with_cards(fleet, 200, "hot", packages=[package(used_mb=0)], category="industry")
    for used_mb in (0, 999):
        fleet.now += MINUTE
        for number in range(200):
            fleet.usage(used_mb, card_id=f"hot{number}")
    fleet.asked()
    with_cards(fleet, 2000)
    fleet.wait(59 * SECOND)
    asked = []
    for _ in range(6):
        fleet.wait(SECOND)
        asked += (polls := fleet.asked())
        for task_type, card_id in polls:
            fleet.answer(task_type, card_id, {"used_mb": 999} if task_type == "carddata" else None)
    assert 0.1 < sum(card_id.startswith("hot") for _, card_id in asked) / len(asked) <= 0.2


def test_looking_ahead_leaks_at_most_half_as_much_for_the_same_calls():
    ahead, fixed = compare(cards=40, seed=3)
    assert ahead.stopped > 3
    assert ahead.calls <= fixed.calls
    assert ahead.leaked_mb <= fixed.leaked_mb / 2


def test_answers_from_upstream_put_a_poll_off_and_leave_nothing_behind():
    fleet = PolledFleet(config(realname=600))
    fleet.register()
    for _ in range(500):
        fleet.answer("realname")
        fleet.wait(10 * SECOND)
    assert fleet.asked() == []
    assert sum(len(lanes) for lanes, _ in fleet._fleet.scheduler._wheel._buckets.values()) <= 2
    assert [time for time, *_ in fleet.run(21 * MINUTE)] == [590, 1190]


@pytest.mark.parametrize("seed", range(20))
def test_no_mix_of_unasked_answers_and_changes_loses_a_poll(seed):
    rng, fleet = random.Random(seed), PolledFleet(config(realname=60, carddata=90))
    fleet.register(packages=[package(used_mb=0)])
    readings = itertools.accumulate(rng.choice((0, 1)) for _ in itertools.count())

    def usage():
        return {"used_mb": next(readings)}

    steps = [
        lambda: fleet.answer("realname", facts=rng.choice(("fail", None))),
        lambda: fleet.answer("carddata", facts=rng.choice(("fail", usage))),
        lambda: fleet.update(channel=rng.choice(("east", "west"))),
        lambda: fleet.control(configs=[config(realname=60, carddata=rng.choice((80, 90)))]),
        lambda: fleet.wait(rng.randrange(100) * SECOND),
        lambda: fleet.run(rng.randrange(100) * SECOND, carddata=usage),
    ]
    for _ in range(40):
        rng.choice(steps)()
    made = fleet.run(10 * MINUTE, carddata=usage)
    for task_type, interval_s in (("realname", 60), ("carddata", 90)):
        own = [poll for poll in made if poll[1] == task_type]
        assert max(gaps([(0,), *own, (600,)])) <= interval_s + 1
