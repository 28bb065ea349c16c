"""The `gateway` role: reads commands and polls, calls the carrier, and publishes what it says as events."""

import asyncio
from collections.abc import Callable

import msgspec
import structlog
from pydantic import TypeAdapter, ValidationError

from agents.gateway.carrier import open_carrier
from agents.gateway.dispatcher import Dispatcher
from agents.gateway.outbox import Outbox
from agents.heartbeat import beating
from schemas.commands import Command
from schemas.parsing import describe
from schemas.polls import Polls
from schemas.settings import Settings
from stores.limits import Limits
from stores.redis import open_redis
from streams.controls import follow_controls
from streams.inbox import LAST_COMMIT_S, open_inbox
from streams.looping import still_wanted
from streams.memory import collect_seldom
from streams.publisher import open_publisher
from streams.topics import Topics

log = structlog.get_logger(__name__)

_parse_command = TypeAdapter(Command).validate_json
_parse_polls = msgspec.json.Decoder(Polls).decode


async def run(settings: Settings, ready: Callable[[], None]) -> None:
    collect_seldom()
    async with (
        open_carrier(settings) as carrier,
        open_redis(settings) as redis,
        open_publisher(settings) as publisher,
        follow_controls(settings) as live,
    ):
        outbox = Outbox(publisher, Topics(settings.topic_prefix).events)
        dispatcher = Dispatcher(carrier, Limits(redis, settings.topic_prefix), live, outbox)
        async with beating(settings, "gateway", dispatcher.tally.report):
            await _serve(settings, dispatcher, outbox, ready)


async def _serve(settings: Settings, dispatcher: Dispatcher, outbox: Outbox, ready: Callable[[], None]) -> None:
    # Not a task group, because the dispatcher must outlive our cancellation to finish its calls.
    calling = asyncio.create_task(dispatcher.run())
    reading = asyncio.create_task(_read(settings, dispatcher, outbox, ready))
    try:
        await asyncio.wait([calling, reading], return_when=asyncio.FIRST_COMPLETED)
    finally:
        reading.cancel()
        await asyncio.wait([reading], timeout=LAST_COMMIT_S)  # its last records must be given back too
        dispatcher.stop()
        await asyncio.wait([calling, reading])
        for task in (calling, reading):
            if not task.cancelled():
                task.result()


async def _read(settings: Settings, dispatcher: Dispatcher, outbox: Outbox, ready: Callable[[], None]) -> None:
    def on_assigned(partitions: set[int]) -> None:
        dispatcher.assign(partitions)
        ready()

    topics = Topics(settings.topic_prefix)
    async with open_inbox(settings, [topics.commands, topics.polls], topics.group("gateway"), on_assigned) as inbox:
        while still_wanted():
            if outbox.is_full:
                await outbox.flush()
            for topic, partition, record in await inbox.take():
                try:
                    if topic == topics.polls:
                        dispatcher.polls.submit(_parse_polls(record), partition)
                    else:
                        dispatcher.commands.submit(_parse_command(record), partition)
                except (ValueError, OverflowError) as error:
                    cause = describe(error) if isinstance(error, ValidationError) else str(error)
                    log.error("skipped a record that cannot be read", topic=topic, cause=cause)
                dispatcher.wake()
