"""The projector: keeps PostgreSQL in step with the changes, reports and dead-letters topics, and runs alerts."""

import asyncio
from collections.abc import Callable

import structlog

from agents.alerts.watch import watch
from agents.heartbeat import beating
from agents.projections import projections
from schemas.settings import Settings
from stores.migrate import apply_migrations
from stores.postgres import open_database
from streams.follower import follow
from streams.topics import Topics

log = structlog.get_logger(__name__)


async def run(settings: Settings, ready: Callable[[], None]) -> None:
    topics = Topics(settings.topic_prefix)
    for migration in await apply_migrations(settings):
        log.info("applied a migration", migration=migration)
    joined = asyncio.Semaphore(0)
    async with open_database(settings) as database, beating(settings, "projector"):
        changes, progress, letters = projections(database).values()
        # A consumer each, so that reports never wait behind a backlog of changes.
        followers = [
            follow(settings, topics.changes, topics.group("projector"), changes, joined.release),
            follow(settings, topics.reports, topics.group("projector.reports"), progress, joined.release),
            follow(
                settings, topics.dead_letters, topics.group("projector.letters"), letters, joined.release, whole=True
            ),
        ]
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(watch(settings, database))
                for follower in followers:
                    group.create_task(follower)
                for _ in followers:
                    await joined.acquire()
                ready()
        except ExceptionGroup as failures:
            # The command line shows a `SetupError` as one line, but would not look inside a group.
            raise failures.exceptions[0] from None
