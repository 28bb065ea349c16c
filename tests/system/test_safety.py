"""The guard, shadow mode, exemptions, bulk actions and corrections, from the command line to the sandbox."""

import json
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from itertools import count

import pytest
from redis import Redis
from typer.testing import CliRunner

from bench.bad_day import QUICK, BadDay, CommandLog
from cli.main import app
from deploy.json_client import JsonClient
from schemas.settings import SetupError
from tests.support.api import CHANNELS, Api
from tests.support.kafka import Kafka, card, event, iccid, moment
from tests.support.roles import every_role
from tests.support.stack import variables
from tests.support.waiting import wait_for

GUARD = "/api/admin/guard"
BUDGET = 50
_channels = count()


@dataclass
class System:
    api: Api
    sandbox: object
    kafka: Kafka
    settings: object

    def channel(self):
        name = f"ch{next(_channels)}"
        self.api.put(f"{CHANNELS}/{name}", {"commands_per_s": 1000}).expect(200)
        return name

    def add(self, channel, name, size=1, **fields):
        cards = [f"{channel}/{name}{number}" for number in range(size)]
        self.sandbox.set_cards({"iccid": iccid(card_id)} for card_id in cards)
        self.api.publish(*(card(card_id, channel=channel, **fields) for card_id in cards))
        wait_for(lambda: all(map(self.api.card, cards)))
        return cards

    def run(self, *arguments, answer=None, status=0):
        """Returns the command's output, or the message that it failed with."""
        env = variables(api_url=self.api.url, token=self.api.token)
        result = CliRunner().invoke(app, list(map(str, arguments)), input=answer, env=env)
        assert result.exit_code == status, (result.output, result.exception)
        return result.output + (str(result.exception) if isinstance(result.exception, SetupError) else "")

    def calls(self, channel):
        """The commands that have reached the carrier, by action."""
        return Counter(call["kind"] for call in self.sandbox.calls(channel=channel) if call["idempotency_key"])

    def budget(self, channel, kind="risk"):
        found = [each for each in self.api.get(GUARD, channel=channel).expect(200)["budgets"] if each["kind"] == kind]
        assert found
        return found[0]["limit"], found[0]["spent"], found[0]["held"]

    def held(self, channel):
        return self.api.get(f"{GUARD}/held", channel=channel).expect(200)["total"]

    def trip(self, channel, size):
        self.add(channel, "risky", size, risk=True)
        wait_for(lambda: self.calls(channel)["stop"] == BUDGET and self.held(channel) == size - BUDGET)
        wait_for(lambda: self.budget(channel) == (BUDGET, BUDGET, size - BUDGET))

    def release(self, channel, stops):
        self.run("guard", "release", "--channel", channel, "--yes")
        wait_for(lambda: self.calls(channel)["stop"] == stops and self.budget(channel)[2] == 0)

    def wait_for_reasons(self, reasons):
        def shown():
            states = {card_id: self.api.card(card_id) for card_id in reasons}
            assert {card_id: state["stop_reason"] for card_id, state in states.items()} == reasons
            return not any(state["pending_command"] for state in states.values())

        wait_for(shown)

    def last_bulk(self):
        return json.loads(self.run("bulk", "list", "--json"))["items"][0]


@pytest.fixture(scope="module")
def system(stack, tmp_path_factory):
    with every_role(stack, tmp_path_factory.mktemp("safety"), status_lag_s=0, **QUICK) as roles:
        yield System(roles.api, roles.sandbox, roles.kafka, roles.settings)
        assert "Traceback" not in roles.front.log()


def test_a_carriers_bad_day_stops_no_more_than_the_budget(system):
    settings = system.settings
    with closing(CommandLog(settings.kafka_bootstrap, system.kafka.topics, settings.partitions)) as log:
        log.take()
        day = BadDay(JsonClient(system.api.url, system.api.token), system.sandbox, log, 600, patience_s=60)
        day.set_up()
        for figures in (day.everyone_unverified(), day.tenfold_usage()):
            assert (figures["stopped"], figures["held"], figures["started again"]) == (50, 550, 50)


def test_a_release_asks_first_and_lets_only_its_budget_go(system):
    one, other = system.channel(), system.channel()
    system.trip(one, 58)
    system.trip(other, 51)
    assert ["risk", "50", "50", "8", "yes"] in [
        row.split()[1:] for row in system.run("guard", "status", status=1).split("\n")
    ]
    assert system.run("guard", "held", "--channel", one).count("marked as a risk") == 8
    assert "up to 9 cards" in system.run("guard", "release", "--all", "--dry-run")
    assert "Nothing was done" in system.run("guard", "release", "--all", answer="n\n", status=1)
    system.run("guard", "release", "--all", status=1)
    assert system.held(one) == 8

    assert "Released 8 stops" in system.run("guard", "release", "--channel", one, "--kind", "risk", answer="y\n")
    wait_for(lambda: system.calls(one)["stop"] == 58 and not system.held(one))
    assert "No such budget is tripped" in system.run("guard", "release", "--channel", one)
    assert (system.calls(other)["stop"], system.held(other)) == (50, 1)
    system.release(other, 51)


def test_a_raise_lets_more_through(system):
    channel = system.channel()
    system.run("guard", "raise", 55, "--channel", channel, "--until", moment(time.time() + 600), "--yes")
    wait_for(lambda: system.api.get("/api/admin/shadow").data["workers_told"])
    system.add(channel, "risky", 57, risk=True)
    wait_for(lambda: system.budget(channel) == (55, 55, 2))
    system.run("guard", "end-raise", system.run("guard", "raises").split("\n")[1].split()[0])
    assert system.budget(channel) == (50, 55, 2)
    system.release(channel, 57)


def test_emptying_redis_releases_nothing(system):
    channel = system.channel()
    system.trip(channel, 55)
    with Redis.from_url(system.settings.need("redis_url")) as redis:
        redis.delete(*redis.keys(f"{system.settings.topic_prefix}*"))
    system.add(channel, "later", 5, risk=True)
    wait_for(lambda: system.budget(channel) == (50, 50, 10))
    assert system.calls(channel) == {"stop": 50}
    system.release(channel, 60)


def test_with_redis_down_stops_wait_and_starts_go_on(system, stack):
    channel = system.channel()
    stack.redis.stop()
    try:
        assert "Redis is unavailable" in system.run("guard", "status", status=1)
        [risky] = system.add(channel, "risky", risk=True)
        system.add(channel, "paid", network_status=0, stop_reason="no_package")
        wait_for(lambda: system.calls(channel)["start"])
        assert system.api.card(risky)["pending_command"]["status"] == "waiting"
        assert system.calls(channel) == {"start": 1}
    finally:
        stack.redis.start()
    system.wait_for_reasons({risky: "risk"})


def test_shadow_mode_is_a_brake_and_leaving_previews_what_it_kept_back(system):
    channel = system.channel()
    [by_hand] = system.add(channel, "by hand")
    assert "The workers have been told" in system.run("shadow", "enter")
    assert "the whole fleet" in system.run("shadow", "status")
    system.add(channel, "risky", 3, risk=True)
    system.add(channel, "paid", 2, network_status=0, stop_reason="no_package")
    system.api.act("stop", by_hand)
    wait_for(lambda: "6 of 6 disagreements" in system.run("shadow", "report", "--channel", channel))

    assert "stops up to 4 cards, and starts up to 2 cards" in system.run("shadow", "leave", "--dry-run")
    system.run("shadow", "leave", answer="n\n", status=1)
    system.kafka.wait_until_processed()
    assert not [command for command in system.kafka.commands() if command["channel"] == channel]
    assert not system.calls(channel)
    assert "Shadow mode is off" in system.run("shadow", "leave", "--yes")
    wait_for(lambda: system.calls(channel) == {"stop": 4, "start": 2})


def test_adopted_cards_start_on_a_top_up(system):
    channel = system.channel()
    stopped = {"network_status": 0, "stop_reason": "carrier_stopped"}
    [empty], [barred] = system.add(channel, "empty", packages=[], **stopped), system.add(channel, "barred", **stopped)
    [listed] = json.loads(system.run("shadow", "report", "--channel", channel, "--json"))["items"]
    assert (listed["card_id"], listed["action"], listed["reason"]) == (empty, "adopt", "no_package")
    adopt = ("shadow", "adopt", "no_package", "--where", f"channel={channel}")
    assert "2 to be adopted, of which 1 may then START" in system.run(*adopt, "--dry-run")

    system.run(*adopt, "--where", "allowance=no_package", "--yes")
    system.wait_for_reasons({empty: "no_package"})
    system.api.publish(event("package", empty, package_id="p2", limit_mb=100))
    system.wait_for_reasons({empty: "", barred: "carrier_stopped"})


def test_a_bulk_stop_takes_the_cards_previewed_and_is_undone_as_a_whole(system):
    channel = system.channel()
    online = system.add(channel, "online", 60)
    [empty] = system.add(channel, "empty", packages=[], network_status=0, stop_reason="no_package")
    [by_hand] = system.add(channel, "by hand", network_status=0, stop_reason="manual")
    assert "Nothing was done." in system.run("bulk", "stop", *online, status=1)
    assert system.last_bulk()["status"] == "expired"
    preview = system.run("bulk", "stop", "--where", f"channel={channel}", "--dry-run")
    assert "62 cards selected: 60 to be stopped, 2 stopped already" in preview
    [late], bulk_id = system.add(channel, "late"), system.last_bulk()["id"]

    system.run("bulk", "confirm", bulk_id, answer="y\n")
    system.wait_for_reasons(dict.fromkeys([*online, empty, by_hand], "manual") | {late: ""})
    assert "Now: 0 to be stopped, 62 stopped already" in system.run("bulk", "show", bulk_id)
    system.run("bulk", "undo", bulk_id)
    system.wait_for_reasons(dict.fromkeys(online, "") | {empty: "no_package", by_hand: "manual"})
    assert system.calls(channel) == {"stop": 60, "start": 60}


@pytest.mark.parametrize("action", ["stop", "start"])
def test_a_preview_refuses_the_cards_that_the_rules_refuse(system, action):
    channel = system.channel()
    system.run("shadow", "enter", "--channel", channel)
    for order in ("stop", "start"):
        system.api.publish(event("device", device_id=channel + order))
        system.api.act(order, channel + order, "devices")
    oddities = [{}, {"risk": True}, {"packages": []}, {"real_name_status": 0}, {"real_name_status": None}]
    oddities += [{"device_id": "absent", "real_name_status": 0}, {"device_id": f"{channel}start", "risk": True}]
    oddities += [{"device_id": channel + order} for order in ("stop", "start")]
    cards = [
        system.add(channel, f"{number}-{online}-", network_status=online, **fields)[0]
        for number, fields in enumerate(oddities)
        for online in (0, 1)
    ]
    system.api.publish(event("card_status", system.add(channel, "gone")[0], status="terminated"))
    cards.append(f"{channel}/gone0")
    wait_for(lambda: system.api.card(cards[-1])["terminated"])

    system.run("bulk", action, *cards, "--yes")
    bulk_id = system.last_bulk()["id"]

    def outcome(card_id):
        kinds = [each["kind"] for each in system.api.timeline(card_id) if each["cause"].startswith(f"bulk:{bulk_id}:")]
        return kinds and kinds[-1]

    refused = {card_id for card_id in cards if wait_for(lambda: outcome(card_id)) == "manual_refused"}  # noqa: B023
    forecast = system.api.get(f"/api/admin/bulk/{bulk_id}/cards", verdict="refused").data["items"]
    assert {each["card_id"] for each in forecast} == refused
    assert 1 < len(refused) < len(cards)
    system.api.publish(*(event("card_removed", card_id) for card_id in cards))


@pytest.mark.parametrize("subject", ["card", "device"])
def test_an_exemption_starts_a_card_until_it_is_ended(system, subject):
    channel = system.channel()
    system.api.publish(event("device", device_id=channel, packages=[]))
    [card_id] = system.add(channel, "empty", packages=[], device_id=channel)
    whose = (subject, card_id if subject == "card" else channel)
    system.wait_for_reasons({card_id: "no_package"})

    system.run("exempt", "add", *whose, "--until", "2999-01-01T08:00:00+08:00")
    system.wait_for_reasons({card_id: ""})
    wait_for(lambda: system.run("exempt", "list").split()[3:6] == [*whose, "2999-01-01T00:00:00Z"])
    assert "stops up to 1 card." in system.run("exempt", "end", *whose, answer="y\n")
    system.wait_for_reasons({card_id: "no_package"})
    wait_for(lambda: "0 of 0 exemptions" in system.run("exempt", "list"))


def test_one_cards_usage_can_be_set_or_recounted(system):
    channel, since = system.channel(), moment(time.time())
    by_hand, recounted = cards = system.add(channel, "spiked", 2)
    system.api.publish(*(event("carddata", card_id, used_mb=mb) for mb in (0, 300) for card_id in cards))
    system.wait_for_reasons(dict.fromkeys(cards, "traffic_exhausted"))
    system.sandbox.set_card(iccid(recounted), used_mb=30)

    assert "no package 'p9'" in system.run("correct", "usage", "card", by_hand, "--used", "p9=1", "--yes", status=1)
    system.run("correct", "usage", "card", by_hand, "--used", "p1=30", "--reading", 30, "--yes")
    system.run("correct", "recount", recounted, "--since", since, "--until", moment(time.time()), "--yes")
    system.wait_for_reasons(dict.fromkeys(cards, ""))
    assert [(s["packages"][0]["used_mb"], s["reading_mb"]) for s in map(system.api.card, cards)] == [(30, 30)] * 2
