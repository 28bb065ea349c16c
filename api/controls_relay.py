"""Carries what operators set from PostgreSQL to the workers, and lets a request wait until it has."""

import asyncio

from api.services import NoAnswerError, Services, confirmed, within
from stores import controls
from streams.controls import publish_controls

_TELL_WITHIN_S = 3
_LOOK_S = 0.02


class ControlsRelay:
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


async def tell_workers(services: Services) -> bool:
    """Whether the controls reach Kafka in a short time. If they do not, a background loop goes on trying."""

    async def published() -> None:
        while not await controls.is_published(services.database):  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_S)

    services.wake.controls.ring()
    try:
        await within(_TELL_WITHIN_S, published())
    except NoAnswerError:
        return False
    return True
