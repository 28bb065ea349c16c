"""A channel's rates, its pauses, and what happens when it is down."""

from itertools import pairwise

from agents.gateway.breaker import Breaker
from tests.gateway.rig import called, command, ids, most_within
from tests.support.waiting import async_wait_for


async def test_commands_obey_their_rate_and_urgent_ones_go_first_across_processes(start_gateway, sandbox):
    first, second = await start_gateway(), await start_gateway()
    for card_id in ids("c", 40):
        first.command(command(card_id=card_id))
    await first.ended(3)
    for card_id in ids("u", 10):
        second.command(command(card_id=card_id, urgent=True))
    await second.ended(10)
    await first.ended(30)
    order = "".join(card_id[0] for card_id in called(sandbox, ids("c", 40) + ids("u", 10)))
    assert order.strip("c").count("c") <= 3
    assert most_within(sandbox.calls(), 1.5) <= 1.5 * 20 + 5


async def test_commands_go_before_polls_which_keep_a_share_of_the_rate(gateway, sandbox):
    gateway.set(east={"requests_per_s": 50, "commands_per_s": 1000})
    gateway.poll(ids("a", 200))
    await gateway.ended(5)
    for card_id in ids("c", 80):
        gateway.command(command(card_id=card_id))
    # Asking the sandbox would block the gateway's loop, and change the shares.
    await async_wait_for(lambda: list(gateway.outcomes().values()).count("command_result") == 80)
    calls = sandbox.calls()
    assert 8 <= "".join(call["kind"][0] for call in calls).strip("r").count("r") <= 40
    assert most_within(calls, 1.5) <= 1.5 * 50 + 12


async def test_a_slow_channel_leaves_its_slots_to_others(gateway, sandbox):
    gateway.set({"realname": 20}, east={"requests_per_s": 1})
    gateway.poll(ids("a", 1))
    await gateway.ended(1)
    gateway.poll(ids("b", 100))
    sandbox.add_fault(hang=True, channel="west")
    gateway.poll(ids("c", 100), channel="west")
    await async_wait_for(lambda: len(sandbox.calls(channel="west")) >= 18, 5)


async def test_retry_after_pauses_the_channel_in_every_process_and_then_slows_it(start_gateway, sandbox):
    first, second = await start_gateway(), await start_gateway()
    sandbox.add_fault(status=429, retry_after_s=2, calls=1)
    first.poll(["a"])
    await first.ended(1)
    first.poll(["b"], channel="west")
    await first.ended(2)
    second.poll(ids("c", 3))
    second.command(command())
    await second.ended(4)
    refused, other, *rest = sandbox.calls()
    assert other["channel"] == "west"
    assert min(call["started_at"] for call in rest) >= refused["ended_at"] + 2
    assert most_within(rest, 0.5) < 4


async def test_a_pause_is_a_second_unless_named_and_a_commands_is_short(gateway, sandbox):
    sandbox.add_fault(status=503, kind="query")
    sandbox.add_fault(status=429, retry_after_s=1800, kind="command")
    gateway.poll(["a"], channel="west")
    gateway.command(command())
    await gateway.ended(2)
    assert {call.kind: call.pause_s for call in gateway.finished} == {"realname": 1, "stop": 10}


async def test_a_command_whose_turn_comes_too_late_is_not_tried(gateway, sandbox):
    gateway.set(east={"commands_per_s": 0.01})
    gateway.command(command(card_id="a"))
    gateway.command(command(card_id="b", age_s=109.5))
    assert {event["card_id"]: event["ok"] for event in await gateway.ended(2)} == {"a": True, "b": False}
    assert called(sandbox, ["a", "b"]) == ["a"]


async def test_a_channel_that_is_down_is_probed_until_it_is_back(gateway, sandbox):
    outage = sandbox.add_fault(status=500)
    gateway.poll(ids("a", 5))
    await gateway.ended(5)
    gateway.poll(ids("b", 20))
    gateway.poll(["hurried"], within_s=0.3)
    await gateway.ended(8)
    assert [event["error"][:29] for event in gateway.events if event["card_id"] == "hurried"] == [
        "the channel is down: HTTP 500"
    ]
    sandbox.remove_fault(outage)
    await gateway.ended(26)
    gaps = [later["started_at"] - earlier["ended_at"] for earlier, later in pairwise(sandbox.calls()[4:8])]
    assert all(gap >= least for gap, least in zip(gaps, [0.49, 0.99, 1.99], strict=True))
    assert list(gateway.outcomes().values()).count("realname") == 18


def test_probes_thin_out_to_one_in_ten_seconds_and_a_burst_of_refusals_is_no_outage():
    breaker = Breaker()
    for busy in (True, False):
        assert breaker.down is None
        for _ in range(50):
            breaker.began()
            breaker.failed("no", 0, 1, busy=busy)
    probes = []
    for now in (half / 2 for half in range(2, 80)):
        if breaker.allows(100, now):
            breaker.began()
            assert breaker.allows(100, now + 60) == 0
            breaker.failed("no", now, now, busy=False)
            probes.append(now)
    assert probes == [1.5, 2.5, 4.5, 8.5, 16.5, 26.5, 36.5]
