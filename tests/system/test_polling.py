"""Polling through the whole system, with two card and two gateway processes, judged by the sandbox's call log."""

import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import count

import pytest

from schemas.controls import DEFAULT_CONCURRENCY, Intervals
from tests.support.api import Api, api_of
from tests.support.kafka import Kafka, card, event, iccid, moment
from tests.support.processes import Roles
from tests.support.stack import fresh_installation, sandbox_in_thread, settings_from, variables
from tests.support.waiting import wait_for

ADMIN = "/api/admin"
QUICK = variables(api_port=0, session_timeout_s=3, slot_lease_s=2, recheck_interval_s=0.3, poll_backoff_s=0.2)
_channels = count()


@dataclass
class System:
    api: Api
    sandbox: object
    kafka: Kafka
    start: object
    gateways: list

    def fleet(self, size, channel_settings=None, fault=None, **intervals):
        """Cards on a channel of their own, polled as `intervals` says. Returns the channel, then the cards."""
        channel = f"ch{next(_channels)}"
        self.put(f"channels/{channel}", channel_settings or {})
        if fault:
            self.sandbox.add_fault(channel=channel, **fault)
        cards = [f"{channel}-{number}" for number in range(size)]
        self.api.publish(*(card(card_id, channel=channel) for card_id in cards))
        wait_for(lambda: self.api.get("/api/cards", channel=channel).data["total"] == size)
        if intervals:
            self.poll(channel, **intervals)
        return channel, cards

    def poll(self, channel, **intervals):
        polled = dict.fromkeys(Intervals.model_fields) | intervals
        self.post("polling-configs", {"name": channel, "channel": channel, "intervals": polled})

    def post(self, path, body):
        return self.api.post(f"{ADMIN}/{path}", body).expect(200)

    def put(self, path, body):
        return self.api.request("PUT", f"{ADMIN}/{path}", body).expect(200)

    def get(self, path, **query):
        return self.api.get(f"{ADMIN}/{path}", **query).expect(200)

    def limit(self, limit, task_type="realname"):
        self.put(f"polling-concurrency/{task_type}", {"max_concurrency": limit})

    def tally(self, channel):
        return self.sandbox.stats()["channels"].get(channel, Counter())

    def events(self, kind):
        return [each for each in self.kafka.values(self.kafka.topics.events) if each["type"] == kind]

    def stop_polling(self):
        for config in self.get("polling-configs")["items"]:
            self.api.request("DELETE", f"{ADMIN}/polling-configs/{config['id']}").expect(200)


@pytest.fixture(scope="module")
def running(stack, tmp_path_factory):
    logs, numbers = tmp_path_factory.mktemp("polling"), count()
    with ExitStack() as opened:
        env = opened.enter_context(fresh_installation(stack))
        sandbox = opened.enter_context(sandbox_in_thread())
        kafka = opened.enter_context(closing(Kafka(settings_from(env))))

        def start(*roles):
            log = logs / f"{roles[0]}-{next(numbers)}.log"
            return opened.enter_context(closing(Roles(roles, env | QUICK | sandbox.env, log)))

        front, *workers = (start(*roles.split()) for roles in ("api projector", "cards", "cards", "gateway", "gateway"))
        for worker in workers:
            worker.wait_ready()
        wait_for(lambda: kafka.members("cards") == kafka.members("gateway") == 2)
        yield System(api_of(front, env), sandbox, kafka, start, workers[2:])


@pytest.fixture
def system(running):
    running.stop_polling()
    yield running
    running.stop_polling()
    running.sandbox.clear_faults()
    running.limit(DEFAULT_CONCURRENCY["realname"])
    wait_for(lambda: running.get("polling-concurrency/realname")["current"] == 0)


def test_it_finds_out_by_itself_and_stops_and_starts_cards(system):
    _, (unverified, thirsty, barred, healthy) = system.fleet(4, realname=1, carddata=1, card_status=1, package=1)
    wait_for(lambda: system.sandbox.calls(kind="carddata", iccid=iccid(thirsty)))
    system.sandbox.set_card(iccid(unverified), verified=False)
    system.sandbox.set_card(iccid(thirsty), used_mb=150)
    system.sandbox.set_card(iccid(barred), status="停机")
    reasons = {unverified: "not_realname", thirsty: "traffic_exhausted", barred: "carrier_stopped", healthy: ""}
    wait_for(lambda: {card_id: system.api.card(card_id)["stop_reason"] for card_id in reasons} == reasons)
    system.sandbox.set_card(iccid(unverified), verified=True)
    system.api.publish(event("package", thirsty, package_id="p2", limit_mb=100))
    wait_for(lambda: [system.api.card(card_id)["network_status"] for card_id in reasons] == [1, 1, 0, 1])


def test_calls_in_flight_never_pass_the_limit_and_do_reach_it(system):
    """查询运行中的任务计数"""
    system.limit(7)
    channel, _ = system.fleet(100, fault={"delay_s": 0.1}, realname=1)
    wait_for(lambda: system.get("polling-concurrency/realname")["available"] == 0)
    wait_for(lambda: system.tally(channel)["calls"] > 200)
    assert system.tally(channel)["peak_in_flight"] == 7


def test_a_rate_limit_holds(system):
    channel, _ = system.fleet(200, {"requests_per_s": 40, "batch_size": 2}, realname=1, carddata=1)
    wait_for(lambda: system.tally(channel)["calls"] > 160)
    began = [call["started_at"] for call in system.sandbox.calls(channel=channel)]
    assert len(began) <= 40 * (max(began) - min(began) + 0.25)


def test_a_priority_item_racing_an_ordinary_round_makes_one_call(system):
    """待执行优先项遇到本轮执行"""
    system.limit(4)
    channel, cards = system.fleet(8)
    hang = system.sandbox.add_fault(channel=channel, hang=True)
    # An answer an hour old makes each card's one ordinary round due at once.
    hour_ago = moment(time.time() - 3600)
    system.api.publish(*(event("realname", card_id, verified=True, at=hour_ago) for card_id in cards))
    system.poll(channel, realname=3000)
    wait_for(lambda: system.tally(channel)["in_flight"] >= 3)

    items = [system.post("polling-priority-items", {"card_id": each, "task_type": "realname"})["id"] for each in cards]
    wait_for(lambda: {system.get(f"polling-priority-items/{item}")["status"] for item in items} == {"running"})
    system.sandbox.remove_fault(hang)
    wait_for(lambda: {system.get(f"polling-priority-items/{item}")["status"] for item in items} == {"completed"})
    system.kafka.wait_until_processed()
    assert sorted(call["iccids"][0] for call in system.sandbox.calls(channel=channel)) == sorted(map(iccid, cards))


def test_a_channel_that_hangs_delays_no_other(system):
    system.limit(6)
    healthy, _ = system.fleet(30, realname=1)
    wait_for(lambda: system.tally(healthy)["calls"])
    hanging, _ = system.fleet(200, {"timeout_s": 300}, {"hang": True}, realname=1)
    wait_for(lambda: system.tally(hanging)["in_flight"])
    before = system.tally(healthy)["calls"]
    wait_for(lambda: system.tally(healthy)["calls"] >= before + 90)
    assert system.tally(hanging)["calls"] == system.tally(hanging)["in_flight"] < 6


def test_a_cancelled_task_stays_cancelled_when_its_last_poll_returns(system):
    """取消运行中轮询任务"""
    system.limit(2)
    channel, cards = system.fleet(40)
    hang = system.sandbox.add_fault(channel=channel, hang=True)
    task = system.post("polling-manual-trigger/batch", {"task_type": "realname", "card_ids": cards})["id"]
    wait_for(lambda: system.tally(channel)["in_flight"] == 2)
    system.post("polling-manual-trigger/cancel", {"id": task})
    wait_for(lambda: any(each["card_id"] in cards for each in system.events("internal.unpolled")))
    # A later task on the same cards shows when the cancelled one has drained.
    system.sandbox.remove_fault(hang)
    later = system.post("polling-manual-trigger/batch", {"task_type": "card_status", "card_ids": [*cards, "nobody"]})
    wait_for(lambda: system.get("polling-manual-trigger/status", id=later["id"])["status"] == "completed")
    status = system.get("polling-manual-trigger/status", id=later["id"])
    assert (status["total"], status["succeeded"], status["failed"]) == (41, 40, 1)
    assert system.get("polling-manual-trigger/status", id=task)["status"] == "cancelled"
    assert len(system.sandbox.calls(channel=channel, kind="realname")) == 2


def test_a_gateway_that_answers_with_errors_nothing_other_cards_or_html_never_stops_a_card(system):
    faults = [{"status": 500}, {"status": 404}, {"lie": "empty"}, {"lie": "other_cards"}, {"lie": "html"}]
    faults += [
        {"answer": {"verified": 0, "used_mb": True, "status": 0}},
        {"answer": {"error": "busy", "verified": False}},
    ]
    cards = [system.fleet(1, fault=fault, realname=1, carddata=1, card_status=1)[1][0] for fault in faults]

    def least_failures():
        failed = Counter((each["card_id"], each["task_type"]) for each in system.events("poll_failed"))
        return min(failed[card_id, kind] for card_id in cards for kind in ("realname", "carddata", "card_status"))

    wait_for(lambda: least_failures() >= 4)
    assert [[entry["kind"] for entry in system.api.timeline(card_id)] for card_id in cards] == [["registered"]] * 7


def test_a_killed_gateways_slots_come_back(system):
    system.limit(4)
    channel, _ = system.fleet(60, {"timeout_s": 300}, {"hang": True})
    system.post("polling-manual-trigger/by-condition", {"task_type": "realname", "channel": channel})
    wait_for(lambda: system.tally(channel)["in_flight"] == 4)
    for gateway in system.gateways:
        gateway.kill()
    wait_for(lambda: system.tally(channel)["in_flight"] == 0)
    system.gateways[:] = [system.start("gateway"), system.start("gateway")]
    wait_for(lambda: system.kafka.members("gateway") == 2 and system.gateways[1].wait_ready())
    other, _ = system.fleet(60, {"timeout_s": 300}, {"hang": True})
    system.post("polling-manual-trigger/by-condition", {"task_type": "realname", "channel": other})
    wait_for(lambda: system.tally(other)["in_flight"] == 4)
