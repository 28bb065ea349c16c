"""What operators set: configs, channels and concurrency limits, and the one document that carries them to workers."""

import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import structlog

from schemas.api_controls import Config
from schemas.controls import (
    DEFAULT_CONCURRENCY,
    DEFAULT_CONFIGS,
    MAX_CANCELLED_TASKS,
    MAX_CHANNELS,
    MAX_CONFIGS,
    Controls,
    PollConfig,
)
from schemas.fields import TaskType
from schemas.safety import BudgetKind, Raise, Safety
from schemas.settings import Channel
from stores.postgres import Connection, Database, sql
from stores.refusals import FullError, NotFoundError

log = structlog.get_logger(__name__)

# Every kind of budget on every channel. Forgetting the oldest release can let no stop go.
_MAX_RELEASES = 5 * MAX_CHANNELS


@asynccontextmanager
async def changing_controls(database: Database) -> AsyncIterator[Connection]:
    """A transaction that leaves the document unpublished. One runs at a time, so it can check and then write."""
    async with database.transaction() as connection:
        await sql.mark_controls_changed(connection)
        yield connection


async def install(database: Database, *, was_published: bool = False) -> None:
    """Give a new database its default configs, and have the document published afresh in any case.

    If workers have had a document before, a new database means that what operators set is lost. The defaults must
    not then take its place and send commands, so the fleet goes into shadow.
    """
    async with database.transaction() as connection:
        if await sql.install_controls(connection):
            for config in DEFAULT_CONFIGS:
                await sql.add_config(connection, config=config.model_dump_json())
            if was_published:
                await sql.add_shadow_switch(connection, channel=None, actor="lost database")
                log.error("the database is new and the topics are not, so the fleet is now in shadow mode")
        await sql.mark_controls_changed(connection)


async def is_published(database: Database) -> bool:
    async with database.connection() as connection:
        return bool(await sql.controls_published(connection))


async def document(database: Database) -> Controls:
    async with database.snapshot() as connection:
        return Controls(
            version=await sql.controls_version(connection),
            configs=[_plain(config) for config in await _configs(connection) if config.enabled],
            channels=await _channels(connection),
            concurrency=await _limits(connection),
            cancelled_tasks=await sql.cancelled_tasks(connection, limit=MAX_CANCELLED_TASKS),
            safety=await read_safety(connection),
        )


async def read_safety(connection: Connection) -> Safety:
    shadowed = {row["channel"] async for row in sql.shadow_switches(connection)}
    raises = [
        Raise(
            channel=row["channel"],
            kind=row["kind"],
            stops=row["stops"],
            starts_at=row["starts_at"] and row["starts_at"].timestamp(),
            ends_at=row["ends_at"] and row["ends_at"].timestamp(),
        )
        async for row in sql.budget_raises(connection)
    ]
    releases: dict[str, dict[BudgetKind, int]] = {}
    async for channel, kind, number in sql.budget_releases(connection, limit=_MAX_RELEASES):
        releases.setdefault(channel, {})[kind] = number
    return Safety(shadow=None in shadowed, shadow_channels=shadowed - {None}, raises=raises, releases=releases)


async def mark_published(database: Database, version: int) -> bool:
    """Returns False if there has been a change since `version`."""
    async with database.connection() as connection:
        return bool(await sql.mark_controls_published(connection, version=version))


async def configs(database: Database) -> list[Config]:
    """In the order in which they are tried."""
    async with database.connection() as connection:
        return await _configs(connection)


async def find_config(database: Database, config_id: int) -> Config:
    async with database.connection() as connection:
        return await _find_config(connection, config_id)


async def add_config(database: Database, config: PollConfig) -> Config:
    async with changing_controls(database) as connection:
        if await sql.count_configs(connection) >= MAX_CONFIGS:
            raise FullError("configs", MAX_CONFIGS)
        return _config(await sql.add_config(connection, config=config.model_dump_json()))


async def change_config(database: Database, config_id: int, given: Mapping[str, Any]) -> Config:
    async with changing_controls(database) as connection:
        old = _plain(await _find_config(connection, config_id)).model_dump()
        new = PollConfig.model_validate({**old, **given, "intervals": old["intervals"] | given.get("intervals", {})})
        return _config(await sql.replace_config(connection, id=config_id, config=new.model_dump_json()))


async def remove_config(database: Database, config_id: int) -> Config:
    async with changing_controls(database) as connection:
        config = await _find_config(connection, config_id)
        await sql.remove_config(connection, id=config_id)
        return config


async def channels(database: Database) -> dict[str, Channel]:
    """Only those that have been set here."""
    async with database.connection() as connection:
        return await _channels(connection)


async def change_channel(database: Database, name: str, given: Mapping[str, Any], if_unset: Channel) -> Channel:
    async with changing_controls(database) as connection:
        stored = await _channels(connection)
        if name not in stored and len(stored) >= MAX_CHANNELS:
            raise FullError("channels", MAX_CHANNELS)
        channel = stored.get(name, if_unset).model_copy(update=given)
        await sql.put_channel(connection, name=name, channel=channel.model_dump_json())
        return channel


async def limits(database: Database) -> dict[TaskType, int]:
    async with database.connection() as connection:
        return await _limits(connection)


async def set_limit(database: Database, task_type: TaskType, limit: int) -> None:
    async with changing_controls(database) as connection:
        await sql.put_concurrency_limit(connection, task_type=task_type, limit=limit)


async def _configs(connection: Connection, config_id: int | None = None) -> list[Config]:
    return [_config(row) async for row in sql.configs(connection, id=config_id)]


async def _find_config(connection: Connection, config_id: int) -> Config:
    if not (found := await _configs(connection, config_id)):
        raise NotFoundError("config", config_id)
    return found[0]


def _config(row: Any) -> Config:
    return Config(id=row["id"], created_at=row["created_at"], updated_at=row["updated_at"], **json.loads(row["config"]))


def _plain(config: Config) -> PollConfig:
    return PollConfig(**config.model_dump(include=set(PollConfig.model_fields)))


async def _channels(connection: Connection) -> dict[str, Channel]:
    return {name: Channel.model_validate_json(channel) async for name, channel in sql.channels(connection)}


async def _limits(connection: Connection) -> dict[TaskType, int]:
    return DEFAULT_CONCURRENCY | {task_type: limit async for task_type, limit in sql.concurrency_limits(connection)}
