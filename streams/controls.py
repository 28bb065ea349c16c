"""The settings topic: publishes what operators set, and keeps a worker's copy up to date."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import structlog
from aiokafka import AIOKafkaConsumer, TopicPartition
from pydantic import ValidationError

from schemas.controls import Controls
from schemas.parsing import describe
from schemas.settings import Settings
from streams.clients import new_consumer, started
from streams.looping import still_wanted
from streams.publisher import Publisher
from streams.topics import Topics

log = structlog.get_logger(__name__)

_KEY = b"controls"
_IDLE_FETCH_MS = 5000


class LiveControls:
    """`controls` and `settings` are replaced, never changed, so `is` tells whether they are new."""

    def __init__(self, settings: Settings) -> None:
        self._given = settings
        self.controls = Controls()
        self.settings = settings

    def update(self, controls: Controls) -> None:
        if controls.version > self.controls.version:
            self.controls = controls
            channels = self._given.channels | controls.channels
            self.settings = self._given.model_copy(update={"channels": channels, "safety": controls.safety})


async def publish_controls(publisher: Publisher, topics: Topics, controls: Controls) -> None:
    await publisher.publish(topics.settings, [(_KEY, controls.model_dump_json().encode())])


@asynccontextmanager
async def follow_controls(settings: Settings) -> AsyncIterator[LiveControls]:
    """Yields once the topic has been read to its end. If following it fails later, so does the block."""
    live = LiveControls(settings)
    source = TopicPartition(Topics(settings.topic_prefix).settings, 0)
    async with started(new_consumer(settings, fetch_max_wait_ms=_IDLE_FETCH_MS)) as consumer:
        # Before any fetch, because Kafka answers in order, and an idle fetch takes its whole wait.
        end = (await consumer.end_offsets([source]))[source]
        consumer.assign([source])
        while await consumer.position(source) < end:
            await _read(consumer, live)
        block = asyncio.current_task()
        assert block is not None
        following = asyncio.create_task(_follow(consumer, live))
        following.add_done_callback(lambda task: task.cancelled() or block.cancel())
        try:
            yield live
        finally:
            if following.done():
                following.result()
            following.cancel()


async def _follow(consumer: AIOKafkaConsumer, live: LiveControls) -> None:
    while still_wanted():
        await _read(consumer, live)


async def _read(consumer: AIOKafkaConsumer, live: LiveControls) -> None:
    for records in (await consumer.getmany(timeout_ms=_IDLE_FETCH_MS)).values():
        for record in records:
            try:
                live.update(Controls.model_validate_json(record.value or b""))
            except ValidationError as error:
                log.error("skipped a record on the settings topic", offset=record.offset, cause=describe(error))
