"""Brings the database up to the files in `migrations/`."""

import asyncio
import logging
from pathlib import Path

import asyncpg
from pogo_core.error import BadMigrationError
from pogo_core.util import migrate as pogo
from pogo_core.util import sql as ledger

from schemas.settings import Settings, SetupError
from stores.postgres import first_line, schema_name, single_connection, sql

MIGRATIONS = Path(__file__).with_name("migrations")

_LOCK_POLL_S = 0.05

# pogo announces each step as a warning. Our callers report the steps themselves.
logging.getLogger(pogo.__name__).setLevel(logging.ERROR)


async def apply_migrations(settings: Settings, folder: Path = MIGRATIONS) -> list[str]:
    """Returns the names of those applied. Any number of processes may call this at once. Raises `SetupError`."""
    async with single_connection(settings) as connection:
        encoding = connection.get_settings().server_encoding
        if encoding != "UTF8":
            raise SetupError(f"The database's encoding is {encoding}. Create it with the encoding UTF8.")
        try:
            # Waiting inside PostgreSQL would deadlock with a migration that builds an index concurrently.
            while not await sql.try_migration_lock(connection):  # noqa: ASYNC110
                await asyncio.sleep(_LOCK_POLL_S)
            return await _apply_missing(connection, schema_name(settings), folder)
        except BadMigrationError as error:
            raise SetupError(f"{error}: {first_line(error.__cause__)}.") from None
        except asyncpg.PostgresError as error:
            raise SetupError(f"PostgreSQL refused to set up the tables: {first_line(error)}.") from None


async def _apply_missing(connection: "asyncpg.Connection[asyncpg.Record]", schema: str, folder: Path) -> list[str]:
    await ledger.ensure_pogo_sync(connection)
    await sql.forget_migrations_of_lost_schema(connection, schema=schema)
    applied = await ledger.get_applied_migrations(connection, schema_name=schema)
    known = {migration.id for migration in await ledger.read_migrations(folder, None, schema_name=schema)}
    if newer := applied - known:
        raise SetupError(f"The database is newer than this simwarden: it has the migration {max(newer)}. Upgrade.")
    if missing := sorted(known - applied):
        await ledger.create_schema(connection, schema_name=schema)
        await pogo.apply(connection, folder, schema_name=schema)
    return missing
