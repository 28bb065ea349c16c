import asyncio
import json

import pytest

from schemas.api import CardQuery, DeviceQuery, Paging
from schemas.states import CardState, DeviceState
from stores import fleet
from stores.listings import CardColumns, DeviceColumns
from stores.migrate import apply_migrations
from stores.offsets import OffsetsMovedError, stored_offsets
from stores.postgres import open_database, sql
from stores.projection import parse_change, write_changes
from tests.projector.changes import card_change


@pytest.fixture
async def database(settings):
    await apply_migrations(settings)
    async with open_database(settings) as opened:
        yield opened


def rows(version):
    return [parse_change(json.dumps(card_change("4", version)).encode())]


async def test_only_one_writer_moves_an_offset(database):
    for start in (0, 5):
        writers = (write_changes(database, rows(start), {0: (start, start + 5)}) for _ in range(5))
        outcomes = await asyncio.gather(*writers, return_exceptions=True)
        assert sorted(type(outcome).__name__ for outcome in outcomes) == ["NoneType", *["OffsetsMovedError"] * 4]
    # Behind, ahead, and right in only one partition.
    for moves in ({0: (0, 11)}, {0: (11, 12)}, {0: (10, 11), 1: (3, 4)}):
        with pytest.raises(OffsetsMovedError):
            await write_changes(database, rows(99), moves)

    assert await stored_offsets(database, "changes") == {0: 10}
    assert [entry["version"] for entry in (await fleet.timeline(database, "card", "4", Paging()))["items"]] == [5, 0]


async def test_a_writer_paused_in_its_transaction_loses_its_locks(settings, database):
    impatient = settings.model_copy(update={"session_timeout_s": 0.3})
    async with open_database(impatient) as other, other.connection() as paused:
        await paused.transaction().start()
        await sql.move_offsets(paused, source="changes", partitions=[0], starts=[0], ends=[9])

        await write_changes(database, rows(1), {0: (0, 1)})

    assert await stored_offsets(database, "changes") == {0: 1}


@pytest.mark.parametrize(
    ("query", "columns", "state"), [(CardQuery, CardColumns, CardState), (DeviceQuery, DeviceColumns, DeviceState)]
)
def test_every_filter_is_a_column_and_a_field_of_the_state(query, columns, state):
    filters = query.model_fields.keys() - Paging.model_fields.keys() - {"q", "label", "device_ids"}
    assert filters <= set(columns.__struct_fields__)
    assert set(columns.__struct_encode_fields__) - {"mismatch_reason"} <= state.__required_keys__


async def test_ids_are_looked_up_in_a_fleet_that_has_yet_to_be_analysed(database):
    ids = [str(number) for number in range(4500, 5500)]
    async with database.connection() as connection:
        await connection.execute("INSERT INTO states SELECT 1, now(), n, 'card', '{}' FROM generate_series(0, 4999) n")
        async with connection.transaction():
            assert await sql.missing_ids(connection, subject="card", ids=ids) == ids[500:]
            assert len(await fleet.read_states(connection, "card", ids + ids)) == 500
            scanned = "SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relid = 'states'::regclass"
            assert await connection.fetchval(scanned) == 0
