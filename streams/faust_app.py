"""A Faust app that keeps Faust's group, assignor, agent and tables, and leaves the rest to a `Host`.

Neither of Faust's own guarantees is enough: it can commit an offset before the changelog is sent, it
acknowledges an event whose agent failed, and it replays events onto tables that already hold them. So
this app delivers whole fetches, commits nothing, and recovers nothing.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Protocol, cast

import faust
from aiokafka import AIOKafkaConsumer
from faust.app.base import BootStrategy
from faust.tables.manager import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message
from faust.types.tuples import ConsumerMessage

from schemas.settings import Settings
from streams.clients import new_consumer
from streams.fetching import Batch, fetch_batches
from streams.offsets import Positions
from streams.tables import Table
from streams.topics import Topics

# A record ends either wait at once. But a partition that is left out of a fetch has to sit it out.
_FETCH_WAIT_S = 0.1
_IDLE_FETCH_WAIT_S = 0.5
# If the agent takes no batch for this long, the rest count as dropped, and are fetched again.
_DELIVERY_S = 1
# Lets commits take their next step, which needs several turns of the loop.
_BETWEEN_BATCHES_S = 0.001
_SMALL_BATCH = 500


class Host(Protocol):
    batch_size: int

    def positions(self) -> Positions:
        """The offset to fetch from, for each partition that can take a batch."""

    def process(self, batch: Batch) -> None: ...

    async def suspend(self) -> None:
        """A rebalance has begun: commit, and do no more work until `assign`."""

    async def assign(self, numbers: set[int]) -> None: ...

    def fail(self, error: BaseException) -> None: ...


class App(faust.App):
    def __init__(self, settings: Settings, group: str, host: Host) -> None:
        self.host = host
        self.simwarden = settings
        self.last_batch: Batch | None = None
        self.delivered = asyncio.Event()
        self.batches_taken = 0
        super().__init__(
            group,
            broker="kafka://",  # never dialled: `_ConsumerThread` connects with our settings
            Table=Table,
            TableManager=_TableManager,
            loop=asyncio.get_running_loop(),
            topic_partitions=settings.partitions,
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,
            stream_wait_empty=False,
            broker_session_timeout=settings.session_timeout_s,
            web_enabled=False,
        )
        self.boot_strategy = BootStrategy(self, enable_kafka_producer=False, enable_sensors=False)
        self.transport = _Transport(self.conf.broker_consumer, self)
        topics = Topics(settings.topic_prefix)
        self.stored = {
            name: cast(Table, self.Table(name, changelog_topic=self.topic(changelog, internal=True)))
            for name, changelog in topics.changelogs.items()
        }
        self.agent(self.topic(topics.events, schema=_Batches()), name="events")(self._consume)
        self.on_partitions_revoked.connect(self._on_revoked)

    async def _consume(self, stream: Any) -> None:
        async for batch in stream:
            try:
                self.host.process(batch)
            except Exception as error:  # noqa: BLE001 - Faust would log it, skip the batch and carry on
                self.host.fail(error)
            self.batches_taken += 1
            if batch is self.last_batch:
                self.delivered.set()
            elif len(batch.records) > _SMALL_BATCH:
                await asyncio.sleep(_BETWEEN_BATCHES_S)

    async def _on_revoked(self, *_arguments: Any, **_options: Any) -> None:
        await self.host.suspend()

    async def crash(self, reason: BaseException) -> None:
        self.host.fail(reason)

    def _create_directories(self) -> None:
        """Nothing is kept on disk."""

    async def _producer_flush(self, logger: Any) -> None:
        """Faust's producer is never started."""


class _Batches(faust.Schema[Any, Any]):
    def loads_key(self, app: Any, message: Message, **options: Any) -> None:
        return None

    def loads_value(self, app: Any, message: Message, **options: Any) -> Any:
        return message.value


class _TableManager(TableManager):
    """Hands partitions to the host in place of Faust's recovery. Faust's consumer never reads a changelog."""

    async def on_start(self) -> None:
        self._tables_finalized.set()
        self._tables_registered.set()

    def on_partitions_revoked(self, revoked: set[TP]) -> None:
        pass

    async def on_rebalance(
        self, assigned: set[TP], revoked: set[TP], newly_assigned: set[TP], generation_id: int = 0
    ) -> None:
        app = cast(App, self.app)
        await app.host.assign({source.partition for source in assigned})
        app.consumer.resume_partitions(assigned)
        app.flow_control.resume()
        app.consumer.resume_flow()
        await app._fetcher.maybe_start()
        app.rebalancing = False


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    """Heartbeats and fetches have a thread of their own, so a busy agent keeps its place in the group."""

    _found_nothing = False

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        app = cast(App, self.app)
        return new_consumer(
            app.simwarden, group_id=app.conf.id, partition_assignment_strategy=[app.assignor], auto_offset_reset="none"
        )

    async def fetch(self, positions: Positions, size: int) -> list[Batch]:
        return cast(list[Batch], await self.call_thread(self._fetch, positions, size))

    async def _fetch(self, positions: Positions, size: int) -> list[Batch]:
        consumer: Any = self._ensure_consumer()
        consumer._coordinator.check_errors()
        is_idle = self._found_nothing and positions and positions.keys() == consumer.assignment()
        wait_s = _IDLE_FETCH_WAIT_S if is_idle else _FETCH_WAIT_S
        consumer._fetcher._fetch_max_wait_ms = int(wait_s * 1000)
        with consumer._subscription.fetch_context():
            batches = await fetch_batches(consumer, positions, wait_s, size)
        self._found_nothing = not batches
        if batches:
            consumer._fetcher._fetch_max_wait_ms = int(_FETCH_WAIT_S * 1000)
        return batches


class _Consumer(driver.Consumer):
    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def _drain_messages(self, fetcher: Any) -> None:
        app, thread = cast(App, self.app), cast(_ConsumerThread, self._thread)
        try:
            while not (self.should_stop or fetcher.should_stop):
                if batches := await thread.fetch(app.host.positions(), app.host.batch_size):
                    await self._deliver(app, batches)
        except asyncio.CancelledError:
            app.rebalancing = False  # we are stopping, but Faust would log a crash and try to fetch again
            raise
        except Exception as error:  # noqa: BLE001
            app.host.fail(error)

    async def _deliver(self, app: App, batches: list[Batch]) -> None:
        app.last_batch = batches[-1]
        app.delivered.clear()
        unsent, taken = deque(batches), None
        while taken != (taken := app.batches_taken) and not app.delivered.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(_DELIVERY_S):
                    while unsent and self.flow_active:
                        await self.callback(self._message(unsent.popleft()))
                    await app.delivered.wait()

    def _message(self, batch: Batch) -> Message:
        source = TP(*batch.source)
        generation = self.app.consumer_generation_id
        value: Any = batch
        return ConsumerMessage(
            *source, batch.start, time.time(), 0, None, None, value, None, 0, 0, source, generation_id=generation
        )

    def track_message(self, message: Message) -> None:
        pass

    def ack(self, message: Message) -> bool:
        return False

    async def commit(self, topics: Iterable[Any] | None = None, start_new_transaction: bool = True) -> bool:
        return False

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would warn that it has never committed."""


class _Transport(driver.Transport):
    Consumer = _Consumer
