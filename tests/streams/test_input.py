"""Records as upstream systems really publish them, and bad ones."""

import asyncio
import gc
import json
import time
from datetime import datetime

import pytest
from aiokafka import TopicPartition
from aiokafka.consumer.fetcher import PartitionRecords

from streams.clients import new_consumer, started
from streams.fetching import fetch_batches
from tests.support.kafka import card, event, moment, unverified
from tests.support.waiting import wait_for


def test_every_codec_any_partition_and_no_key(kafka, spawn):
    codecs = ["none", "gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        producer = kafka.producer(**{"compression.type": codec, "linger.ms": 50})
        for number in range(kafka.partitions):
            name = f"{codec}-{number}"
            kafka.publish(card(name), *unverified(name, 3), producer=producer, partition=number, key=None)
    spawn("cards")
    expected = {f"{codec}-{number}" for codec in codecs for number in range(kafka.partitions)}
    wait_for(lambda: {command["card_id"] for command in kafka.commands()} == expected)
    for record in kafka.records(kafka.topics.commands):
        assert record.partition() == kafka.home(record.key().decode())


def test_a_forwarded_record_keeps_its_time(kafka, spawn):
    published_ms = int(time.time() - 3600) * 1000
    kafka.publish(card("a"), partition=(kafka.home("a") + 1) % kafka.partitions, timestamp=published_ms)
    spawn("cards")
    assert datetime.fromisoformat(wait_for(kafka.changes)[0]["at"]).timestamp() * 1000 == published_ms


def test_aborted_records_do_not_count(kafka, spawn):
    kafka.publish(card("a"), *unverified("a"))
    upstream = kafka.producer(**{"transactional.id": f"{kafka.topics.prefix}-upstream"})
    upstream.init_transactions(30)
    for end in (upstream.abort_transaction, upstream.commit_transaction, upstream.abort_transaction):
        upstream.begin_transaction()
        kafka.publish(*unverified("a"), producer=upstream)
        end(30)
    spawn("cards")
    kafka.wait_until_processed()
    assert kafka.state("a")["reversal_count"] == 2


def test_bad_records_become_dead_letters_and_change_nothing(kafka, spawn):
    def usage(value):
        return b'{"type":"carddata","event_id":"u","card_id":"a","used_mb":%s}' % value

    oversized = json.dumps(event("realname", "a", verified=False, padding="x" * 900_000)).encode()
    bad = {
        b'{"type":': "Invalid JSON",
        b"\xff\xfe": "Invalid JSON",
        None: "Invalid JSON",
        b"[" * 5000: "recursion limit",
        usage(b"NaN"): "used_mb: Input should be a number",
        usage(b"1e400"): "used_mb: Input should be a number",
        usage(b"9" * 400): "used_mb: Input should be a number",
        json.dumps(event("realname", "a", verified="no")).encode(): "verified: Input should be a valid boolean",
        json.dumps(event("reboot", "a")).encode(): "type: unknown event type 'reboot'",
        json.dumps(unverified("a", at=moment(time.time() + 3600))[0]).encode(): "ahead of the clock",
        json.dumps(unverified(stranger(kafka))[0]).encode(): "is not registered",
        oversized: "over the limit of 64 KiB",
    }
    home = kafka.home("a")
    kafka.publish(card("a"), *bad, partition=home, key="a")
    worker = spawn("cards")
    kafka.wait_until_processed()

    letters = kafka.dead_letters()
    assert [letter["value"] for letter in letters] == [value and value[: 64 * 1024] for value in bad]
    for offset, (letter, cause) in enumerate(zip(letters, bad.values(), strict=True), 1):
        assert cause in letter["cause"]
        origin = (letter["key"], letter["topic"], letter["partition"], letter["offset"])
        assert origin == (b"a", kafka.topics.events, str(home), str(offset))
    assert letters[-1]["size"] == str(len(oversized))
    assert [change["kind"] for change in kafka.changes()] == ["registered"]
    kafka.publish(*unverified("a", 3))
    assert wait_for(kafka.commands)[0]["command_id"] == "a:1"
    assert worker.poll() is None


def stranger(kafka):
    return next(f"x{n}" for n in range(100) if kafka.home(f"x{n}") == kafka.home("a"))


def test_a_bug_that_one_record_triggers_leaves_its_card_unchanged(kafka, spawn_faulty):
    kafka.publish(card("a"), event("card_status", "a", status="stopped"), *unverified("a"))
    spawn_faulty("bug_in_a_rule")
    kafka.wait_until_processed()
    assert [letter["cause"] for letter in kafka.dead_letters()] == ["internal error: ZeroDivisionError('a bug')"]
    assert (kafka.state("a")["network_status"], kafka.state("a")["reversal_count"]) == (1, 1)


@pytest.mark.parametrize("assume", [True, False])
def test_timers_and_device_members_survive_a_restart(kafka, spawn, assume):
    options = {"assume_commands_succeed": assume, "command_timeout_s": 1, "command_backoff_s": 0.1}
    worker = spawn("cards", **options)
    pool = [{"package_id": "p1", "limit_mb": 100}]
    kafka.publish(event("device", device_id="d", packages=pool))
    kafka.publish(*(card(name, device_id="d", packages=[]) for name in ("stays", "leaves")))
    kafka.publish(event("card", "leaves", device_id=None, packages=pool))
    kafka.wait_until_processed()
    kafka.publish(event("package", device_id="d", package_id="p1", expires_at=moment(time.time() + 1.5)))
    kafka.wait_until_processed()
    assert worker.terminate() == 0

    spawn("cards", **options)
    first = wait_for(kafka.commands)[0]
    assert (first["command_id"], first["reason"], first["cause"]) == ("stays:1", "no_package", "package_expiry")
    if assume:
        wait_for(lambda: kafka.state("stays")["stop_reason"] == "no_package")
    else:
        wait_for(lambda: [(c["command_id"], c["attempt"]) for c in kafka.commands()][1:2] == [("stays:1", 2)])
    assert {command["card_id"] for command in kafka.commands()} == {"stays"}


def fetches_in_memory():
    return sum(type(each) is PartitionRecords for each in gc.get_objects())


async def test_a_fetch_is_freed_without_a_garbage_collection(kafka, settings):
    kafka.publish(card("a"), partition=0)
    source = TopicPartition(kafka.topics.events, 0)
    gc.collect()
    gc.disable()
    try:
        async with started(new_consumer(settings)) as consumer:
            consumer.assign([source])
            while not (batches := await fetch_batches(consumer, {source: 0}, timeout_s=1)):
                pass
            assert [record.key for record in batches[0].records] == [b"a"]
            assert not fetches_in_memory()
            # One that was fetched ahead, and is dropped because the reader goes back.
            kafka.publish(card("b"), partition=0)
            await asyncio.to_thread(wait_for, fetches_in_memory)
            while not await fetch_batches(consumer, {source: 0}, timeout_s=1):
                pass
            assert not fetches_in_memory()
    finally:
        gc.enable()


async def test_a_fetch_is_handed_over_in_batches_of_the_size_asked_for(kafka, settings):
    for number in range(5):
        kafka.publish(card(f"c{number}"), partition=0)
    source, position, keys = TopicPartition(kafka.topics.events, 0), 0, []
    async with started(new_consumer(settings)) as consumer:
        consumer.assign([source])
        while position < 5:
            for batch in await fetch_batches(consumer, {source: position}, timeout_s=1, size=2):
                keys.append([record.key for record in batch.records])
                position = batch.end
    assert keys == [[b"c0", b"c1"], [b"c2", b"c3"], [b"c4"]]
