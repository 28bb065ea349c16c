"""What the fixtures are made of: a test's own topics and database, and its sandbox."""

import asyncio
import secrets
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import asyncpg
import pytest
import uvloop

from deploy.sandbox.client import SandboxClient
from deploy.sandbox.server import serving_sandbox
from schemas.settings import PREFIX, Settings
from streams.clients import admin_client


def run_async(coroutine):
    """Run a coroutine from sync code, in another thread, which leaves a test's own event loop alone."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


def variables(**values):
    """Variables from short names: `partitions=2` is SIMWARDEN_PARTITIONS. A name in capitals that is not a
    setting, such as PYTHONPATH, stays as it is. None stays None, which `Process` takes as "unset"."""
    return {
        PREFIX + name.upper() if name.islower() or name.lower() in Settings.model_fields else name: (
            None if value is None else str(value)
        )
        for name, value in values.items()
    }


def settings_from(env, **overrides):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in env.items():
            patch.setenv(name, value)
        return Settings(_env_file=None, **overrides)


@contextmanager
def fresh_installation(stack):
    """The variables of an installation that shares only its servers with others."""
    name = f"test_{secrets.token_hex(6)}"
    # Copying files takes a checkpoint, and is still quicker than logging every page.
    run_async(_execute(stack, f"CREATE DATABASE {name} TEMPLATE template0 STRATEGY file_copy"))
    env = stack.variables() | variables(
        postgres_dsn=stack.postgres.dsn(name), topic_prefix=name, partitions=4, admin_token=secrets.token_hex(24)
    )
    settings = settings_from(env)
    try:
        yield env
    finally:
        # The test may have left a server down.
        for server in stack.servers:
            server.start()
        run_async(_delete_topics(settings))
        run_async(_execute(stack, f"DROP DATABASE IF EXISTS {name} WITH (FORCE)"))


async def _execute(stack, statement):
    connection = await asyncpg.connect(stack.postgres.dsn())
    try:
        await connection.execute(statement)
    finally:
        await connection.close()


async def _delete_topics(settings):
    async with admin_client(settings) as admin:
        if topics := [name for name in await admin.list_topics() if name.startswith(settings.topic_prefix)]:
            await admin.delete_topics(topics)


class Sandbox(SandboxClient):
    @property
    def env(self):
        """The settings that lead a role here: `spawn("gateway", **sandbox.env)`."""
        return variables(gateway_url=self.url, gateway_token=self.token)


@contextmanager
def sandbox_in_thread():
    """It has its own event loop, so a test may block on it, whether the test is sync or async."""
    token = secrets.token_hex(24)
    url, stop = Future(), Future()

    async def serve():
        async with serving_sandbox(0, token) as address:
            url.set_result(address)
            await asyncio.wrap_future(stop)

    with ThreadPoolExecutor(1) as pool:
        served = pool.submit(uvloop.run, serve())
        try:
            yield Sandbox(url.result(30), token)
        finally:
            stop.set_result(None)
            served.result()
