"""The servers that requests use, opened once for the life of the process."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import structlog
from redis import RedisError
from redis.asyncio import Redis

from api.keyring import Keyring
from api.replies import ApiError, Failure
from schemas.settings import PREFIX, Settings
from stores.console_sessions import Sessions
from stores.migrate import apply_migrations
from stores.outbox import Record
from stores.postgres import Database, DatabaseUnavailableError, open_database
from stores.redis import open_redis
from streams.bell import Bell
from streams.offsets import Offsets, OffsetsUnavailableError, open_offsets
from streams.publisher import Publisher, PublishError, open_publisher
from streams.topics import Topics

log = structlog.get_logger(__name__)

_CONFIRM_WITHIN_S = 5
_REDIS_WITHIN_S = 2

_Answer = TypeVar("_Answer")


class NoAnswerError(Exception):
    """A server failed, or was too slow."""


@dataclass(frozen=True)
class Wakeups:
    """Ring one after a commit, and the background loop of that name looks for work at once."""

    bulk: Bell = field(default_factory=Bell)
    cleanup: Bell = field(default_factory=Bell)
    controls: Bell = field(default_factory=Bell)
    outbox: Bell = field(default_factory=Bell)
    tasks: Bell = field(default_factory=Bell)


@dataclass(frozen=True)
class Services:
    settings: Settings
    topics: Topics
    database: Database
    publisher: Publisher
    offsets: Offsets
    redis: Redis | None
    keyring: Keyring
    wake: Wakeups = field(default_factory=Wakeups)

    @property
    def sessions(self) -> Sessions:
        return Sessions(self.database, self.settings.need("admin_token"))

    async def send_events(self, records: list[Record]) -> None:
        """Raises `PublishError`."""
        await confirmed(self.publisher.publish(self.topics.events, records))


@asynccontextmanager
async def open_services(settings: Settings) -> AsyncIterator[Services]:
    for migration in await apply_migrations(settings):
        log.info("applied a migration", migration=migration)
    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(open_database(settings, "api"))
        yield Services(
            settings=settings,
            topics=Topics(settings.topic_prefix),
            database=database,
            keyring=Keyring(database),
            publisher=await stack.enter_async_context(open_publisher(settings)),
            offsets=await stack.enter_async_context(open_offsets(settings)),
            redis=await stack.enter_async_context(open_redis(settings)) if settings.redis_url else None,
        )


async def confirmed(publishing: Awaitable[None]) -> None:
    """Raises `PublishError` sooner than the publisher would, since a caller or a transaction is waiting."""
    try:
        async with asyncio.timeout(_CONFIRM_WITHIN_S):
            await publishing
    except TimeoutError:
        raise PublishError(f"Kafka did not confirm the write within {_CONFIRM_WITHIN_S} s") from None


async def within(limit_s: float, question: Awaitable[_Answer]) -> _Answer:
    """The answer, or `NoAnswerError` in at most `limit_s`."""
    task = asyncio.ensure_future(question)
    try:
        # Shielded, because a cancelled query waits for its server to confirm, and that server may be hanging.
        async with asyncio.timeout(limit_s):
            return await asyncio.shield(task)
    except (TimeoutError, DatabaseUnavailableError, OffsetsUnavailableError, RedisError) as error:
        raise NoAnswerError from error
    finally:
        task.cancel()


async def ask_redis(services: Services, question: Callable[[Redis, str], Awaitable[_Answer]]) -> _Answer:
    """`question` gets the client and the keys' prefix. Raises `ApiError` without Redis."""
    if services.redis is None:
        raise ApiError(Failure.REDIS_UNAVAILABLE, f"{PREFIX}REDIS_URL is not set. Polling is paused without Redis.")
    try:
        return await within(_REDIS_WITHIN_S, question(services.redis, services.settings.topic_prefix))
    except NoAnswerError:
        raise ApiError(Failure.REDIS_UNAVAILABLE, "Redis is unavailable, so polling is paused.") from None
