"""The servers that requests use, opened once for the life of the process."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import structlog
from redis import RedisError
from redis.asyncio import Redis

from api.keyring import Keyring
from schemas.settings import Settings
from stores.console_sessions import Sessions
from stores.migrate import apply_migrations
from stores.outbox import Record
from stores.postgres import Database, DatabaseUnavailableError, open_database
from stores.redis import open_redis
from streams.offsets import Offsets, OffsetsUnavailableError, open_offsets
from streams.publisher import Publisher, PublishError, open_publisher
from streams.topics import Topics

log = structlog.get_logger(__name__)

_CONFIRM_WITHIN_S = 5

_Answer = TypeVar("_Answer")


class NoAnswerError(Exception):
    """A server failed, or was too slow."""


@dataclass(frozen=True)
class Wakeups:
    """Set one after a commit, and the background loop of that name looks for work at once."""

    bulk: asyncio.Event = field(default_factory=asyncio.Event)
    cleanup: asyncio.Event = field(default_factory=asyncio.Event)
    controls: asyncio.Event = field(default_factory=asyncio.Event)
    outbox: asyncio.Event = field(default_factory=asyncio.Event)
    tasks: asyncio.Event = field(default_factory=asyncio.Event)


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
        return await asyncio.wait_for(asyncio.shield(task), limit_s)
    except (TimeoutError, DatabaseUnavailableError, OffsetsUnavailableError, RedisError) as error:
        raise NoAnswerError from error
    finally:
        task.cancel()
