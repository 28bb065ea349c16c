"""Loops that run until they are cancelled."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from streams.bell import Bell, Listener

log = structlog.get_logger(__name__)

_RETRY_S = 0.5

# One bounded piece of work. Returns whether there may be more.
Step = Callable[[], Awaitable[bool | None]]


def still_wanted() -> bool:
    """The condition of an endless loop. It raises a cancellation that a library has swallowed.

    The Redis client does that on Python 3.11 while it sends a command, and so do Kafka's clients as they close.
    """
    task = asyncio.current_task()
    if task and task.cancelling():
        raise asyncio.CancelledError
    return True


async def repeat(
    name: str, step: Step, idle_s: float, bell: Bell | None = None, *, outages: tuple[type[Exception], ...]
) -> None:
    """For work that can be tried again, and is never worth the process. A run of like failures is logged once."""
    listener = bell.listen() if bell else Listener()
    reported: set[type[Exception]] = set()
    while still_wanted():
        try:
            more = await step()
        except Exception as error:  # noqa: BLE001
            if type(error) not in reported:
                _report(name, error, isinstance(error, outages))
            reported.add(type(error))
            await asyncio.sleep(_RETRY_S)
            continue
        if reported:
            log.info("a background loop has recovered", loop=name)
            reported.clear()
        if not more and still_wanted():
            await listener.wait(idle_s)


def _report(name: str, error: Exception, is_outage: bool) -> None:
    if is_outage:
        log.warning("a background loop is waiting for a server", loop=name, cause=str(error) or "no answer")
    else:
        log.error("a background loop failed", loop=name, exc_info=error)
