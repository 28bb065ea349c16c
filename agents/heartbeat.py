"""A worker's task that tells Redis that it is alive, and leaves its figures there. No work ever waits for it."""

import asyncio
import os
import secrets
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from redis import RedisError

from schemas.figures import Heartbeat, WorkerRole
from schemas.settings import Settings
from stores.figures import Figures
from stores.redis import optional_redis
from streams.looping import repeat

_BEAT_S = 1
_TIMEOUT_S = 2
# After this long, a role that has lost a worker is taken to have been scaled down.
_MOURN_S = 3600
_OUTAGES = (RedisError, TimeoutError)

Report = Callable[[Figures, Heartbeat], Awaitable[None]]


@asynccontextmanager
async def beating(settings: Settings, role: WorkerRole, report: Report | None = None) -> AsyncIterator[None]:
    """Calls `report` with each beat, and once more at a clean stop. With no Redis set, it does nothing."""
    async with optional_redis(settings) as redis:
        if redis is None:
            yield
            return
        heart = _Heart(Figures(redis, settings.topic_prefix), role, settings.session_timeout_s, report)
        task = asyncio.create_task(repeat(f"{role} heartbeat", heart.beat, _BEAT_S, outages=_OUTAGES))
        failed = False
        try:
            yield
        except Exception:
            failed = True
            raise
        finally:
            task.cancel()
            await asyncio.wait([task])
            if not failed:
                await heart.leave()


class _Heart:
    def __init__(self, figures: Figures, role: WorkerRole, lifetime_s: float, report: Report | None) -> None:
        self._figures = figures
        self._role = role
        self._lifetime_s = max(3 * _BEAT_S, lifetime_s)
        self._report = report
        # A restarted container has the same host name and process id.
        self._worker = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(3)}"
        self._started_at = time.time()

    async def beat(self) -> None:
        async with asyncio.timeout(_TIMEOUT_S):
            await self._beat()

    async def leave(self) -> None:
        with suppress(*_OUTAGES):
            async with asyncio.timeout(_TIMEOUT_S):
                await self._beat()
                await self._figures.forget_worker(self._worker)

    async def _beat(self) -> None:
        now = time.time()
        beat = Heartbeat(self._worker, self._role, self._started_at, now, now + self._lifetime_s)
        if self._report:
            await self._report(self._figures, beat)
        await self._figures.put_heartbeat(beat)
        for other in await self._figures.heartbeats():
            # One that fell silent before we started has been replaced by us.
            if other.role == self._role and other.expires_at < now and other.at < max(self._started_at, now - _MOURN_S):
                await self._figures.forget_worker(other.worker)
