"""`simwarden run`: roles in one process, until a signal comes or one of them fails."""

import asyncio
import importlib
import os
import signal
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import structlog
import uvloop

from cli.logs import configure_logs
from cli.metrics_server import serving_metrics
from cli.open_files import allow_many_connections
from schemas.settings import Settings, load_settings
from stores.redis import open_redis
from streams.topics import ensure_topics

log = structlog.get_logger(__name__)

# A role serves until it is cancelled, and calls its second argument once it is ready.
Role = Callable[[Settings, Callable[[], None]], Coroutine[Any, Any, None]]

_MODULES = {
    "cards": "agents.cards.role",
    "gateway": "agents.gateway.role",
    "projector": "agents.projector",
    "api": "api.role",
}
_STOP_WITHIN_S = 20


def run_roles(names: list[str], ready_fd: int | None) -> None:
    """`ready_fd` gets one line once every role is ready."""
    configure_logs()
    allow_many_connections()
    roles: dict[str, Role] = {name: importlib.import_module(_MODULES[name]).run for name in names}
    uvloop.run(_serve_with_metrics(load_settings(), roles, ready_fd))


async def _serve_with_metrics(settings: Settings, roles: dict[str, Role], ready_fd: int | None) -> None:
    starting = set(roles)
    async with AsyncExitStack() as stack:
        # The API has these routes on its own port.
        if settings.metrics_port is not None and roles.keys() != {"api"}:
            await stack.enter_async_context(serving_metrics(settings, starting))
        await _check_servers(settings, roles)
        await _serve(settings, roles, starting, ready_fd)


async def _check_servers(settings: Settings, roles: dict[str, Role]) -> None:
    for advice in await ensure_topics(settings):
        log.warning(advice)
    # These two work while Redis is away, so they would take a wrong password for an outage that never ends.
    if settings.redis_url and roles.keys() <= {"cards", "projector"}:
        async with open_redis(settings):
            pass


async def _serve(settings: Settings, roles: dict[str, Role], starting: set[str], ready_fd: int | None) -> None:
    """Takes each role out of `starting` when it is ready."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    def ready(name: str) -> None:
        if name not in starting:
            return
        if stop.is_set():
            tasks[name].cancel()  # again, because a client that it opened on the way can swallow a cancellation
            return
        starting.remove(name)
        log.info("ready", role=name)
        if not starting and ready_fd is not None:
            os.write(ready_fd, b"ready\n")

    tasks = {name: asyncio.create_task(role(settings, partial(ready, name))) for name, role in roles.items()}
    for task in tasks.values():
        task.add_done_callback(lambda _: stop.set())
    await stop.wait()

    # A clean stop can hang on a server that is away, and nothing needs one to be safe.
    signal.alarm(_STOP_WITHIN_S)
    for task in tasks.values():
        task.cancel()
    await asyncio.wait(tasks.values(), timeout=_STOP_WITHIN_S - 1)
    if stuck := [name for name, task in tasks.items() if not task.done()]:
        log.error("not stopped in time, so the process ends now", roles=stuck)
    for outcome in await asyncio.gather(*tasks.values(), return_exceptions=True):
        if isinstance(outcome, Exception):
            raise outcome
