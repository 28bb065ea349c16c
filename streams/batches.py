"""Packs records into aiokafka's batches, without the future and the wrappers that it spends on each record."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.default_records import DefaultRecordBatch

from streams.processor import Outgoing
from streams.topics import MAX_BATCH_BYTES, is_compressed

_NO_HEADERS: Any = []
_CLOSE_WITHIN_S = 2


async def send_in_batches(producer: AIOKafkaProducer, destination: TopicPartition, records: Iterable[Outgoing]) -> None:
    """Returns once every batch has arrived. aiokafka would commit a transaction without checking that."""
    for batch in _batches(producer, destination.topic, records):
        await (await producer.send_batch(batch, destination.topic, partition=destination.partition))


async def abandon(producer: AIOKafkaProducer) -> None:
    """Close it, and give up what it cannot deliver at once. Its own `stop` waits for as long as a broker is away."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_CLOSE_WITHIN_S):
            await producer.stop()
    # The sender answers one cancellation by waiting for its requests, and the next by cancelling one of them.
    sender: Any = producer._sender.sender_task
    while sender and sender.cancel():
        await asyncio.wait([sender], timeout=0.01)
    await producer.client.close()


def _batches(producer: AIOKafkaProducer, topic: str, records: Iterable[Any]) -> Iterator[Any]:
    codec = DefaultRecordBatch.CODEC_ZSTD if is_compressed(topic) else DefaultRecordBatch.CODEC_NONE
    is_transactional = producer._txn_manager.transactional_id is not None
    new_batch = partial(BatchBuilder, MAX_BATCH_BYTES, codec, is_transactional=is_transactional)
    now_ms = int(time.time() * 1000)
    batch, count = new_batch(), 0
    append = batch._builder.append  # the compiled builder
    for record in records:
        if len(record) == 2:
            key, value = record
            timestamp_ms, headers = now_ms, _NO_HEADERS
        else:
            key, value, timestamp_ms, headers = record
        while append(count, timestamp_ms or now_ms, key, value, headers) is None:
            batch._relative_offset = count
            yield batch
            batch, count = new_batch(), 0
            append = batch._builder.append
        count += 1
    if count:
        batch._relative_offset = count
        yield batch
