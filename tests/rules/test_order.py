"""Order and repeats."""

from itertools import permutations

import pytest

from schemas.parsing import RefusedError
from schemas.poll_events import OWN_POLL_PREFIX
from tests.support.fleet import CARD, DEVICE, HOUR, MINUTE, OMIT, SECOND, START, ReplayedFleet, package

EARLY, MIDDLE, LATE = START + MINUTE, START + 2 * MINUTE, START + 3 * MINUTE


def limits(fleet):
    return {held["package_id"]: held["limit_mb"] for held in fleet.state()["packages"]}


@pytest.mark.parametrize(("age", "counts"), [(SECOND / 1000, False), (0 * SECOND, True)])
@pytest.mark.parametrize(
    ("verb", "first", "second", "fact", "value"),
    [
        ("realname", True, False, "real_name_status", 0),
        ("usage", 5, 9, "reading_mb", 9),
        ("status", "active", "stopped", "network_status", 0),
        ("manual", "start", "stop", "stop_reason", "manual"),
    ],
)
def test_an_older_event_is_ignored_and_an_equal_time_counts(fleet, age, counts, verb, first, second, fact, value):
    fleet.register()
    getattr(fleet, verb)(first, at=LATE)
    getattr(fleet, verb)(second, at=LATE - age)
    assert (fleet.state()[fact] == value) is counts


def test_order_is_kept_per_type_and_per_card(fleet):
    fleet.register()
    fleet.register("other")
    fleet.realname(True, card_id="other", at=LATE)
    fleet.usage(1, at=LATE)
    fleet.realname(False, at=EARLY)
    assert fleet.state()["reversal_count"] == 1


def test_an_older_manual_action_on_a_device_is_ignored(fleet):
    fleet.device()
    fleet.register(device_id=DEVICE)
    fleet.manual("start", device_id=DEVICE, at=LATE)
    fleet.wait(2 * HOUR)
    fleet.manual("stop", device_id=DEVICE, at=EARLY)
    assert fleet.sent() == []


def test_packages_are_ordered_one_by_one(fleet):
    fleet.register()
    fleet.package("a", limit_mb=2, at=LATE)
    fleet.package("a", limit_mb=1, at=EARLY)
    fleet.package("b", limit_mb=1, at=EARLY)
    fleet.package("b", limit_mb=3, at=EARLY)
    assert limits(fleet) == {"a": 2, "b": 3}


def test_a_list_neither_removes_nor_changes_a_package_that_was_set_later(fleet):
    fleet.register(packages=[package("old")])
    fleet.package("listed", limit_mb=2, at=LATE)
    fleet.package("unlisted", limit_mb=2, at=LATE)
    fleet.update(packages=[package("listed", 1), package("new", 1)], at=EARLY)
    assert limits(fleet) == {"listed": 2, "unlisted": 2, "new": 1}


def test_a_list_of_the_same_time_does_remove_a_package(fleet):
    fleet.register()
    fleet.package("a")
    fleet.update(packages=[package("b")])
    assert limits(fleet) == {"b": 1000}


@pytest.mark.parametrize("order", list(permutations(range(4))), ids=str)
def test_packages_end_the_same_in_any_order_of_arrival(fleet, order):
    fleet.register()
    steps = [
        lambda: fleet.package("a", limit_mb=1, at=START),
        lambda: fleet.update(packages=[package("b", 2), package("c", 2)], at=EARLY),
        lambda: fleet.remove_package("b", at=MIDDLE),
        lambda: fleet.package("c", limit_mb=3, at=LATE),
    ]
    for index in order:
        steps[index]()
    assert limits(fleet) == {"c": 3}


def test_a_package_outlives_an_older_removal(fleet):
    fleet.register()
    fleet.package(limit_mb=1, at=LATE)
    fleet.remove_package(at=EARLY)
    assert limits(fleet) == {"p1": 1}


def test_a_package_from_before_a_removal_does_not_reach_the_card_that_returned(fleet):
    fleet.register()
    fleet.remove(at=MIDDLE)
    fleet.register(at=LATE)
    fleet.package(limit_mb=0, at=EARLY)
    assert (limits(fleet), fleet.sent()) == ({}, [])


def test_an_older_card_event_sets_the_fields_that_no_later_one_set(fleet):
    fleet.register()
    fleet.update(msisdn="late", at=LATE)
    fleet.update(msisdn="middle", imei="middle", at=MIDDLE)
    fleet.update(msisdn="early", imei="early", channel="early", at=EARLY)
    assert fleet.facts("msisdn", "imei", "channel") == ("late", "middle", "early")


def test_an_older_device_event_sets_the_fields_that_no_later_one_set(fleet):
    fleet.device(realname_policy="none", at=LATE)
    fleet.device(realname_policy="required", packages=[package()], at=EARLY)
    assert (fleet.pool()["realname_policy"], fleet.pool_used()) == ("none", {"p1": 0})


@pytest.mark.parametrize(("at", "remains"), [(LATE - SECOND, True), (LATE, False)])
def test_a_removal_older_than_the_latest_description_is_ignored(fleet, at, remains):
    fleet.register()
    fleet.update(at=LATE)
    fleet.device(at=LATE)
    fleet.remove(at=at)
    fleet.remove_device(at=at)
    assert (CARD in fleet.states()) is remains
    assert fleet.noted().count("removed") == (0 if remains else 2)


@pytest.mark.parametrize(("at", "returns"), [(LATE - SECOND, False), (LATE, True)])
def test_a_description_older_than_the_removal_is_ignored(fleet, at, returns):
    fleet.register()
    fleet.device()
    fleet.remove(at=LATE)
    fleet.remove_device(at=LATE)
    fleet.noted()
    fleet.register(at=at)
    fleet.device(at=at)
    assert fleet.noted() == (["registered", "registered"] if returns else [])


def test_a_second_removal_moves_the_time_that_a_card_must_return_after(fleet):
    fleet.register()
    fleet.remove(at=EARLY)
    fleet.remove(at=LATE)
    fleet.register(at=MIDDLE)
    assert fleet.states() == {}


def test_one_false_answer_delivered_three_times_counts_once(fleet):
    fleet.register()
    fleet.realname(False, False, False, event_id="same")
    assert (fleet.state()["reversal_count"], fleet.sent()) == (1, [])


@pytest.mark.parametrize(("others", "count"), [(7, 0), (8, 1)])
def test_the_last_eight_ids_are_remembered(fleet, others, count):
    fleet.register()
    fleet.realname(False, event_id="first")
    fleet.realname(*[True] * others)
    fleet.realname(False, event_id="first")
    assert fleet.state()["reversal_count"] == count


def test_ids_are_remembered_per_type_and_per_card(fleet):
    for card_id in ("a", "b"):
        fleet.register(card_id, event_id="same")
        fleet.realname(False, card_id=card_id, event_id="same")
    assert [state["reversal_count"] for state in fleet.states().values()] == [1, 1]


def test_a_repeat_changes_nothing_even_with_a_new_time(fleet):
    fleet.device(event_id="d")
    fleet.register(event_id="c")
    fleet.package(event_id="p")
    fleet.manual("stop", event_id="m")
    fleet.manual("start")
    fleet.noted()
    fleet.wait(MINUTE)
    fleet.device(event_id="d", realname_policy="none")
    fleet.update(event_id="c", risk=True)
    fleet.package(event_id="p", limit_mb=0)
    fleet.manual("stop", event_id="m")
    assert fleet.noted() == []


@pytest.mark.parametrize("was_removed", [False, True])
def test_an_answer_for_an_unregistered_card_is_refused_and_counts_when_sent_again(fleet, was_removed):
    if was_removed:
        fleet.register()
        fleet.remove()
    with pytest.raises(RefusedError, match="card_id: card '4' is not registered"):
        fleet.realname(False, event_id="answer")
    fleet.register(at=LATE)
    fleet.realname(False, event_id="answer", at=START)
    assert fleet.state()["reversal_count"] == 1


@pytest.mark.parametrize(
    "send",
    [
        ReplayedFleet.remove_device,
        lambda fleet: fleet.package(device_id=DEVICE),
        lambda fleet: fleet.manual("stop", device_id=DEVICE),
    ],
)
def test_an_event_for_a_device_that_has_not_arrived_is_refused(fleet, send):
    fleet.register(device_id=DEVICE)
    with pytest.raises(RefusedError, match="device_id: device 'd1' is not registered"):
        send(fleet)


def test_an_event_with_no_time_is_dated_now(fleet):
    fleet.register()
    fleet.wait(HOUR)
    fleet.manual("stop", at=OMIT)
    assert fleet.commands[0]["at"] == START + HOUR


def test_our_own_polls_count_once_and_push_no_id_out(fleet):
    fleet.register()
    fleet.realname(False, event_id="theirs", at=START)
    for number in range(1, 10):
        fleet.realname(True, event_id=f"{OWN_POLL_PREFIX}{number}", at=START + number * SECOND)
    fleet.realname(False, event_id="theirs", at=EARLY)
    for _ in range(3):
        fleet.realname(False, event_id=f"{OWN_POLL_PREFIX}last", at=MIDDLE)
    assert fleet.state()["reversal_count"] == 1
