"""What is worked out from the fleet: usage by day, expiries, trends, configs' cards, and forecasts."""

import shutil
from datetime import UTC, datetime, timedelta

from agents.rules.cycles import SHANGHAI
from api.routes.packages import daily_use
from stores.migrate import MIGRATIONS, apply_migrations
from stores.trends import DayOfReadings
from tests.api.test_cleanup import clean
from tests.projector.changes import card_change, device_change
from tests.support.api import CHANNELS, CONFIGS
from tests.support.fleet import DAY, HOUR, shanghai
from tests.support.sql import query
from tests.support.stack import run_async
from tests.support.waiting import wait_for

NOW = datetime.now(UTC)
MIDNIGHT = NOW.astimezone(SHANGHAI).replace(hour=0, minute=0, second=0, microsecond=0)


def package(package_id="p1", expires_in=None, **fields):
    expires_at = expires_in and (NOW + expires_in).isoformat()
    return card_change("any")["state"]["packages"][0] | {"package_id": package_id, "expires_at": expires_at} | fields


def reading(card_id, at, total_mb, kind="usage"):
    return card_change(card_id, kind=kind, channel="usage", reading_mb=total_mb, reading_at=at.isoformat())


def project(api, changes, *written):
    """Each card's changes are in one partition, so its last one comes last."""
    marked = [
        change | {"version": version}
        for version, change in enumerate(written, int(datetime.now(UTC).timestamp() * 1e6))
    ]
    changes.write(*marked)
    for change in {(each.get("card_id"), each.get("device_id")): each for each in marked}.values():
        find = api.card if "card_id" in change else api.device
        wait_for(lambda c=change, find=find: find(c.get("card_id") or c["device_id"])["version"] == c["version"])


def test_a_days_usage_is_the_rise_within_its_cycle_after_corrections():
    totals = {"01-24": (100, 130), "01-25": (900, 900), "01-26": (150, 160), "01-27": (200, 200), "01-30": (205, 210)}
    days = [DayOfReadings(shanghai(f"2026-{day}"), *both) for day, both in totals.items()]

    assert [used for used, _ in daily_use(days, 27).values()] == [30, 30, 0, 200, 10]


def test_usage_is_kept_by_shanghai_day_and_cleaned_up(api, changes):
    api.put(f"{CHANNELS}/usage", {"cycle_day": (MIDNIGHT + 5 * DAY).day}).expect(200)
    late = MIDNIGHT - timedelta(seconds=1)
    project(
        api, changes, reading("old", MIDNIGHT - 200 * DAY, 5), reading("u", late - HOUR, 10), reading("u", late, 25)
    )
    # What a new cycle leaves behind: no total, and the time of the last one.
    project(api, changes, reading("u", late, 0), reading("u", MIDNIGHT, 70), reading("u", MIDNIGHT, 40, "corrected"))

    def used():
        days = api.get("/api/cards/u/usage", days=4).expect(200)["days"]
        return {day["day"]: day["used_mb"] for day in days if day["used_mb"] is not None}

    assert used() == {str(late.date()): 15, str(MIDNIGHT.date()): 15}
    assert clean(api, "usage_days", 1)["deleted"] == 1
    assert len(used()) == 2


def test_stops_and_starts_are_counted_when_they_succeed(api, changes):
    def command(kind, action, ago):
        return card_change("t", kind=kind) | {"at": (NOW - ago).isoformat(), "detail": {"action": action}}

    done = [command("command_succeeded", *each) for each in [("stop", HOUR / 6)] * 2 + [("start", 3 * HOUR)]]
    project(api, changes, command("command_succeeded", "stop", 100 * DAY), command("command_sent", "stop", HOUR / 6))
    project(api, changes, *done)
    project(api, changes, done[0])

    def totals(period):
        steps = api.get("/api/admin/polling-stats/commands", period=period).expect(200)["steps"]
        return len(steps), sum(step["stops"] for step in steps), sum(step["starts"] for step in steps)

    assert clean(api, "command_counts", 10)["deleted"] == 1
    assert (totals("hour"), totals("day")) == ((60, 3, 0), (48, 3, 1))


def test_expiring_packages_come_soonest_first_and_say_if_renewed(api, changes):
    renewal = package("next", 40 * DAY, active=False, starts_at=(NOW + 2 * DAY).isoformat())
    project(
        api,
        changes,
        card_change("renewed", packages=[package("gone", -DAY, active=False), package("now", 2 * DAY), renewal]),
        card_change("gap", packages=[package("now", DAY), renewal]),
        card_change("extended", packages=[package("now", DAY)]),
        card_change("extended", packages=[package("now", 30 * DAY)]),
        device_change("gap", packages=[package("pool", 3 * DAY)]),
    )

    found = api.get("/api/expiring-packages").expect(200)
    listed = [(each["subject"], each["id"], each["package"]["package_id"], each["renewed"]) for each in found["items"]]
    assert listed == [("card", "gap", "now", False), ("card", "renewed", "now", True), ("device", "gap", "pool", False)]
    later = api.get("/api/expiring-packages", within_days=31, page=2, page_size=3).expect(200)
    assert (later["total"], later["exact"], [each["id"] for each in later["items"]]) == (4, True, ["extended"])


def test_a_card_counts_for_the_first_enabled_config_that_matches(api, changes):
    project(api, changes, card_change("m1", channel="m"), card_change("m2", channel="m", network_status=0))
    off, stopped, rest = (
        api.post(CONFIGS, {"name": "m", "channel": "m", "priority": 1} | fields).expect(200)["id"]
        for fields in ({"enabled": False}, {"card_condition": "stopped", "intervals": {"carddata": None}}, {})
    )

    counts = {each["id"]: (each["matches"], each["cards"]) for each in api.get(f"{CONFIGS}/matches").data["configs"]}
    assert [counts[each] for each in (off, stopped, rest)] == [(2, 0), (1, 1), (2, 1)]
    plan = api.get("/api/cards/m2/polls").expect(200)
    assert (plan["config_id"], [poll["interval_s"] for poll in plan["polls"]]) == (
        stopped,
        [3600, None, 1800, 3600, None],
    )


def test_a_forecast_counts_the_cards_left_without_data(api, changes):
    spent, tomorrow = package(used_mb=1024), (NOW + DAY).isoformat()
    project(
        api,
        changes,
        device_change("pool", packages=[package()]),
        card_change("member", device_id="pool"),
        card_change("apart", device_id="pool", standalone=True),
        card_change("spare", packages=[package(), package("p2", limit_mb=None)]),
        card_change("exempt", packages=[spent], exempt_until=tomorrow),
    )

    def stops(path, **supposed):
        return api.get(f"/api/{path}/forecast", **supposed).expect(200)["stops"]

    paths = ("cards/member", "cards/apart", "cards/spare", "cards/exempt", "devices/pool")
    assert [stops(path, package_id="p1", limit_mb=12.5) for path in paths] == [0, 1, 0, 0, 1]
    assert [stops("cards/apart", package_id="p1", used_mb=used) for used in (1023, 1024)] == [0, 1]
    assert stops("cards/exempt", end_exemption=True) == 1
    assert api.put("/api/cards/apart/packages/typo", {"limit_mb": 1}).code == 1004


def test_the_migration_fills_in_what_the_read_model_already_knows(env, settings, tmp_path):
    before = shutil.copytree(MIGRATIONS, tmp_path / "before", ignore=lambda _, names: [n for n in names if n >= "0008"])
    run_async(apply_migrations(settings, before))
    packages = '[{"active": true, "expires_at": "2030-01-01T00:00:00Z"}, {"active": false, "expires_at": "2020-01-01"}]'
    query(env, "INSERT INTO states VALUES (1, now(), 'c', 'card', $1)", f'{{"packages": {packages}}}')
    query(
        env, "INSERT INTO cards VALUES ('c', '1', NULL, NULL, NULL, 'a', 'a', 'normal', '', '', 'ok', 1, 1, 'f', 'f')"
    )
    columns = "timeline (at, version, subject_id, subject, kind, cause, detail, state)"
    query(
        env,
        f"""INSERT INTO {columns} VALUES (now(), 1, 'c', 'card', 'command_succeeded', '', $1, '')""",
        '{"action": "stop"}',
    )

    run_async(apply_migrations(settings))

    assert query(env, "SELECT next_expiry FROM cards") == [(datetime(2030, 1, 1, tzinfo=UTC),)]
    assert query(env, "SELECT stops, starts, (SELECT sum(cards)::int FROM card_counts) FROM command_counts") == [
        (1, 0, 1)
    ]
