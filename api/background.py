"""The loops that carry what requests have committed from PostgreSQL to Kafka, clean up, and reread the tokens.

Every API process runs them all. A request wakes its own process's loop. The loops also look by themselves, so
work that another process left behind is picked up.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import structlog

from api import keyring, safety_work
from api.services import Services, confirmed
from stores import cleanup, controls, outbox, task_feed
from stores.postgres import DatabaseUnavailableError
from streams.controls import follow_controls, publish_controls
from streams.publisher import PublishError

log = structlog.get_logger(__name__)

_RELAY_IDLE_S = 0.5
# Nothing wakes the runner when the projector completes a task and makes room.
_RUNNER_IDLE_S = 0.1
_EXPIRY_S = 2
_CLEANUP_IDLE_S = 2
_RETRY_S = 0.5
_STOP_WITHIN_S = 2

# One bounded piece of work. Returns whether there may be more.
Step = Callable[[], Awaitable[bool | None]]


@asynccontextmanager
async def running_loops(services: Services) -> AsyncIterator[None]:
    async with follow_controls(services.settings) as live:
        await controls.install(services.database, was_published=live.controls.version > 0)
    wake = services.wake
    relay_events = partial(outbox.drain, services.database, services.send_events)
    clean = partial(cleanup.step, services.database)
    loops = [
        asyncio.create_task(_repeat("controls", _ControlsRelay(services).step, wake.controls, _RELAY_IDLE_S)),
        asyncio.create_task(_repeat("outbox", relay_events, wake.outbox, _RELAY_IDLE_S)),
        asyncio.create_task(_repeat("tasks", partial(_run_tasks, services), wake.tasks, _RUNNER_IDLE_S)),
        asyncio.create_task(_repeat("bulk", partial(safety_work.run_bulk, services), wake.bulk, _RELAY_IDLE_S)),
        asyncio.create_task(_repeat("expiry", partial(safety_work.drop_expired, services), asyncio.Event(), _EXPIRY_S)),
        asyncio.create_task(_repeat("cleanup", clean, wake.cleanup, _CLEANUP_IDLE_S)),
        asyncio.create_task(_repeat("tokens", services.keyring.refresh, asyncio.Event(), keyring.REFRESH_S)),
    ]
    try:
        yield
    finally:
        for loop in loops:
            loop.cancel()
        # A cancelled query waits for its server to confirm, and that server may be hanging.
        await asyncio.wait(loops, timeout=_STOP_WITHIN_S)


class _ControlsRelay:
    """Compaction keeps the last record and not the highest version, so the last must be the newest.

    A process that may have written an older document after another's newer one therefore writes again.
    """

    def __init__(self, services: Services) -> None:
        self._services = services
        self._may_be_stale = False

    async def step(self) -> bool:
        services = self._services
        if self._may_be_stale or not await controls.is_published(services.database):
            document = await controls.document(services.database)
            self._may_be_stale = True
            await confirmed(publish_controls(services.publisher, services.topics, document))
            self._may_be_stale = not await controls.mark_published(services.database, document.version)
        return self._may_be_stale


async def _run_tasks(services: Services) -> bool:
    """One chunk for each task in turn, so that a large one holds up no other."""
    database = services.database
    await task_feed.start_waiting(database, services.settings.manual_tasks_at_once)
    fed = [await task_feed.feed(database, task, services.send_events) for task in await task_feed.hungry(database)]
    return any(fed)


async def _repeat(name: str, step: Step, wake: asyncio.Event, idle_s: float) -> None:
    failing = False
    while True:
        wake.clear()
        try:
            more = await step()
        except Exception as error:  # noqa: BLE001 - the work is still in PostgreSQL, and requests must go on
            if not failing:
                _report(name, error)
            failing = True
            await asyncio.sleep(_RETRY_S)
            continue
        if failing:
            log.info("a background loop has recovered", loop=name)
            failing = False
        if not more:
            with suppress(TimeoutError):
                async with asyncio.timeout(idle_s):
                    await wake.wait()


def _report(name: str, error: Exception) -> None:
    if isinstance(error, DatabaseUnavailableError | PublishError):
        log.warning("a background loop is waiting for a server", loop=name, cause=str(error))
    else:
        log.error("a background loop failed", loop=name, exc_info=error)
