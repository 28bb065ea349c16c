"""Trouble at the broker leaves no client stuck, and its absence leaves the log quiet."""

import asyncio
import logging
import os

import pytest
from aiokafka import TopicPartition
from aiokafka.errors import GroupCoordinatorNotAvailableError, ProducerFenced
from structlog.testing import capture_logs

from streams import changelog, transactions
from streams.clients import new_consumer, started
from streams.offsets import open_offsets
from streams.publisher import PublishError, open_publisher
from streams.repeats import KafkaRepeats
from streams.transactions import CommitTimeoutError, Writer
from tests.support.api import api_of
from tests.support.kafka import card
from tests.support.waiting import async_wait_for, wait_for


async def test_a_publisher_goes_on_after_a_batch_that_failed(kafka, settings):
    """The failure leaves a gap in the producer's sequence numbers, as does a long wait for a leader."""
    topic = kafka.topics.events
    async with open_publisher(settings) as publisher:
        await publisher.publish_by_partition(topic, {0: [(b"k", b"before")]})
        with pytest.raises(PublishError):
            await publisher.publish_by_partition(topic, {0: [(b"k", os.urandom(2_000_000))]})
        await asyncio.gather(*(publisher.publish_by_partition(topic, {0: [(b"k", b"after")]}) for _ in range(3)))
    wait_for(lambda: [record.value() for record in kafka.records(topic)] == [b"before", *[b"after"] * 3])


async def test_clients_close_while_the_broker_is_away(kafka, settings, stack, monkeypatch, caplog):
    """A worker exits only once they have, and with the error that ended it."""
    events = TopicPartition(kafka.topics.events, 0)
    writer, records = Writer(settings, "group", events), {events: [(b"k", b"v")]}
    await writer.fence()
    await writer.commit(records, 1)
    # It spends nearly all of an outage backing off.
    async with started(new_consumer(settings, retry_backoff_ms=60_000)) as consumer:
        consumer.assign([events])
        await consumer.getone()
        reading = asyncio.create_task(consumer.getone())
        stack.kafka.kill()
        await async_wait_for(lambda: "Failed fetch" in caplog.text)
        reading.cancel()
    monkeypatch.setattr(transactions, "_DEADLINE_S", 0.2)
    with pytest.raises(CommitTimeoutError):
        await writer.commit(records, 2)
    await writer.close()


async def test_a_restore_says_where_a_transaction_is_hanging(kafka, settings, monkeypatch):
    monkeypatch.setattr(changelog, "_STALLED_AFTER_S", 0.1)
    topic, hanging = kafka.topics.changelogs["cards"], kafka.producer(**{"transactional.id": settings.topic_prefix})
    hanging.init_transactions(60)
    hanging.begin_transaction()
    kafka.publish(b"row", producer=hanging, topic=topic, key="a", partition=0)
    async with open_offsets(settings) as offsets:
        with capture_logs() as logs:
            restoring = asyncio.create_task(changelog.Changelog(settings, offsets, "group", 0, 1).restore())
            await async_wait_for(lambda: any(entry.get("offsets") == {f"{topic}-0": 0} for entry in logs))
        hanging.abort_transaction(60)
        assert (await restoring).shards["cards"].rows == {}


def test_transactions_on_a_healthy_broker_are_not_retried(kafka, spawn):
    worker = spawn("cards", commit_interval_s=0.01).wait_ready()
    for wave in range(25):
        kafka.publish(*(card(f"{wave}-{number}") for number in range(12)))
        wait_for(lambda wave=wave: len(kafka.changes()) == 12 * (wave + 1))
    assert "NotEnoughReplicas" not in worker.log()


def test_a_complaint_that_lasts_is_logged_every_ten_seconds():
    repeats = KafkaRepeats()

    def shown(name, line, message="failed"):
        fields = {"name": name, "lineno": line, "levelno": logging.ERROR, "msg": message}
        return [at for at in range(100, 125) if repeats.filter(logging.makeLogRecord(fields | {"created": at}))]

    assert shown("aiokafka.producer.sender", 1) == shown("aiokafka.producer.sender", 2) == [100, 110, 120]
    assert len(shown("streams.partition", 1)) == 25
    assert shown("aiokafka.consumer", 3, f"failed: {GroupCoordinatorNotAvailableError()}") == [110, 120]


@pytest.mark.parametrize(
    ("kind", "error", "shown"),
    [("Future", ProducerFenced(), False), ("Future", KeyError(), True), ("Task", ProducerFenced(), True)],
)
def test_a_failed_batch_is_not_logged_again_for_each_of_its_futures(kind, error, shown):
    fields = {"name": "asyncio", "msg": f"{kind} exception was never retrieved", "exc_info": (type(error), error, None)}
    assert KafkaRepeats().filter(logging.makeLogRecord(fields)) == shown


def test_every_role_starts_while_redis_is_down(kafka, spawn, stack, sandbox, env):
    stack.redis.kill()
    api = api_of(spawn("cards", "gateway", "projector", "api", api_port=0, **sandbox.env), env)
    api.publish(card("a"))
    api.act("stop", "a")
    wait_for(lambda: api.card("a")["network_status"] == 0)
