"""Data cleanup, on rows written straight into the tables with the ages that each test needs."""

import json
import math
from contextlib import asynccontextmanager
from typing import get_args

import pytest

from schemas.api_cleanup import HistoryTable
from stores import cleanup, postgres
from stores.migrate import apply_migrations
from stores.postgres import single_connection
from tests.support.api import api_of, race
from tests.support.fleet import HOUR, ReplayedFleet, package
from tests.support.sql import query
from tests.support.stack import settings_from
from tests.support.waiting import wait_for

CLEANUP = "/api/admin/data-cleanup"
CONFIGS, TRIGGER = f"{CLEANUP}-configs", f"{CLEANUP}/trigger"
OLD = "now() - interval '400 days'"


def config_path(api, table):
    return next(f"{CONFIGS}/{c['id']}" for c in api.get(CONFIGS).expect(200)["items"] if c["table_name"] == table)


def about(api, route, table):
    (item,) = api.get(f"{CLEANUP}/{route}", table_name=table).expect(200)["items"]
    return item


def finished(api, table):
    return wait_for(lambda: (run := about(api, "progress", table))["finished_at"] and run)


def clean(api, table, batch_size):
    """Returns the finished run, which has deleted what the preview said it would."""
    api.put(config_path(api, table), {"batch_size": batch_size}).expect(200)
    preview = about(api, "preview", table)
    api.post(TRIGGER, {"table_name": table}).expect(200)
    run = finished(api, table)
    assert (run["status"], run["deleted"], True) == ("completed", preview["count"], preview["exact"]), run
    return run


def add_old_audit_rows(env, count):
    columns = "audit_log (at, actor, route, summary)"
    query(env, f"INSERT INTO {columns} SELECT {OLD}, 'old', '', '{{}}' FROM generate_series(1, $1)", count)


def add_old_items(env, count):
    columns = "priority_items (finished_at, item, card_id, task_type, source, status)"
    values = f"{OLD}, gen_random_uuid(), 'old', 'realname', 'manual', 'completed'"
    query(env, f"INSERT INTO {columns} SELECT {values} FROM generate_series(1, $1)", count)


def whose_is(change):
    return change.get("card_id") or change["device_id"]


def add_old_changes(env, changes):
    """As the projector would have, long ago, and in place of any others."""
    query(env, "TRUNCATE timeline, states")
    rows = [each | {"subject": "card" if "card_id" in each else "device", "whose": whose_is(each)} for each in changes]
    query(
        env,
        f"""WITH changes AS (
            INSERT INTO timeline (recorded_at, at, version, subject_id, subject, kind, cause, state)
            SELECT {OLD}, {OLD}, version, whose, subject, kind, cause, state FROM json_to_recordset($1)
            AS (version bigint, whose text, subject text, kind text, cause text, state json) RETURNING *
        )
        INSERT INTO states (version, updated_at, subject_id, subject, state)
        SELECT DISTINCT ON (subject, subject_id) version, at, subject_id, subject, state FROM changes
        WHERE subject_id NOT IN (SELECT subject_id FROM changes WHERE kind = 'removed')
        ORDER BY subject, subject_id, id DESC""",
        json.dumps(rows, default=str),
    )


@asynccontextmanager
async def stalled(env, table):
    """A run of this table can start, and cannot delete."""
    async with single_connection(settings_from(env)) as connection, connection.transaction():
        await connection.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        await connection.execute(f"LOCK {table} IN SHARE MODE")
        yield


def test_configs(api):
    installed = api.get(CONFIGS).expect(200)["items"]
    assert {config["table_name"] for config in installed} == set(get_args(HistoryTable))
    assert all(config["next_run_at"].endswith("T19:00:00Z") for config in installed)
    path, new = config_path(api, "cleanup_logs"), {"table_name": "cleanup_logs", "retention_days": 30}

    assert api.post(CONFIGS, new).code == api.put(path, {"table_name": "timeline"}).code == 1007
    assert api.post(CONFIGS, new | {"table_name": "cards"}).code == api.put(path, {"retention_days": 0}).code == 1001
    assert api.as_role("operator").put(path, {"retention_days": 1}).status == 403
    assert api.put(path, api.get(path).data | {"enabled": False}).expect(200)["retention_days"] == 90
    assert "disabled" in api.post(TRIGGER, {"table_name": "cleanup_logs"}).msg
    started = api.post(TRIGGER, {}).expect(200)["items"]
    assert {run["table_name"] for run in started} == set(get_args(HistoryTable)) - {"cleanup_logs"}
    assert {finished(api, run["table_name"])["status"] for run in started} == {"completed"}
    api.delete(path).expect(200)
    assert api.get(path).code == api.post(TRIGGER, {"table_name": "cleanup_logs"}).code == 1004
    assert api.post(CONFIGS, new).expect(200)["enabled"]


@pytest.mark.parametrize(
    ("table", "ended", "columns", "values"),
    [
        ("priority_items", "finished_at", "item, card_id, task_type, source, status",
         "n, n, 'realname', 'manual', CASE n WHEN 1 THEN 'running' ELSE 'completed' END"),
        ("manual_tasks", "finished_at", "task_type, trigger, fingerprint, actor, status",
         "'realname', 'batch', n, 'li', CASE n WHEN 1 THEN 'processing' ELSE 'cancelled' END"),
        ("alert_history", "resolved_at", "rule_id, fired_at, value, rule", f"-n, {OLD}, 1, '{{}}'"),
    ],
)  # fmt: skip
def test_what_is_active_or_recent_stays(api, shared_env, table, ended, columns, values):
    ages = f"CASE WHEN n = 2 THEN now() - interval '80 days' WHEN n > 2 THEN {OLD} END"
    added = f"INSERT INTO {table} ({ended}, {columns}) SELECT {ages}, {values} FROM generate_series(1, 9) n"
    ids = query(shared_env, f"{added} RETURNING id")

    run = clean(api, table, batch_size=3)

    assert (run["deleted"], run["batches"], run["actor"]) == (7, 3, "admin")
    assert query(shared_env, f"SELECT id FROM {table} WHERE id = ANY($1) ORDER BY id", [n for (n,) in ids]) == ids[:2]


def test_a_tasks_cards_go_with_it_in_batches(api, shared_env):
    tasks = query(
        shared_env,
        f"""INSERT INTO manual_tasks (finished_at, task_type, trigger, fingerprint, actor, status)
        SELECT at, 'realname', 'batch', '', 'li', 'completed' FROM (VALUES ({OLD}), (now())) AS t (at) RETURNING id""",
    )
    for (task,) in tasks:
        query(shared_env, "INSERT INTO manual_task_cards SELECT $1, true, generate_series(1, 25)", task)

    assert clean(api, "manual_tasks", batch_size=10)["batches"] == 3
    assert query(shared_env, "SELECT task_id, count(*) FROM manual_task_cards GROUP BY 1") == [(*tasks[1], 25)]


def test_old_dead_letters_and_runs_go(api, shared_env):
    letters = "dead_letters (recorded_at, refused_at, origin_partition, cause)"
    query(shared_env, f"INSERT INTO {letters} VALUES ({OLD}, {OLD}, 0, 'old'), (now(), now(), 0, 'new')")
    run = clean(api, "dead_letters", batch_size=10)
    assert query(shared_env, "SELECT cause FROM dead_letters") == [("new",)]
    assert api.get(f"{CLEANUP}-logs", table_name="dead_letters", status="completed").data["items"][0] == run

    query(shared_env, f"UPDATE cleanup_logs SET finished_at = {OLD} WHERE id = $1", run["id"])

    assert clean(api, "cleanup_logs", batch_size=10)["deleted"] == 1


def test_the_record_of_why_a_card_is_stopped_stays(api, shared_env):
    fleet = ReplayedFleet()
    fleet.device(packages=[package()])
    for card_id in ("unverified", "exhausted", "by hand", "by carrier", "restarted", "wavering", "removed"):
        fleet.register(card_id, packages=[package()])
    fleet.register("pooled", device_id="d1")
    for reading in (0, 100, 200):
        fleet.wait(HOUR)
        for card_id in fleet.states():
            fleet.usage(reading, card_id=card_id)
    fleet.wait(HOUR)
    uneventful = len(fleet.changes)
    fleet.realname(False, False, False, card_id="unverified")
    fleet.usage(5000, card_id="exhausted")
    fleet.usage(5000, card_id="pooled")
    fleet.manual("stop", card_id="by hand", actor="li")
    fleet.status("stopped", card_id="by carrier")
    fleet.realname(False, False, False, True, card_id="restarted")
    fleet.realname(False, False, False, card_id="removed")
    fleet.remove("removed")
    fleet.realname(False, card_id="wavering")
    add_old_changes(shared_env, fleet.changes)

    run = clean(api, "timeline", batch_size=4)

    def of(whose, changes):
        return [(change["version"], change["kind"]) for change in changes if whose_is(change) == whose]

    for whose in (
        "unverified",
        "exhausted",
        "by hand",
        "by carrier",
        "wavering",
        "pooled",
        "d1",
        "restarted",
        "removed",
    ):
        record = of(whose, fleet.changes[:uneventful])[-1:] + of(whose, fleet.changes[uneventful:])
        if whose == "pooled":
            # Its last reading is the untroubled change, since only the device can tell that the pool is empty.
            del record[0]
        left = query(shared_env, "SELECT version, kind FROM timeline WHERE subject_id = $1 ORDER BY id", whose)
        assert left == ([] if whose in ("restarted", "removed") else record), whose
    # Each row was met once.
    assert (run["deleted"] + run["kept"], run["batches"]) == (len(fleet.changes), math.ceil(len(fleet.changes) / 4))
    assert clean(api, "timeline", batch_size=4)["deleted"] == 0


def test_usage_changes_go_early_but_for_the_readings_that_matter(api, shared_env):
    fleet = ReplayedFleet()
    fleet.device("pool", packages=[package()])
    fleet.register("member", device_id="pool")
    for card_id in ("steady", "run out", "topped up"):
        fleet.register(card_id, packages=[package()])
    for reading in (0, 100, 200, 5000, 5100, 5200):
        fleet.wait(HOUR)
        fleet.usage(reading / 100, card_id="steady")
        for card_id in ("member", "run out", "topped up"):
            fleet.usage(reading, card_id=card_id)
    fleet.send("package", card_id="topped up", **package("more", 10_000))
    for reading in (5300, 5400):
        fleet.wait(HOUR)
        fleet.usage(reading, card_id="topped up")
    add_old_changes(shared_env, fleet.changes)
    query(shared_env, "UPDATE timeline SET recorded_at = now() - interval '4 days'")
    query(
        shared_env,
        "UPDATE timeline SET recorded_at = now() - interval '2 days' WHERE state LIKE '%\"reading_mb\": 51.0%'",
    )
    decisions = "SELECT id FROM timeline WHERE kind <> 'usage' ORDER BY id"
    before = query(shared_env, decisions)

    clean(api, "usage_changes", batch_size=3)

    def left(whose):
        states = query(
            shared_env, "SELECT state FROM timeline WHERE kind = 'usage' AND subject_id = $1 ORDER BY id", whose
        )
        return [json.loads(state) for (state,) in states]

    readings = {whose: [state["reading_mb"] for state in left(whose)] for whose in ("steady", "run out", "topped up")}
    assert readings == {"steady": [51, 52], "run out": [200, 5000, 5200], "topped up": [200, 5000, 5400]}
    assert [state["allowance"] for state in left("pool")] == ["ok", "traffic_exhausted", "traffic_exhausted"]
    assert query(shared_env, decisions) == before
    assert clean(api, "usage_changes", batch_size=3)["deleted"] == clean(api, "timeline", batch_size=50)["deleted"] == 0


def test_a_large_preview_is_an_estimate(api, shared_env):
    add_old_audit_rows(shared_env, 30_000)
    query(shared_env, "ANALYZE audit_log")

    preview = about(api, "preview", "audit_log")

    assert (preview["exact"], preview["count"]) == (False, pytest.approx(30_000, rel=0.1))
    api.post(TRIGGER, {"table_name": "audit_log"}).expect(200)
    assert finished(api, "audit_log")["deleted"] == 30_000
    assert api.audit(actor="old") == []
    assert api.audit(route=TRIGGER)


async def test_异步任务可观察(api, other_api, shared_env):  # noqa: N802
    add_old_items(shared_env, 30)
    async with stalled(shared_env, "priority_items"):
        replies = race([api, other_api] * 2, TRIGGER, {"table_name": "priority_items"})
        running = about(other_api, "progress", "priority_items")

        assert sorted(reply.status for reply in replies) == [200, 409, 409, 409]
        assert {reply.data["id"] for reply in replies if reply.status == 409} == {running["id"]}
        assert (running["status"], running["expected"], running["deleted"]) == ("running", 30, 0)
        assert api.post(TRIGGER, {}).status == 409
        api.post(TRIGGER, {"table_name": "alert_history"}).expect(200)

    assert finished(api, "priority_items")["deleted"] == 30


def test_a_longer_retention_cancels_the_run(api, shared_env):
    path = config_path(api, "priority_items")
    add_old_items(shared_env, 20_000)
    api.put(path, {"batch_size": 1}).expect(200)
    api.post(TRIGGER, {"table_name": "priority_items"}).expect(200)

    api.put(path, {"retention_days": 1000}).expect(200)

    run = about(api, "progress", "priority_items")
    assert run["status"] == "cancelled"
    assert clean(api, "priority_items", batch_size=5000)["deleted"] == 0
    assert query(shared_env, "SELECT count(*) FROM priority_items WHERE card_id = 'old'") == [
        (20_000 - run["deleted"],)
    ]


def test_a_run_that_cannot_go_on_fails_with_its_cause(api, shared_env):
    add_old_audit_rows(shared_env, 1)
    query(shared_env, "CREATE TABLE pins (id bigint REFERENCES audit_log)")
    query(shared_env, "INSERT INTO pins SELECT id FROM audit_log")

    api.post(TRIGGER, {"table_name": "audit_log"}).expect(200)

    run = finished(api, "audit_log")
    query(shared_env, "DROP TABLE pins")
    assert (run["status"], "foreign key" in run["error"]) == ("failed", True)


async def test_a_batch_that_takes_too_long_holds_up_no_other_table(env, settings, monkeypatch):
    await apply_migrations(settings)
    add_old_audit_rows(env, 1)
    add_old_items(env, 1)
    monkeypatch.setattr(postgres, "_QUERY_TIMEOUT_S", 1)
    async with postgres.open_database(settings) as database, single_connection(settings) as other:
        for table in ("audit_log", "priority_items"):
            await cleanup.start(database, table, "tester")
        await other.execute("BEGIN; SELECT FROM audit_log FOR UPDATE")
        while await cleanup.step(database):
            pass
        runs = {run["table_name"]: run for run in await cleanup.latest_runs(database)}

    assert (runs["audit_log"]["status"], "batch_size" in runs["audit_log"]["error"]) == ("failed", True)
    assert (runs["priority_items"]["status"], runs["priority_items"]["deleted"]) == ("completed", 1)


def test_a_daily_run_starts_once_and_survives_a_kill(spawn, env):
    process = spawn("api", api_port=0)
    api = api_of(process, env)
    add_old_items(env, 600)
    api.put(config_path(api, "priority_items"), {"batch_size": 1}).expect(200)
    api.delete(config_path(api, "timeline")).expect(200)
    query(env, "UPDATE cleanup_configs SET next_run_at = now() WHERE table_name = 'priority_items'")
    wait_for(lambda: query(env, "SELECT 1 FROM cleanup_logs WHERE deleted > 0"))
    process.kill()
    assert query(env, "SELECT status FROM cleanup_logs") == [("running",)]

    api = api_of(spawn("api", api_port=0), env)

    run = finished(api, "priority_items")
    assert (run["status"], run["deleted"], run["batches"], run["actor"]) == ("completed", 600, 600, None)
    assert api.get(f"{CLEANUP}-logs").data["total"] == 1
    assert "timeline" not in api.get(CONFIGS).text
