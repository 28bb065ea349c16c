"""Publishes records outside a transaction, for the API and the gateway consumer."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError

from schemas.settings import Settings
from streams.batches import abandon, send_in_batches
from streams.clients import REQUEST_TIMEOUT_S, connection, started
from streams.processor import partition_of
from streams.topics import MAX_BATCH_BYTES

# Up to this many are sent singly, which costs more for each, but lets them share a request with other callers'.
_FEW_RECORDS = 50


class PublishError(Exception):
    """Kafka did not confirm the records. Some of them may still arrive."""


class Publisher:
    """A batch that fails leaves a gap in its producer's sequence numbers, and the broker then refuses all that
    follow. A long outage is enough to cause that, so a producer that has had an error is replaced."""

    def __init__(self, settings: Settings, producer: AIOKafkaProducer) -> None:
        self._settings = settings
        self._producer = producer
        self._has_failed = False
        self._replacing = asyncio.Lock()

    async def publish(self, topic: str, records: Sequence[tuple[bytes, bytes]]) -> None:
        """Write (key, value) pairs, in order for each key. Returns once every replica in sync has them."""
        if len(records) > _FEW_RECORDS:
            by_partition = defaultdict(list)
            for record in records:
                by_partition[partition_of(record[0], self._settings.partitions)].append(record)
            await self.publish_by_partition(topic, by_partition)
            return
        async with self._confirmed() as producer:
            deliveries = {await producer.send(topic, value, key) for key, value in records}
            await asyncio.gather(*deliveries)

    async def publish_by_partition(self, topic: str, records: Mapping[int, Iterable[tuple[bytes, bytes]]]) -> None:
        """The same, in bulk, for a caller that knows each record's partition."""
        async with self._confirmed() as producer:
            await asyncio.gather(
                *(send_in_batches(producer, TopicPartition(topic, number), records[number]) for number in records)
            )

    async def close(self) -> None:
        await abandon(self._producer)

    @asynccontextmanager
    async def _confirmed(self) -> AsyncIterator[AIOKafkaProducer]:
        producer = None
        try:
            # An idempotent producer retries for as long as the broker is away.
            async with asyncio.timeout(REQUEST_TIMEOUT_S):
                producer = await self._usable_producer()
                yield producer
        except (KafkaError, TimeoutError) as error:
            if isinstance(error, KafkaError) and producer is self._producer:
                self._has_failed = True
            raise PublishError(f"Kafka did not confirm the write: {error!r}") from error

    async def _usable_producer(self) -> AIOKafkaProducer:
        async with self._replacing:
            if self._has_failed:
                await self.close()
                self._producer = _new_producer(self._settings)
                await self._producer.start()
                self._has_failed = False
            return self._producer


def _new_producer(settings: Settings) -> AIOKafkaProducer:
    return AIOKafkaProducer(**connection(settings), enable_idempotence=True, max_batch_size=MAX_BATCH_BYTES)


@asynccontextmanager
async def open_publisher(settings: Settings) -> AsyncIterator[Publisher]:
    async with started(_new_producer(settings)) as producer:
        publisher = Publisher(settings, producer)
        try:
            yield publisher
        finally:
            await publisher.close()
