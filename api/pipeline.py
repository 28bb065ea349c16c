"""Waits for published events to pass through the card agents and the projector."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from api.services import NoAnswerError, Services, within
from stores.offsets import stored_offsets
from streams.offsets import Positions, behind, by_number

_Reached = Callable[[], Awaitable[dict[int, int]]]

_POLL_S = 0.025
_BATCHES_AHEAD = 2
_LONGEST_PAUSE_S = 1


def stages(services: Services) -> list[Callable[[], Awaitable[None]]]:
    """Each waits until one more role has passed everything that was published before it began."""
    cards = partial(_pass, services, services.topics.events, partial(_committed, services))
    projector = partial(_pass, services, services.topics.changes, partial(stored_offsets, services.database, "changes"))
    # The cards twice, because the first pass may only forward a record to its card's partition.
    return [cards, cards, projector]


async def catch_up(services: Services) -> None:
    """Returns once the read model shows everything that was published before the call. It has no time limit."""
    for stage in stages(services):
        await stage()


class Pacer:
    """Keeps a mass of events from queueing in Kafka, where every card's answers would wait behind it."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._ends: deque[Positions] = deque()

    async def after_batch(self) -> None:
        """Card agents that are away only slow the caller down."""
        with suppress(NoAnswerError):
            await within(_LONGEST_PAUSE_S, self._wait_for_agents())

    async def _wait_for_agents(self) -> None:
        self._ends.append(await _ends(self._services, self._services.topics.events))
        if len(self._ends) >= _BATCHES_AHEAD:
            await _reach(self._ends.popleft(), partial(_committed, self._services))


async def _committed(services: Services) -> dict[int, int]:
    topics, offsets = services.topics, services.offsets
    return by_number(await offsets.committed(topics.group("cards"), offsets.partitions_of(topics.events)))


async def _ends(services: Services, topic: str) -> Positions:
    return await services.offsets.ends(services.offsets.partitions_of(topic))


async def _pass(services: Services, topic: str, reached: _Reached) -> None:
    await _reach(await _ends(services, topic), reached)


async def _reach(ends: Positions, reached: _Reached) -> None:
    while behind(await reached(), ends):  # noqa: ASYNC110
        await asyncio.sleep(_POLL_S)
