"""The retention of usage changes: what an upgrade gives a database, and how cleanup finds the rows."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from stores import cleanup
from stores.migrate import MIGRATIONS, apply_migrations
from stores.postgres import open_database, single_connection, sql
from tests.projector.changes import card_change

# A hundred cards have ten days of changes, and every tenth round is a decision.
_CHANGES = """
INSERT INTO timeline (recorded_at, at, version, subject_id, subject, kind, cause, state)
SELECT now() - (99.5 - round) * interval '2.4 hours', now(), round, card, 'card',
       CASE round % 10 WHEN 0 THEN 'status' ELSE 'usage' END, round, $1
FROM generate_series(0, 99) AS round, generate_series(1, 100) AS card ORDER BY round
"""


async def upgrade_with_data(settings, tmp_path, statement="SELECT"):
    earlier = tmp_path / "migrations"
    earlier.mkdir()
    for path in MIGRATIONS.glob("000[1-8]_*"):
        shutil.copy(path, earlier)
    await apply_migrations(settings, earlier)
    async with single_connection(settings) as connection:
        await connection.execute(_CHANGES, json.dumps(card_change("4")["state"]))
        await connection.execute(f"{statement}; ANALYZE timeline")
    assert "0009_usage_changes" in await apply_migrations(settings)


async def test_after_an_upgrade_old_usage_goes_by_its_index_and_decisions_stay(settings, tmp_path):
    await upgrade_with_data(settings, tmp_path)
    cutoff = datetime.now(UTC) - timedelta(days=3)
    place = {"reached": cutoff - timedelta(hours=6), "reached_id": 0}
    batch_queries = [
        (sql.old_rows, place | {"table_name": "usage_changes", "cutoff": cutoff + timedelta(days=3), "limit": 50}),
        (sql.delete_usage_changes, place | {"last_at": cutoff, "last_id": 0}),
    ]

    async with open_database(settings) as database, database.connection() as connection:
        for query, values in batch_queries:
            ordered = sql.driver_adapter.maybe_order_params(query.__name__, values)
            plan = "\n".join(line for (line,) in await connection.fetch(f"EXPLAIN {query.sql}", *ordered))
            assert "using timeline_usage" in plan
            assert "Seq Scan" not in plan
            assert "Sort" not in plan.partition("Limit")[2]
        await cleanup.start(database, None, "li")
        while await cleanup.step(database):
            pass

        left = await connection.fetch("SELECT kind, count(*), min(version) FROM timeline GROUP BY 1 ORDER BY 1")
        assert list(map(tuple, left)) == [("status", 1000, 0), ("usage", 2700, 71)]


@pytest.mark.parametrize("turn_off", ["UPDATE cleanup_configs SET enabled = false", "DELETE FROM cleanup_configs"])
async def test_an_upgrade_deletes_nothing_from_a_timeline_that_is_never_cleaned(settings, tmp_path, turn_off):
    await upgrade_with_data(settings, tmp_path, f"{turn_off} WHERE table_name = 'timeline'")

    async with open_database(settings) as database:
        assert [config.enabled for config in await cleanup.configs(database, "usage_changes")] == [False]
