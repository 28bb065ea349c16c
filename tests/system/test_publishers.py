"""Publishers and data teams: dead letters, the served schemas and the example consumer, with no gateway set."""

import base64
import json
import sqlite3
import sys
import time
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path

import pytest

from tests.support.api import Api, api_of, race
from tests.support.kafka import Kafka, card, event, iccid, moment
from tests.support.processes import Roles, simwarden
from tests.support.schemas import validator
from tests.support.stack import fresh_installation, settings_from, variables
from tests.support.waiting import wait_for

LETTERS = "/api/admin/dead-letters"
REDRIVE = f"{LETTERS}/redrive"
EXAMPLE = Path(__file__).parents[2] / "examples" / "stopped_cards.py"


@pytest.fixture(scope="module")
def env(stack):
    with fresh_installation(stack) as values:
        yield values


@pytest.fixture(scope="module")
def kafka(env):
    with closing(Kafka(settings_from(env))) as topics:
        yield topics


@pytest.fixture(scope="module")
def api(env, tmp_path_factory):
    log = tmp_path_factory.mktemp("logs") / "roles.log"
    with closing(Roles(["cards", "projector", "api"], env | variables(api_port=0), log)) as process:
        yield api_of(process, env)
        assert "Traceback" not in process.log()


@pytest.fixture
def command(api):
    return partial(simwarden, variables(api_url=api.url, token=api.token), "dead-letters")


def letters(api, count, **query):
    """The first page, once there are that many."""
    wait_for(lambda: api.get(LETTERS, **query).expect(200)["total"] == count)
    return api.get(LETTERS, **query).data["items"]


def redrive(api, **body):
    return api.post(REDRIVE, body).expect(200)


def write_letter(kafka, card_id, value, **headers):
    """One that only a bug, or another version, would make a card agent write."""
    headers = {"cause": "internal error", "timestamp": str(int(time.time() * 1000))} | headers
    kafka.publish(value, topic=kafka.topics.dead_letters, key=card_id, headers=headers)


def test_letters_are_listed_newest_first_and_filtered(api, kafka):
    bad = [event("realname", "listed", verified="no"), event("sms", "listed"), event("carddata", "listed")]
    kafka.publish(*bad, event("device_removed", device_id="listed"))

    listed = letters(api, 3, card_id="listed")

    assert [json.loads(letter["value"]) for letter in listed] == bad[::-1]
    assert (listed[2]["key"], listed[2]["cause"]) == ("listed", "verified: Input should be a valid boolean")
    assert letters(api, 3, card_id="listed", page=2, page_size=2) == listed[2:]
    assert letters(api, 1, cause="event type 'sms'") == [listed[1]]
    assert "not registered" in letters(api, 1, device_id="listed")[0]["cause"]
    for pattern in ("%", "even_ type", "\\"):
        assert letters(api, 0, card_id="listed", cause=pattern) == []
    assert letters(api, 1, card_id="listed", cause="used_mb") == [listed[0]]


def test_any_bytes_are_shown_safely(api, kafka, command):
    value = "卡".encode() + "卡".encode("gbk") + b"\0\x1b[2J[bold]\n"
    kafka.publish(value, key=b"\xff\0")
    letter = wait_for(lambda: [each for each in api.get(LETTERS).data["items"] if each["key"] == "\\xff\0"])[0]

    assert (letter["value"], letter["card_id"]) == ("卡\\xbf\\xa8\0\x1b[2J[bold]\n", None)
    whole = api.get(f"{LETTERS}/{letter['id']}").expect(200)
    assert [base64.b64decode(whole[name]) for name in ("key_base64", "value_base64")] == [b"\xff\0", value]
    assert "    value: 卡\\xbf\\xa8\\x00\\x1b[2J[bold]\\n\n" in command("list").stdout
    assert json.loads(command("list", "--json", "--page-size", 1).stdout) == letter


def test_a_redriven_event_counts_once_and_keeps_its_time(api, kafka, command):
    then = int(time.time()) - 3600
    kafka.publish(event("carddata", "late", used_mb=10, at=moment(then)))
    kafka.publish(event("card_status", "late", status="停机"), timestamp=(then + 1) * 1000)
    kafka.publish(event("realname", "late", verified=True, at=None), timestamp=(then + 2) * 1000)
    letters(api, 3, card_id="late")
    kafka.publish(card("late", at=moment(then - 1), real_name_status=None))

    assert command("redrive", "--card", "late", "--dry-run").stdout == "Would redrive 3, and skip 0.\n"
    done = command("redrive", "--card", "late")

    assert (done.returncode, done.stdout) == (0, "Redrove 3, and skipped 0.\n")
    wait_for(lambda: api.card("late")["real_name_status"] == 1)
    times = {entry["kind"]: datetime.fromisoformat(entry["at"]).timestamp() for entry in api.timeline("late")}
    assert (times["status"], times["real_name"], api.card("late")["reading_mb"]) == (then + 1, then + 2, 10)
    marked = letters(api, 3, card_id="late", redriven="true")
    assert {letter["redriven_by"] for letter in marked} == {"admin"}
    assert command("list", "--card", "late", "--waiting").stdout == ""
    assert redrive(api, card_id="late") == {"redriven": 0, "skipped": 0, "skips": [], "next": None}
    again = command("redrive", marked[0]["id"])
    assert (again.returncode, again.stderr) == (1, f"letter {marked[0]['id']}: it has been redriven already\n")


def test_what_cannot_be_redriven_is_skipped_with_the_cause(api, kafka):
    kafka.publish(
        event("realname", "skip", verified=True, padding="x" * 70_000),
        event("realname", "skip"),
        event("realname", "skip", verified=True, at=moment(time.time() + 3600)),
        None,
        key="skip",
    )
    letters(api, 4, card_id="skip")
    write_letter(kafka, "skip", json.dumps(event("realname", "skip", verified=True)), timestamp=str(time.time_ns()))
    write_letter(kafka, "skip", json.dumps(event("internal.check", "skip", task_type="protect")))
    write_letter(
        kafka, "skip", json.dumps(event("realname", "skip", verified=True)), timestamp="-1", cause="\0卡".encode() * 999
    )
    listed = letters(api, 7, card_id="skip")

    done = redrive(api, ids=[letter["id"] for letter in listed])

    causes = ["was cut: 65536 of its 70", "verified: Field required", "ahead of the clock", "has no value"]
    causes += ["ahead of the clock", "an internal event", "neither the event nor its record had a time"]
    assert (done["redriven"], done["skipped"]) == (0, 7)
    for cause, skip in zip(causes, done["skips"], strict=True):
        assert cause in skip["cause"]
    assert len(listed[-1]["value"]) == 2048
    assert len(api.get(f"{LETTERS}/{listed[-1]['id']}").data["value"]) == 65536
    letters(api, 7, card_id="skip", redriven="false")


def test_a_redrive_must_say_what_it_means(api, kafka, command):
    kafka.publish(event("realname", "vague", verified=True))
    (letter,) = letters(api, 1, card_id="vague")

    for body in ({}, {"all": False}, {"ids": []}, {"cause": ""}, {"all": True, "card": "x"}):
        api.post(REDRIVE, body).expect(422)
    api.post(REDRIVE, {"ids": [letter["id"], 10**15]}).expect(404)
    api.get(f"{LETTERS}/{10**15}").expect(404)
    assert command("redrive").returncode == 2
    assert command("redrive", "--all", "--card", "").returncode == 1
    letters(api, 1, card_id="vague", redriven="false")


def test_a_viewer_lists_and_only_an_operator_redrives(api):
    def as_role(role):
        return Api(api.url, api.post("/api/admin/tokens", {"name": role, "role": role}).data["token"])

    viewer, publisher, operator = map(as_role, ("viewer", "publisher", "operator"))

    assert [each.get(LETTERS).status for each in (viewer, publisher)] == [200, 403]
    assert [each.post(REDRIVE, {"card_id": "-"}).status for each in (viewer, publisher, operator)] == [403, 403, 200]


def test_redrives_at_once_send_each_letter_once(api, kafka):
    kafka.publish(*(event("realname", "raced", verified=True) for _ in range(1200)))
    newest = letters(api, 1200, card_id="raced")[0]

    replies = race([api] * 3, REDRIVE, {"card_id": "raced", "through_id": newest["id"]})

    assert sum(reply.expect(200)["redriven"] for reply in replies) == 1200
    kafka.wait_until_processed()
    letters(api, 2400, card_id="raced")


def test_a_long_redrive_leaves_alone_the_letters_that_it_causes(api, kafka, command):
    count = 10_500
    kafka.publish(*(event("realname", f"many-{number % 50}", verified=True) for number in range(count)))
    letters(api, count, cause="many-")

    first = redrive(api, cause="many-")
    letters(api, count + first["redriven"], cause="many-")
    last = redrive(api, **first["next"])

    assert (first["redriven"], last["redriven"], last["next"]) == (10_000, 500, None)
    letters(api, count, cause="many-", redriven="false")
    assert command("redrive", "--cause", "many-", "--dry-run").stdout == "Would redrive 10,500, and skip 0.\n"


def answer(kafka, card_id, ok):
    """Act as the gateway, for the card's first command."""
    sent = wait_for(lambda: [each for each in kafka.commands() if each["card_id"] == card_id])[0]
    kafka.publish(event("command_result", card_id, sequence=sent["sequence"], attempt=sent["attempt"], ok=ok))


def test_real_records_fit_the_served_schemas(api, kafka):
    packages = [{"package_id": "pool", "limit_mb": 5, "reset": "monthly", "expires_at": "9999-12-31T00:00:00Z"}]
    kafka.publish(
        event("device", device_id="hub", packages=packages), card("fit", risk=True, device_id="hub", labels={"a": "b"})
    )
    answer(kafka, "fit", ok=False)
    wait_for(lambda: api.device("hub"))
    api.act("stop", "hub", of="devices")
    wait_for(lambda: kafka.state("fit")["protect"])
    public = Api(api.url, "none")

    def check(name, records):
        assert records
        schema = validator(public.get(f"/schemas/{name}.json").json)
        for record in records:
            schema.validate(record)

    check("command", kafka.commands())
    check("change", kafka.changes())
    check("card-state", [api.card("fit")])
    check("device-state", [api.device("hub")])
    check("event", [card("fit")])
    assert public.get("/asyncapi.json").json["channels"]["commands"]["address"] == kafka.topics.commands


def test_the_example_follows_stops_across_a_crash(api, kafka, env, start_process, tmp_path):
    def start():
        arguments = [env["SIMWARDEN_KAFKA_BOOTSTRAP"], tmp_path / "stopped.db", "--topic", kafka.topics.changes]
        return start_process([sys.executable, EXAMPLE, *arguments], {}, "example")

    def stopped():
        with closing(sqlite3.connect(tmp_path / "stopped.db")) as database:
            assert database.execute("SELECT 1 FROM sqlite_master WHERE name = 'stopped'").fetchall()
            return database.execute("SELECT * FROM stopped WHERE card_id LIKE 'ex-%' ORDER BY 1").fetchall()

    example = start()
    kafka.publish(card("ex-1", risk=True), card("ex-2", network_status=0, stop_reason="manual"), card("ex-3"))
    answer(kafka, "ex-1", ok=True)
    wait_for(lambda: stopped() == [("ex-1", iccid("ex-1"), "risk"), ("ex-2", iccid("ex-2"), "manual")])

    example.kill()
    kafka.publish(event("card_removed", "ex-2"), event("card_status", "ex-3", status="stopped"))
    start()

    wait_for(lambda: stopped() == [("ex-1", iccid("ex-1"), "risk"), ("ex-3", iccid("ex-3"), "carrier_stopped")])
