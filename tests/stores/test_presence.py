"""Noticing that PostgreSQL has gone, and that the API has not."""

import asyncio
from contextlib import asynccontextmanager, suppress

import pytest
from pydantic import SecretStr

from agents.recovery.projecting import catch_up
from deploy.stack.ports import LOOPBACK
from schemas.settings import SetupError
from stores import presence
from stores.postgres import application_name, open_database, single_connection, sql
from stores.presence import is_api_running, while_postgres_answers


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(presence, "_SERVER_LOOK_S", 0.02)
    monkeypatch.setattr(presence, "_API_LOOK_S", 0.02)


@asynccontextmanager
async def relayed(settings, port):
    """Settings that reach PostgreSQL through a relay. After `cut()` it takes no connection, and the open ones hang."""
    writers = []

    async def carry(reader, writer):
        writers.append(writer)
        with suppress(ConnectionError):
            while (data := await reader.read(65536)) and relay.is_serving():
                writer.write(data)

    async def serve(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(LOOPBACK, port)
        await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))

    relay = await asyncio.start_server(serve, LOOPBACK, 0)
    dsn = settings.need("postgres_dsn").replace(f":{port}/", f":{relay.sockets[0].getsockname()[1]}/")
    try:
        yield settings.model_copy(update={"postgres_dsn": SecretStr(dsn)}), relay.close
    finally:
        relay.close()
        for writer in writers:
            writer.close()


async def retrying(settings, cut):
    async with open_database(settings) as database:
        cut()
        await catch_up(settings, database)


async def hanging(settings, cut):
    async with single_connection(settings) as connection, connection.transaction():
        cut()
        await sql.ping(connection)


async def hanging_in_the_pool(settings, cut):
    async with open_database(settings) as database, database.transaction() as connection:
        cut()
        await sql.ping(connection)


@pytest.mark.parametrize("work", [retrying, hanging, hanging_in_the_pool])
async def test_work_breaks_off_when_postgres_stays_away(settings, stack, work):
    async with relayed(settings, stack.postgres.port) as (far, cut):
        with pytest.raises(SetupError, match=r"This broke off\. Cannot connect to PostgreSQL"):
            await while_postgres_answers(far, work(far, cut))


async def test_slow_work_is_waited_for(settings):
    async with single_connection(settings) as connection:
        assert await while_postgres_answers(settings, connection.fetchval("SELECT 7 FROM pg_sleep(0.3)")) == 7


async def test_the_silent_connection_of_a_lost_api_is_not_a_running_one(settings):
    async with open_database(settings, "api") as database:
        await database.ping()
        async with single_connection(settings) as connection:
            name = application_name(settings, "api")
            assert await sql.is_in_use_by(connection, application=name, silence_s=600)

        assert not await is_api_running(settings.model_copy(update={"session_timeout_s": 0.2}))
        assert not await is_api_running(settings.model_copy(update={"topic_prefix": "another"}))
