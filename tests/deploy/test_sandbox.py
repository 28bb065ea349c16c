"""The sandbox, over HTTP."""

import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from cli.subcommands import SIMWARDEN
from deploy.json_client import ReplyError
from deploy.sandbox.calls import Call, CallLog
from deploy.sandbox.cards import Card, CardChange
from deploy.sandbox.client import SandboxClient
from deploy.sandbox.faults import ActiveFault, Fault
from tests.support.stack import variables
from tests.support.waiting import wait_for

A, B = "89860012345678900001", "89860012345678900002"


def query(sandbox, task_type="realname", iccids=(A,), channel="cmcc"):
    return sandbox.send("POST", f"/query/{task_type}", {"carrier": "cmcc", "channel": channel, "iccids": iccids})


def results(sandbox, *arguments):
    return query(sandbox, *arguments).json()["results"]


def command(sandbox, action, key, iccid=A):
    body = {"carrier": "cmcc", "channel": "cmcc", "reason": "manual", "sequence": 1}
    return sandbox.send("POST", f"/cards/{iccid}/{action}", body, {"Idempotency-Key": key})


def test_a_new_card_is_verified_and_active(sandbox):
    assert results(sandbox, "realname") == [{"iccid": A, "verified": True}]
    assert results(sandbox, "carddata") == [{"iccid": A, "used_mb": 0}]
    assert results(sandbox, "card_status") == [{"iccid": A, "status": "active"}]


def test_a_change_keeps_the_fields_left_out(sandbox):
    sandbox.set_cards([{"iccid": A, "verified": False, "used_mb": 12.5}, {"iccid": B, "status": "停机"}])
    sandbox.set_card(A, used_mb=0)
    assert [result["verified"] for result in results(sandbox, "realname", [A, B])] == [False, True]
    assert (sandbox.card(A)["used_mb"], sandbox.card(B)["status"]) == (0, "停机")


def test_a_fleet_loads_in_one_request(sandbox):
    sandbox.set_cards({"iccid": f"{number:020}", "used_mb": number} for number in range(50_000))
    assert sandbox.card(f"{49_999:020}")["used_mb"] == 49_999


def test_usage_grows_at_its_rate(sandbox):
    sandbox.set_card(A, mb_per_s=1000)
    wait_for(lambda: results(sandbox, "carddata")[0]["used_mb"] > 1)


def test_a_stopped_card_uses_no_data():
    card = Card(A)
    card.change(CardChange(A, mb_per_s=2), now=100)
    card.change(CardChange(A, status="stopped"), now=110)
    card.change(CardChange(A, status="正常"), now=200)
    assert card.answer("carddata", now=205)["used_mb"] == 30


def test_a_repeated_key_does_not_act_again(sandbox):
    statuses = [command(sandbox, *each).status for each in [("stop", "1:1"), ("start", "1:2"), ("stop", "1:1")]]
    assert statuses == [200, 200, 200]
    assert sandbox.card(A)["status"] == "active"
    assert [call["acted"] for call in sandbox.calls()] == [True, True, False]


def test_a_key_reused_for_another_command_is_refused(sandbox):
    command(sandbox, "stop", "1:1")
    assert command(sandbox, "start", "1:1").status == 422
    assert sandbox.card(A)["status"] == "stopped"


def test_unknown_and_terminated_cards_refuse_commands(sandbox):
    sandbox.set_cards([{"iccid": A, "known": False}, {"iccid": B, "status": "销户"}])
    assert results(sandbox) == [{"iccid": A, "error": "unknown card"}]
    assert (command(sandbox, "stop", "1:1", A).status, command(sandbox, "start", "2:1", B).status) == (404, 409)


def test_each_call_is_logged_and_counted(sandbox):
    sandbox.call("POST", "/query/carddata", {"carrier": "cucc", "iccids": [A, B]})
    command(sandbox, "stop", "1:1")

    asked, stopped = sandbox.calls()
    assert (asked["kind"], asked["channel"], asked["iccids"], asked["status"]) == ("carddata", "cucc", [A, B], 200)
    assert (stopped["kind"], stopped["idempotency_key"], stopped["reason"]) == ("stop", "1:1", "manual")
    assert asked["started_at"] <= asked["ended_at"] <= stopped["started_at"]
    assert sandbox.calls(iccid=B) == sandbox.calls(kind="query") == sandbox.calls(channel="cucc") == [asked]
    assert sandbox.calls(acted=True) == sandbox.calls(after=asked["number"]) == [stopped]
    stats = sandbox.stats()
    assert (stats["total"]["calls"], stats["channels"]["cucc"]["cards"], stats["kinds"]["stop"]["acted"]) == (2, 2, 1)

    sandbox.clear_calls()
    assert (sandbox.calls(), sandbox.stats()["total"]["calls"]) == ([], 0)


def test_counts_stay_exact_when_the_log_is_full():
    log = CallLog(max_calls=2)
    for _ in range(5):
        log.begin(Call("realname", "cmcc", "cmcc", (A,), 0))
    assert ([call.number for call in log.latest], log.stats()["total"].calls) == ([4, 5], 5)


@pytest.mark.parametrize("path", ["/query/realname", f"/cards/{A}/stop", "/sandbox/cards"])
@pytest.mark.parametrize("token", ["", "wrong", "错"])
def test_a_wrong_token_is_refused(sandbox, path, token):
    assert replace(sandbox, token=token).send("POST", path, {"iccid": A, "iccids": [A]}).status == 401
    assert sandbox.calls() == []


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/query/realname", {"iccids": [4]}, "iccids"),
        ("/query/realname", None, "truncated"),
        (f"/cards/{A}/stop", {}, "Idempotency-Key"),
        ("/sandbox/cards", [{"iccid": A}, {"iccid": B, "used_mb": -1}], "used_mb"),
        ("/sandbox/cards", {"iccid": A, "verifed": False}, "verifed"),
        ("/sandbox/faults", {"status": 99}, "status"),
        ("/sandbox/faults", {"channel": "cmcc"}, "at least one"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(sandbox, path, body, named):
    reply = sandbox.send("POST", path, body)
    assert (reply.status, named in reply.json()["error"]) == (400, True)
    with pytest.raises(ReplyError, match="404"):
        sandbox.card(A)


@pytest.mark.parametrize(("after_acting", "status"), [(False, "active"), (True, "stopped")])
def test_a_failure_comes_before_or_after_acting_and_the_retry_acts_once(sandbox, after_acting, status):
    sandbox.add_fault(status=503, retry_after_s=7, after_acting=after_acting, calls=1)
    failed = command(sandbox, "stop", "1:1")
    assert (failed.status, failed.headers["Retry-After"], sandbox.card(A)["status"]) == (503, "7", status)
    assert command(sandbox, "stop", "1:1").status == 200
    assert len(sandbox.calls(acted=True)) == 1


def test_a_fault_reaches_only_its_scope(sandbox):
    fault = sandbox.add_fault(status=500, channel="second", kind="carddata", iccid=B)
    assert query(sandbox, "carddata", [A, B], "second").status == 500
    assert query(sandbox, "carddata", [A], "second").status == 200
    assert query(sandbox, "realname", [B], "second").status == 200
    assert query(sandbox, "carddata", [B], "first").status == 200
    sandbox.remove_fault(fault)
    assert query(sandbox, "carddata", [B], "second").status == 200


def test_delays_add_to_the_fault_that_decides(sandbox):
    sandbox.add_fault(delay_s=0.05)
    sandbox.add_fault(status=500, calls=1)
    sandbox.add_fault(status=502, calls=1)
    assert [query(sandbox).status for _ in range(3)] == [500, 502, 200]
    assert all(call["ended_at"] - call["started_at"] > 0.04 for call in sandbox.calls())


def test_hung_calls_stay_in_flight_until_the_fault_is_removed(sandbox):
    sandbox.add_fault(hang=True, channel="slow")
    with ThreadPoolExecutor(3) as pool:
        hung = [pool.submit(query, sandbox, channel="slow") for _ in range(3)]
        wait_for(lambda: sandbox.stats()["total"]["in_flight"] == 3)
        assert query(sandbox).status == 200
        sandbox.clear_faults()
    assert [call.result().status for call in hung] == [200, 200, 200]
    stats = sandbox.stats()
    assert (stats["channels"]["slow"]["peak_in_flight"], stats["kinds"]["realname"]["peak_in_flight"]) == (3, 4)
    assert stats["total"]["in_flight"] == 0


def test_a_call_ends_when_its_caller_hangs_up(sandbox):
    sandbox.add_fault(hang=True, after_acting=True)
    with pytest.raises(TimeoutError):
        command(replace(sandbox, timeout_s=0.3), "stop", "1:1")
    wait_for(lambda: sandbox.stats()["total"]["abandoned"] == 1)
    assert [(call["status"], call["acted"]) for call in sandbox.calls()] == [(None, True)]


def test_calls_over_the_rate_get_429(sandbox):
    sandbox.add_fault(rate_per_s=0.001)
    assert query(sandbox).status == 200
    limited = query(sandbox)
    assert (limited.status, limited.headers["Retry-After"]) == (429, "1000")


def test_the_rate_allows_a_burst_of_one_second_and_refills():
    limit = ActiveFault(1, Fault(rate_per_s=2))
    limited = [limit.reaches("stop", "cmcc", [A], now) for now in (100, 100, 100, 100.5, 100.5)]
    assert limited == [False, False, True, False, True]


def test_wrong_answers(sandbox):
    sandbox.set_card(A, used_mb=5)
    sandbox.add_fault(lie="wrong", iccid=A)
    assert [result["verified"] for result in results(sandbox, "realname", [A, B])] == [False, True]
    assert results(sandbox, "carddata")[0]["used_mb"] == 50
    assert results(sandbox, "card_status")[0]["status"] == "stopped"
    assert sandbox.card(A)["verified"] is True


def test_empty_foreign_and_malformed_results(sandbox):
    for fault in [{"lie": "empty"}, {"lie": "other_cards"}, {"answer": {"verified": "no"}}, {"lie": "html"}]:
        sandbox.add_fault(calls=1, **fault)
    assert results(sandbox) == []
    assert [(result["iccid"] == A, result["verified"]) for result in results(sandbox)] == [(False, False)]
    assert results(sandbox) == [{"iccid": A, "verified": "no"}]
    page = query(sandbox)
    assert (page.status, page.text[:6]) == (200, "<html>")


def test_success_claimed_without_acting(sandbox):
    sandbox.add_fault(lie="success")
    assert command(sandbox, "stop", "1:1").status == 200
    assert results(sandbox, "card_status") == [{"iccid": A, "status": "active"}]


@pytest.mark.parametrize("token", [None, "chosen-by-the-user"])
def test_the_command_prints_its_address_and_only_a_generated_token(start_process, token):
    process = start_process([*SIMWARDEN, "sandbox", "--port", "0"], variables(gateway_token=token))
    wait_for(lambda: "GATEWAY_URL" in process.log())
    printed = dict(line.split("=") for line in process.log().splitlines())
    assert ("SIMWARDEN_GATEWAY_TOKEN" in printed) == (token is None)
    client = SandboxClient(printed["SIMWARDEN_GATEWAY_URL"], token or printed["SIMWARDEN_GATEWAY_TOKEN"])
    assert query(client).status == 200
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0


def test_the_command_names_a_port_in_use(start_process, sandbox):
    process = start_process([*SIMWARDEN, "sandbox", "--port", sandbox.url.rpartition(":")[2]], {})
    assert process.wait() == 1
    assert process.log().startswith("simwarden: The sandbox cannot listen on port")
