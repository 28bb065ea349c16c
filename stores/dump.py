"""Copies our tables out of PostgreSQL and back in, with COPY.

pg_dump would have to be installed in the server's version, and cannot restore to a schema of another name.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

import asyncpg
from msgspec import Struct
from pogo_core.error import BadMigrationError
from pogo_core.util import migrate as pogo

from schemas.settings import PREFIX, Settings, SetupError
from stores.migrate import MIGRATIONS, apply_migrations
from stores.postgres import schema_name, single_connection, sql

# Opens the file of the table that has this name.
OpenTable = Callable[[str], BinaryIO]


class Dump(Struct):
    """What a copy of the tables needs beside their rows."""

    migrations: list[str]
    tables: list[str]
    sequences: dict[str, int]
    # By source and partition.
    projector_offsets: dict[str, dict[int, int]]


def known_migrations() -> set[str]:
    return {path.stem for path in MIGRATIONS.glob("*.sql")}


async def dump_tables(settings: Settings, open_table: OpenTable) -> Dump:
    """All as of one moment. It holds up no writer, and migrates nothing, so it can come before an upgrade."""
    async with single_connection(settings) as connection, connection.transaction(isolation="repeatable_read"):
        tables = await sql.own_tables(connection)
        if "projector_offsets" not in tables:
            raise SetupError(f"The schema {schema_name(settings)} has no tables. Check {PREFIX}POSTGRES_DSN.")
        for table in tables:
            with open_table(table) as file:
                if table != "console_sessions":  # a restore would sign in those who have signed out since
                    await connection.copy_from_table(table, output=file)
        offsets: dict[str, dict[int, int]] = {}
        async for source, partition, offset in sql.all_projector_offsets(connection):
            offsets.setdefault(source, {})[partition] = offset
        sequences = {name: value async for name, value in sql.sequence_values(connection)}
        return Dump(await sql.applied_migrations(connection), tables, sequences, offsets)


async def holds_data(settings: Settings) -> bool:
    """What `migrate` leaves does not count."""
    async with single_connection(settings) as connection:
        with suppress(asyncpg.UndefinedTableError):
            return bool(await sql.tables_are_used(connection))
    return False


async def load_tables(settings: Settings, dump: Dump, open_table: OpenTable, actor: str) -> list[str]:
    """Replace every table's rows, and put the fleet in shadow in the same transaction.

    Returns the tables that were left out, because no migration of ours creates them.
    """
    await apply_migrations(settings)
    async with single_connection(settings) as connection:
        # The rows go into tables as they were then, and the later migrations run over them.
        if later := len(known_migrations() - set(dump.migrations)):
            try:
                await pogo.rollback(connection, MIGRATIONS, schema_name=schema_name(settings), count=later)
            except BadMigrationError as error:
                raise SetupError(f"{error}: {error.__cause__}.") from None
        async with connection.transaction():
            tables = [table for table in await sql.own_tables(connection) if table in dump.tables]
            await sql.stop_counting_cards(connection)
            await connection.execute(f"TRUNCATE {', '.join(map(_quoted, tables))}")
            for table in tables:
                with open_table(table) as file:
                    await connection.copy_to_table(table, source=file)
            await sql.resume_counting_cards(connection)
            await sql.set_sequences(connection, names=list(dump.sequences), values=list(dump.sequences.values()))
            await sql.add_shadow_switch(connection, channel=None, actor=actor)
        await sql.analyze_tables(connection)
    await apply_migrations(settings)
    return [table for table in dump.tables if table not in tables]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
