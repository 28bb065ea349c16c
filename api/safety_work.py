"""The background work behind the safety routes, and the wait for the workers to be told."""

import asyncio
from contextlib import suppress

from api.pipeline import catch_up
from api.services import NoAnswerError, Services, within
from stores import brakes, bulk_feed, controls

_TELL_WITHIN_S = 3
_LOOK_S = 0.02
# A partition that is down slows bulk operations to a chunk in this time, and does not halt them.
_ABSORB_WITHIN_S = 2


async def tell_workers(services: Services) -> bool:
    """Whether the controls reach Kafka in a short time. If they do not, a background loop goes on trying."""

    async def published() -> None:
        while not await controls.is_published(services.database):  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_S)

    services.wake.controls.set()
    try:
        await within(_TELL_WITHIN_S, published())
    except NoAnswerError:
        return False
    return True


async def run_bulk(services: Services) -> bool:
    """One chunk for each operation in turn. A round is absorbed before the next, so other events never queue long."""
    database = services.database
    fed = [await bulk_feed.feed(database, bulk, services.send_events) for bulk in await bulk_feed.hungry(database)]
    if any(fed):
        with suppress(NoAnswerError):
            await within(_ABSORB_WITHIN_S, catch_up(services))
    return any(fed)


async def drop_expired(services: Services) -> bool:
    await brakes.drop_ended_raises(services.database)
    return await bulk_feed.discard_expired(services.database)
