"""Answers in, commands out, through every role on the real servers."""

import pytest

from cli.subcommands import SIMWARDEN
from tests.support.api import api_of
from tests.support.kafka import card, event, iccid, unverified
from tests.support.stack import variables
from tests.support.waiting import wait_for

QUICK_RETRIES = {"command_timeout_s": 3, "command_backoff_s": 0.2, "session_timeout_s": 2}


def switches(sandbox):
    return [(call["kind"], call["idempotency_key"], call["acted"]) for call in sandbox.calls(kind="command")]


def test_three_false_answers_stop_a_card_once_and_a_true_one_starts_it(kafka, spawn, sandbox, env):
    api = api_of(spawn("cards", "gateway", "projector", "api", api_port=0, **sandbox.env), env)
    kafka.publish(card("4"), *unverified("4", 2))
    wait_for(lambda: api.card("4")["reversal_count"] == 2)
    assert (api.card("4")["real_name_status"], api.card("4")["network_status"], switches(sandbox)) == (0, 1, [])

    first_seen = {record.value(): record.partition() for record in kafka.records(kafka.topics.events)}
    assert len(kafka.records(kafka.topics.events)) == 2 * len(first_seen), "librdkafka's hash differs from ours"

    third, fourth = unverified("4", 2)
    kafka.publish(third, third, fourth)
    wait_for(lambda: api.card("4")["network_status"] == 0)
    stopped = api.card("4")
    assert (stopped["stop_reason"], stopped["blockers"]) == ("not_realname", ["not_realname"])
    assert stopped["stop_cause"] == third["event_id"]
    assert sandbox.card(iccid("4"))["status"] == "stopped"

    kafka.publish(verified := event("realname", "4", verified=True))
    wait_for(lambda: api.card("4")["network_status"] == 1)
    assert switches(sandbox) == [("stop", "4:1", True), ("start", "4:2", True)]
    assert sandbox.card(iccid("4"))["status"] == "active"
    story = list(reversed(api.timeline("4")))
    assert [entry["kind"] for entry in story] == [
        *("registered", "real_name", "real_name", "real_name", "command_sent", "command_succeeded"),
        *("real_name", "command_sent", "command_succeeded"),
    ]
    sent = [(entry["detail"]["action"], entry["cause"]) for entry in story if entry["kind"] == "command_sent"]
    assert sent == [("stop", third["event_id"]), ("start", verified["event_id"])]


@pytest.mark.parametrize(
    ("fault", "acted"), [({"status": 503}, [False, True]), ({"status": 502, "after_acting": True}, [True, False])]
)
def test_a_failed_command_is_sent_again_and_acts_once(kafka, spawn, sandbox, fault, acted):
    sandbox.add_fault(**fault, kind="stop", calls=1)
    spawn("cards", "gateway", **sandbox.env, **QUICK_RETRIES).wait_ready()
    kafka.publish(card("a", risk=True))
    wait_for(lambda: kafka.state("a")["stop_reason"] == "risk")
    assert switches(sandbox) == [("stop", "a:1", each) for each in acted]


def test_a_killed_gateway_consumer_repeats_no_attempt(kafka, spawn, sandbox):
    sandbox.add_fault(hang=True, kind="stop", calls=1)
    spawn("cards", **sandbox.env, **QUICK_RETRIES | {"command_timeout_s": 8})
    gateway = spawn("gateway", **sandbox.env, **QUICK_RETRIES).wait_ready()
    kafka.publish(card("a", risk=True))
    wait_for(lambda: switches(sandbox))
    gateway.kill()
    spawn("gateway", **sandbox.env, **QUICK_RETRIES)
    wait_for(lambda: kafka.state("a")["stop_reason"] == "risk")
    assert len(switches(sandbox)) == len(kafka.commands()) == 2


def test_another_protocol_through_an_adapter(kafka, env, start_process, tmp_path):
    (tmp_path / "my_carrier.py").write_text(
        "from contextlib import asynccontextmanager\n"
        "class Carrier:\n"
        "    async def command(self, command):\n"
        "        return {'ok': False, 'error': 'no ' + command['action'] + ' today'}\n"
        "@asynccontextmanager\n"
        "async def connect(url, token):\n"
        "    yield Carrier()\n"
    )
    adapter = variables(gateway_url="https://unused", gateway_adapter="my_carrier:connect", PYTHONPATH=tmp_path)
    start_process([*SIMWARDEN, "run", "cards", "gateway"], env | adapter)
    kafka.publish(card("a", risk=True))
    wait_for(lambda: (kafka.state("a")["pending_command"] or {}).get("error") == "no stop today")
