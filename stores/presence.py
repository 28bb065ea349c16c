"""Whether PostgreSQL is still there, and whether the API is using it."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from schemas.settings import Settings, SetupError
from stores.postgres import application_name, single_connection, sql

_Result = TypeVar("_Result")

_API_LOOK_S = 0.25
# Enough for a restart or a failover.
_SERVER_LOOK_S = 5
_MAX_MISSES = 6


async def is_api_running(settings: Settings) -> bool:
    """The API asks for work several times a second. A lost host's connections linger, but they fall silent."""
    name, silence_s = application_name(settings, "api"), settings.session_timeout_s
    deadline = time.monotonic() + silence_s
    async with single_connection(settings) as connection:
        while True:
            is_last_look = time.monotonic() > deadline
            is_running = bool(await sql.is_in_use_by(connection, application=name, silence_s=silence_s))
            if is_last_look or not is_running:
                return is_running
            await asyncio.sleep(_API_LOOK_S)


async def while_postgres_answers(settings: Settings, work: Coroutine[Any, Any, _Result]) -> _Result:
    """Do work that has no time limit of its own, and break it off with a `SetupError` if PostgreSQL stays away."""
    working = asyncio.create_task(work)
    misses = 0
    try:
        while not await _ends_soon(working):
            try:
                async with single_connection(settings):
                    misses = 0
            except SetupError as error:
                misses += 1
                if misses >= _MAX_MISSES and not working.done():
                    raise SetupError(f"This broke off. {error} Then run the same command again.") from None
        return working.result()
    finally:
        # Again and again, because a cancelled transaction waits for its server to roll it back.
        while working.cancel():
            await _ends_soon(working)


async def _ends_soon(task: asyncio.Task[Any]) -> bool:
    await asyncio.wait([task], timeout=_SERVER_LOOK_S)
    return task.done()
