"""Cleanup configs, and their runs.

A run is a row, and each batch commits with the run's place in its table. So any process can take the next batch,
and a crash loses nothing.
"""

from collections.abc import Mapping
from typing import Any, cast

import asyncpg
import structlog

from schemas.api import Page
from schemas.api_cleanup import CleanupConfig, HistoryTable, NewCleanupConfig, Preview, Run, RunQuery
from stores import history
from stores.postgres import OUTAGES, Connection, Database, first_line, shaped, sql
from stores.refusals import ConflictError, NotFoundError

log = structlog.get_logger(__name__)

# So that no run starts twice, or on a config that is being changed.
_LOCK = "cleanup"


async def configs(database: Database, table: HistoryTable | None = None) -> list[CleanupConfig]:
    async with database.connection() as connection:
        return await _configs(connection, table)


async def find_config(database: Database, config_id: int) -> CleanupConfig:
    async with database.connection() as connection:
        return await _find_config(connection, config_id)


async def add_config(database: Database, config: NewCleanupConfig) -> CleanupConfig:
    async with database.exclusive(_LOCK) as connection:
        if others := await _configs(connection, config.table_name):
            raise ConflictError(f"The table {config.table_name} has a config already. Change that one.", others[0].id)
        return CleanupConfig(**await sql.add_cleanup_config(connection, **config.model_dump()))


async def change_config(database: Database, config_id: int, given: Mapping[str, Any]) -> CleanupConfig:
    """A run in progress is cancelled if it would delete what the config now keeps."""
    async with database.exclusive(_LOCK) as connection:
        old = await _find_config(connection, config_id)
        if given.get("table_name") not in (None, old.table_name):
            raise ConflictError(f"table_name: The config is for {old.table_name}, and that cannot change.", config_id)
        new = old.model_copy(update=given)
        if not new.enabled or new.retention_days > old.retention_days:
            await sql.finish_cleanup_run(connection, table_name=old.table_name, status="cancelled", error=None)
        fields = new.model_dump(include={"id", "retention_days", "batch_size", "enabled"})
        return CleanupConfig(**await sql.replace_cleanup_config(connection, **fields))


async def remove_config(database: Database, config_id: int) -> CleanupConfig:
    async with database.exclusive(_LOCK) as connection:
        config = await _find_config(connection, config_id)
        await sql.finish_cleanup_run(connection, table_name=config.table_name, status="cancelled", error=None)
        await sql.remove_cleanup_config(connection, id=config_id)
        return config


async def preview(database: Database, config: CleanupConfig) -> Preview:
    async with database.snapshot() as connection:
        cutoff = await sql.cleanup_cutoff(connection, retention_days=config.retention_days)
        count = await history.count_old(connection, config.table_name, cutoff)
        if exact := count <= history.MAX_COUNTED:
            count -= await history.count_kept(connection, config.table_name, cutoff)
    about = config.model_dump(include={"table_name", "retention_days", "enabled"})
    return cast(Preview, about | {"cutoff": cutoff, "count": count, "exact": exact})


async def start(database: Database, table: HistoryTable | None, actor: str) -> list[Run]:
    """Starts a run of `table`, or of every table with an enabled config. If one cannot start, none does."""
    async with database.exclusive(_LOCK) as connection:
        chosen = await _configs(connection, table)
        if table and not chosen:
            raise NotFoundError("cleanup config for", table)
        if table and not chosen[0].enabled:
            raise ConflictError(f"The config for {table} is disabled. Enable it first.", chosen[0].id)
        chosen = [config for config in chosen if config.enabled]
        for config in chosen:
            if run_id := await sql.running_cleanup(connection, table_name=config.table_name):
                raise ConflictError(f"A cleanup of {config.table_name} is running already.", run_id)
        return [await _add_run(connection, config, actor) for config in chosen]


async def latest_runs(database: Database) -> list[Run]:
    """One for each table that has had any."""
    async with database.connection() as connection:
        return [shaped(Run, row) async for row in sql.latest_cleanup_runs(connection)]


async def runs(database: Database, query: RunQuery) -> Page[Run]:
    """Newest first."""
    async with database.snapshot() as connection:
        total, ids = await sql.page_of_cleanup_runs(connection, **query.bounds(), **query.filters())
        return query.page_of([shaped(Run, row) async for row in sql.cleanup_runs_of(connection, ids=ids)], total)


async def step(database: Database) -> bool:
    """Starts the daily runs that are due, and does one batch of one run. Returns whether there was one."""
    await _start_due(database)
    async with database.transaction() as connection:
        if (run := await sql.claim_cleanup_run(connection)) is None:
            return False
        try:
            async with connection.transaction():
                await _advance(connection, run)
        except TimeoutError:
            await _fail(connection, run, "A batch took too long. Lower batch_size, or find what locks the table.")
        except OUTAGES:
            raise
        except asyncpg.PostgresError as error:
            await _fail(connection, run, first_line(error))
    return True


async def _fail(connection: Connection, run: Any, cause: str) -> None:
    """The batch would fail again, and be first in line each time."""
    log.error("a cleanup failed", table=run["table_name"], cause=cause)
    await sql.finish_cleanup_run(connection, table_name=run["table_name"], status="failed", error=cause)


async def _advance(connection: Connection, run: Any) -> None:
    after = history.Place(run["reached"], run["reached_id"])
    if batch := await history.delete_batch(connection, run["table_name"], run["cutoff"], after, run["batch_size"]):
        place = batch.place._asdict()
        await sql.advance_cleanup_run(connection, id=run["id"], **place, deleted=batch.deleted, kept=batch.kept)
    else:
        await sql.finish_cleanup_run(connection, table_name=run["table_name"], status="completed", error=None)


async def _start_due(database: Database) -> None:
    async with database.connection() as connection:
        if not await sql.a_cleanup_is_due(connection):
            return
    async with database.exclusive(_LOCK) as connection:
        for config in [CleanupConfig(**row) async for row in sql.take_due_cleanups(connection)]:
            if not await sql.running_cleanup(connection, table_name=config.table_name):
                await _add_run(connection, config, None)


async def _add_run(connection: Connection, config: CleanupConfig, actor: str | None) -> Run:
    cutoff = await sql.cleanup_cutoff(connection, retention_days=config.retention_days)
    expected = await history.count_old(connection, config.table_name, cutoff)
    about = config.model_dump(include={"table_name", "batch_size"})
    return shaped(Run, await sql.add_cleanup_run(connection, **about, cutoff=cutoff, expected=expected, actor=actor))


async def _configs(connection: Connection, table: HistoryTable | None = None) -> list[CleanupConfig]:
    return [CleanupConfig(**row) async for row in sql.cleanup_configs(connection) if table in (None, row["table_name"])]


async def _find_config(connection: Connection, config_id: int) -> CleanupConfig:
    for config in await _configs(connection):
        if config.id == config_id:
            return config
    raise NotFoundError("cleanup config", config_id)
