"""The loops that carry what requests have committed from PostgreSQL to Kafka, clean up, and reread the tokens.

Every API process runs them all. A request wakes its own process's loop. The loops also look by themselves, so
work that another process left behind is picked up.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from api import keyring
from api.controls_relay import ControlsRelay
from api.pipeline import catch_up
from api.services import NoAnswerError, Services, within
from stores import brakes, bulk_feed, cleanup, controls, outbox, task_feed
from stores.postgres import DatabaseUnavailableError
from streams.controls import follow_controls
from streams.looping import repeat
from streams.publisher import PublishError

_RELAY_IDLE_S = 0.5
# Nothing wakes the runner when the projector completes a task and makes room.
_RUNNER_IDLE_S = 0.1
_EXPIRY_S = 2
_CLEANUP_IDLE_S = 2
_STOP_WITHIN_S = 2
# A partition that is down slows bulk operations to a chunk in this time, and does not halt them.
_ABSORB_WITHIN_S = 2


@asynccontextmanager
async def running_loops(services: Services) -> AsyncIterator[None]:
    async with follow_controls(services.settings) as live:
        await controls.install(services.database, was_published=live.controls.version > 0)
    database, wake = services.database, services.wake
    looping = partial(repeat, outages=(DatabaseUnavailableError, PublishError))
    repeats = [
        looping("controls", ControlsRelay(services).step, _RELAY_IDLE_S, wake.controls),
        looping("outbox", partial(outbox.drain, database, services.send_events), _RELAY_IDLE_S, wake.outbox),
        looping("tasks", partial(_run_tasks, services), _RUNNER_IDLE_S, wake.tasks),
        looping("bulk", partial(_run_bulk, services), _RELAY_IDLE_S, wake.bulk),
        looping("expiry", partial(_drop_expired, services), _EXPIRY_S),
        looping("cleanup", partial(cleanup.step, database), _CLEANUP_IDLE_S, wake.cleanup),
        looping("tokens", services.keyring.refresh, keyring.REFRESH_S),
    ]
    loops = [asyncio.create_task(each) for each in repeats]
    try:
        yield
    finally:
        for loop in loops:
            loop.cancel()
        # A cancelled query waits for its server to confirm, and that server may be hanging.
        await asyncio.wait(loops, timeout=_STOP_WITHIN_S)


async def _run_tasks(services: Services) -> bool:
    """One chunk for each task in turn, so that a large one holds up no other."""
    database = services.database
    await task_feed.start_waiting(database, services.settings.manual_tasks_at_once)
    fed = [await task_feed.feed(database, task, services.send_events) for task in await task_feed.hungry(database)]
    return any(fed)


async def _run_bulk(services: Services) -> bool:
    """One chunk for each operation in turn. A round is absorbed before the next, so other events never queue long."""
    database = services.database
    fed = [await bulk_feed.feed(database, bulk, services.send_events) for bulk in await bulk_feed.hungry(database)]
    if any(fed):
        with suppress(NoAnswerError):
            await within(_ABSORB_WITHIN_S, catch_up(services))
    return any(fed)


async def _drop_expired(services: Services) -> bool:
    await brakes.drop_ended_raises(services.database)
    return await bulk_feed.discard_expired(services.database)
