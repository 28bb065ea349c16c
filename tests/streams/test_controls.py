"""A worker's copy of what operators have set."""

import asyncio

from aiokafka import AIOKafkaConsumer

from streams import controls
from streams.clients import REQUEST_TIMEOUT_S
from streams.topics import ensure_topics


async def test_a_worker_does_not_wait_out_an_idle_fetch_to_start(settings, monkeypatch):
    end_offsets = AIOKafkaConsumer.end_offsets

    async def after_any_fetch(consumer, partitions):
        if consumer.assignment():
            await consumer.getmany(timeout_ms=200)
        return await end_offsets(consumer, partitions)

    monkeypatch.setattr(AIOKafkaConsumer, "end_offsets", after_any_fetch)
    monkeypatch.setattr(controls, "_IDLE_FETCH_MS", 2 * REQUEST_TIMEOUT_S * 1000)
    await ensure_topics(settings)
    async with asyncio.timeout(REQUEST_TIMEOUT_S - 5), controls.follow_controls(settings) as live:
        assert live.controls.version == 0
