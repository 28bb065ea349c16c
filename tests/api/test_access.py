"""Tokens, roles and the audit log."""

import json
from contextlib import contextmanager

import pytest

from api import keyring
from api.app import OPERATIONS
from api.auth import Caller
from api.operations import Call
from api.replies import ApiError
from api.services import open_services
from schemas.api_controls import ChannelChange
from stores.postgres import open_database
from tests.support.api import AUDIT, CHANNELS, CONFIGS, TASKS, TOKENS, Api
from tests.support.processes import simwarden
from tests.support.sql import query
from tests.support.stack import settings_from
from tests.support.waiting import wait_for

CARD = {"type": "card", "card_id": "4", "iccid": "89860012345678900004", "carrier": "cmcc"}
STOP = {"type": "manual", "card_id": "4", "action": "stop"}


@pytest.mark.parametrize(
    ("role", "statuses"),
    [
        ("viewer", [200, 403, 403, 403, 403]),
        ("publisher", [403, 202, 403, 403, 403]),
        ("operator", [200, 202, 202, 200, 403]),
        ("admin", [200, 202, 202, 200, 200]),
    ],
)
def test_what_each_role_may_do(api, role, statuses):
    holder = api.as_role(role)

    replies = [
        holder.get("/api/cards"),
        holder.post("/api/events", CARD),
        holder.post("/api/events", [CARD, STOP]),
        holder.put(f"{CHANNELS}/cmcc", {}),
        holder.get(TOKENS),
    ]

    assert [reply.status for reply in replies] == statuses
    assert all(reply.code == 1009 and f"role is {role}" in reply.msg for reply in replies if reply.status == 403)


@pytest.mark.parametrize("spelling", ['"type":"manual"', r'"type":"m\u0061nual"', '"type":"card","type":"manual"'])
def test_a_manual_event_carries_its_senders_name_however_it_is_spelt(api, event_log, spelling):
    body = f'[{json.dumps(CARD)}, {{{spelling},"card_id":4,"action":"stop","actor":"the boss"}}]'.encode()
    operator = api.as_role("operator")
    name = operator.get("/api/me").expect(200)["name"]
    before = event_log.ends()

    api.as_role("publisher").post("/api/events", body).expect(403)
    ids = operator.post("/api/events", body).expect(202)["event_ids"]

    assert [event for _, event in event_log.since(before)][1:] == [STOP | {"event_id": ids[1], "actor": name}]
    (entry,) = api.audit(actor=name)
    assert (entry["route"], entry["target"], entry["summary"]["event_id"]) == ("POST /api/events", "4", ids[1])


def test_plain_events_are_not_audited_and_a_bad_list_publishes_no_manual_one(api, event_log):
    operator = api.as_role("operator", "plain")
    operator.publish(CARD | {"labels": ["manual"]})
    before = event_log.ends()

    operator.post("/api/events", [CARD, STOP, {"type": "nonsense"}]).expect(422)

    assert (api.audit(actor="plain"), event_log.since(before)) == ([], [])


def test_a_token_works_at_once_and_is_revoked_in_every_process(api, other_api, shared_env):
    here = api.as_role("viewer", "张三")
    there = Api(other_api.url, here.token)
    assert there.get("/api/me").expect(200) == {"name": "张三", "role": "viewer"}
    assert api.post(TOKENS, {"name": "张三", "role": "admin"}).code == 1007

    assert api.delete(f"{TOKENS}/%E5%BC%A0%E4%B8%89").expect(200)["revoked_by"] == "admin"

    assert here.get("/api/me").status == 401
    wait_for(lambda: there.get("/api/me").status == 401)
    assert api.as_role("viewer", "张三").get("/api/me").status == 200
    stored = query(shared_env, "SELECT t::text FROM tokens t UNION ALL SELECT a::text FROM audit_log a")
    assert here.token not in str(stored) + api.get(TOKENS).text


@pytest.mark.parametrize("name", ["admin", "Admin", "cli:root", "a b", "", "..", "a\u200b"])
def test_names_that_could_pass_for_another_actor(api, name):
    assert api.post(TOKENS, {"name": name, "role": "viewer"}).msg.startswith("name: ")


async def test_known_tokens_are_not_trusted_for_ever(api, shared_env, monkeypatch):
    secret = api.as_role("publisher").token.encode()
    async with open_database(settings_from(shared_env)) as database:
        ring = keyring.Keyring(database)
        await ring.refresh()
    assert ring.find(secret)["role"] == "publisher"

    monkeypatch.setattr(keyring, "TRUSTED_S", 0)

    assert ring.find(secret) is None


def test_the_token_commands(api, shared_env):
    def token(*arguments):
        return simwarden(shared_env, "token", *arguments)

    secret = token("create", "billing", "--role", "publisher").stdout.strip()
    billing = Api(api.url, secret)
    assert billing.publish(CARD)
    listing = token("list").stdout
    assert "billing" in listing
    assert secret not in listing

    assert token("revoke", "billing").returncode == 0
    wait_for(lambda: billing.post("/api/events", CARD).status == 401)
    again = token("revoke", "billing")
    assert (again.returncode, again.stderr) == (1, "simwarden: There is no active token named 'billing'.\n")
    assert [(entry["route"], entry["outcome"], entry["actor"][:4]) for entry in api.audit(target="billing")] == [
        ("simwarden token revoke", "refused", "cli:"),
        ("simwarden token revoke", "succeeded", "cli:"),
        ("simwarden token create", "succeeded", "cli:"),
    ]


def test_a_change_is_audited_with_its_target_and_outcome(api, shared_env):
    operator = api.as_role("operator", "li")
    config = operator.request("POST", CONFIGS, {"name": "night"}, {"X-Request-ID": "trace-7"}).expect(200)
    operator.get(CONFIGS)
    operator.delete(f"{CONFIGS}/999").expect(404)
    task = operator.trigger("batch", card_ids=list(range(100)))
    # Other tests watch the events topic.
    wait_for(lambda: query(shared_env, "SELECT 1 FROM manual_tasks WHERE sent = total"))

    batch, refused, created = api.audit(actor="li")

    assert created | {"id": 0, "at": ""} == {
        "id": 0, "at": "", "actor": "li", "route": f"POST {CONFIGS}", "target": str(config["id"]),
        "summary": {"name": "night"}, "outcome": "succeeded", "error": None, "request_id": "trace-7",
    }  # fmt: skip
    assert (refused["target"], refused["outcome"], refused["error"]) == ("999", "refused", "There is no config 999.")
    assert (batch["target"], batch["summary"]["card_ids"][9:]) == (str(task["id"]), ["9", "… 100 in all"])
    assert api.audit(request_id="trace-7") == api.audit(actor="li", until=refused["at"]) == [created]
    assert api.audit(actor="li", route=TASKS) == api.audit(actor="li", since=batch["at"]) == [batch]
    assert api.audit(actor="li", outcome="refused") == api.audit(actor="li", page=2, page_size=1) == [refused]
    assert operator.get(AUDIT).status == 403


def test_a_receivers_secrets_are_not_audited(api):
    receiver = {"name": "ops", "kind": "dingtalk", "url": "http://127.0.0.1/?key=k3y", "secret": "s3cret"}
    api.post("/api/admin/polling-alert-receivers", receiver | {"enabled": False}).expect(200)

    (entry,) = api.audit(route="receivers")

    assert entry["summary"]["name"] == "ops"
    assert "k3y" not in str(entry)
    assert "s3cret" not in str(entry)


@contextmanager
def refusing(env, statement):
    """PostgreSQL fails each such statement on the audit log, as it would with a full disk."""
    query(
        env,
        """CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN RAISE disk_full; END $$""",
    )
    query(env, f"CREATE TRIGGER refuse BEFORE {statement} ON audit_log EXECUTE FUNCTION refuse()")
    try:
        yield
    finally:
        query(env, "DROP FUNCTION refuse CASCADE")


def test_no_change_is_made_without_its_audit_row(api, shared_env, event_log):
    before = event_log.ends()
    with refusing(shared_env, "INSERT"):
        replies = [api.put(f"{CHANNELS}/unrecorded", {"batch_size": 9}), api.post("/api/events", [CARD, STOP])]

    assert [reply.code for reply in replies] == [2002, 2002]
    assert api.get(f"{CHANNELS}/unrecorded").data["batch_size"] == 1
    assert event_log.since(before) == []


def test_a_change_whose_outcome_cannot_be_recorded_still_has_its_row(api, shared_env):
    with refusing(shared_env, "UPDATE"):
        api.put(f"{CHANNELS}/half-recorded", {"batch_size": 9}).expect(200)

    assert [entry["outcome"] for entry in api.audit(target="half-recorded")] == ["unknown"]


async def test_roles_and_the_audit_log_need_no_http(api, shared_env):
    (change,) = (each for each in OPERATIONS if each.method == "PUT" and each.path.startswith(CHANNELS))
    async with open_services(settings_from(shared_env)) as services:
        with pytest.raises(ApiError, match="needs the role operator"):
            await change.invoke(Call(services, Caller("wang", "viewer")), "direct", body=ChannelChange())
        await change.invoke(Call(services, Caller("zhao", "operator")), "direct", body=ChannelChange())

    assert [(entry["actor"], entry["outcome"]) for entry in api.audit(target="direct")] == [("zhao", "succeeded")]
