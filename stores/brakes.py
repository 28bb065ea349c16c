"""The brakes that operators set: shadow mode, and the guard's raises and releases. They travel in the controls."""

from collections.abc import Sequence
from typing import cast

from schemas.api_safety import MAX_RAISES, BudgetRaise, NewRaise, ShadowSwitch
from schemas.controls import MAX_CHANNELS
from schemas.safety import Budget, Safety
from stores.controls import changing_controls, read_safety
from stores.postgres import Connection, Database, shaped, sql
from stores.refusals import FullError, NotFoundError


async def safety(database: Database) -> Safety:
    async with database.snapshot() as connection:
        return await read_safety(connection)


async def switches(database: Database) -> list[ShadowSwitch]:
    async with database.connection() as connection:
        return await _switches(connection)


async def enter_shadow(database: Database, channel: str | None, actor: str) -> None:
    async with changing_controls(database) as connection:
        others = [each for each in await _switches(connection) if each["channel"] not in (None, channel)]
        if channel and len(others) >= MAX_CHANNELS:
            raise FullError("channels in shadow mode", MAX_CHANNELS)
        await sql.add_shadow_switch(connection, channel=channel, actor=actor)


async def leave_shadow(database: Database, channel: str | None) -> None:
    async with changing_controls(database) as connection:
        await sql.remove_shadow_switch(connection, channel=channel)


async def release(database: Database, budgets: Sequence[Budget]) -> None:
    channels, kinds = zip(*budgets, strict=True)
    async with changing_controls(database) as connection:
        await sql.release_budgets(connection, channels=channels, kinds=kinds)


async def raises(database: Database) -> list[BudgetRaise]:
    """Those in force or still to come, oldest first."""
    async with database.connection() as connection:
        return [shaped(BudgetRaise, row) async for row in sql.budget_raises(connection)]


async def add_raise(database: Database, wanted: NewRaise, actor: str) -> BudgetRaise:
    async with changing_controls(database) as connection:
        if len([row async for row in sql.budget_raises(connection)]) >= MAX_RAISES:
            raise FullError("raises", MAX_RAISES)
        return shaped(BudgetRaise, await sql.add_budget_raise(connection, actor=actor, **dict(wanted)))


async def remove_raise(database: Database, raise_id: int) -> BudgetRaise:
    async with changing_controls(database) as connection:
        if (row := await sql.remove_budget_raise(connection, id=raise_id)) is None:
            raise NotFoundError("raise", raise_id)
        return shaped(BudgetRaise, row)


async def drop_ended_raises(database: Database) -> None:
    async with database.connection() as connection:
        if not await sql.a_raise_has_ended(connection):
            return
    async with changing_controls(database) as connection:
        await sql.remove_ended_raises(connection)


async def _switches(connection: Connection) -> list[ShadowSwitch]:
    return [cast(ShadowSwitch, dict(row)) async for row in sql.shadow_switches(connection)]
