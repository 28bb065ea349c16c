"""What the recovery commands ask of Kafka's administration: sizes, members, and growing or deleting topics."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions
from aiokafka.errors import StaleMetadata, UnknownTopicOrPartitionError, for_code

from schemas.settings import PREFIX, Settings, SetupError
from streams.clients import admin_client, until_known
from streams.offsets import open_offsets
from streams.topics import Topics, create_topics, ensure_topics
from streams.transactions import Writer

_SESSION_SLACK_S = 1
_LOOK_S = 0.25


@until_known
async def partition_counts(settings: Settings) -> dict[str, int]:
    """Of those of our topics that exist."""
    topics = Topics(settings.topic_prefix)
    async with admin_client(settings) as admin:
        names = {*topics.configs(), topics.unfinished_restore}.intersection(await admin.list_topics())
        described = await admin.describe_topics(list(names)) if names else []
    if unknown := [topic["topic"] for topic in described if topic["error_code"]]:
        raise UnknownTopicOrPartitionError(unknown)
    return {topic["topic"]: len(topic["partitions"]) for topic in described}


async def as_installed(settings: Settings) -> Settings:
    """The settings, with the partition count that the events have. Refuses a prefix that has no topics."""
    events = Topics(settings.topic_prefix).events
    if not (count := (await partition_counts(settings)).get(events)):
        raise SetupError(f"Kafka has no topic {events}. Check {PREFIX}KAFKA_BOOTSTRAP and {PREFIX}TOPIC_PREFIX.")
    return settings.model_copy(update={"partitions": count})


async def running_workers(settings: Settings, roles: Collection[str]) -> list[str]:
    """A worker that was killed stays in its group until its session ends, so this waits that long."""
    deadline = time.monotonic() + settings.session_timeout_s + _SESSION_SLACK_S
    while running := await _with_members(settings, roles):
        if time.monotonic() > deadline:
            break
        await asyncio.sleep(_LOOK_S)
    return running


@until_known
async def _with_members(settings: Settings, roles: Collection[str]) -> list[str]:
    running = []
    async with admin_client(settings) as admin:
        for role in roles:  # one at a time, because aiokafka cannot decode a reply about several groups
            responses: Any = await admin.describe_consumer_groups([Topics(settings.topic_prefix).group(role)])
            code, group, _, _, _, members, *_ = responses[0].groups[0]
            if code:
                raise for_code(code)(group)
            if members:
                running.append(role)
    return running


@until_known
async def with_records(settings: Settings, counts: dict[str, int]) -> list[str]:
    """Those of the topics that have ever been written to."""
    async with open_offsets(settings) as offsets:
        ends = await offsets.ends(TopicPartition(name, n) for name, count in counts.items() for n in range(count))
    return sorted({log.topic for log, end in ends.items() if end})


async def grow(settings: Settings, names: Collection[str], count: int) -> None:
    counts = await partition_counts(settings)
    if smaller := {name: NewPartitions(count) for name in names if counts[name] < count}:
        async with admin_client(settings) as admin:
            await admin.create_partitions(smaller)
    await _await_counts(settings, dict.fromkeys(names, count))


@asynccontextmanager
async def fresh_topics(settings: Settings) -> AsyncIterator[None]:
    """Replace our topics with empty ones. No role can start until one such block has ended without an error."""
    topics = Topics(settings.topic_prefix)
    marker = topics.unfinished_restore
    if marker not in await partition_counts(settings):
        async with admin_client(settings) as admin:
            await create_topics(admin, settings, {marker: (1, {})})
        await _await_counts(settings, {marker: 1})
    await _delete(settings, topics.configs())
    await ensure_topics(settings, restoring=True)
    yield
    await _delete(settings, [marker])


@asynccontextmanager
async def fenced_writer(settings: Settings, group: str, number: int) -> AsyncIterator[Writer]:
    """The writer of the partition's worker. Each of the two fences the other."""
    writer = Writer(settings, group, TopicPartition(Topics(settings.topic_prefix).events, number))
    try:
        await writer.fence()
        yield writer
    finally:
        await writer.close()


async def _delete(settings: Settings, names: Collection[str]) -> None:
    if existing := (await partition_counts(settings)).keys() & names:
        async with admin_client(settings) as admin:
            response: Any = await admin.delete_topics(list(existing))
        for name, code, *_ in response.topic_error_codes:
            if code:
                raise SetupError(f"Kafka refused to delete the topic {name}: {for_code(code).__name__}.")
        await _await_counts(settings, dict.fromkeys(existing, 0))


@until_known
async def _await_counts(settings: Settings, wanted: dict[str, int]) -> None:
    counts = await partition_counts(settings)
    if any(counts.get(name, 0) != count for name, count in wanted.items()):
        raise StaleMetadata("the brokers do not show the change to the topics")
