"""Publishes the gateway consumer's events in bulk: each write takes all that came since the last one."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import structlog
from msgspec.json import Encoder

from streams.looping import still_wanted
from streams.publisher import Publisher, PublishError

log = structlog.get_logger(__name__)

_FULL = 100_000
# Each write costs the broker a flush for every partition, and the card agent a fetch.
_BETWEEN_WRITES_S = 0.025
_encode = Encoder().encode


class Outbox:
    def __init__(self, publisher: Publisher, topic: str) -> None:
        self._publisher = publisher
        self._topic = topic
        self._records: defaultdict[int, list[tuple[bytes, bytes]]] = defaultdict(list)
        self._added = asyncio.Event()
        self._written = asyncio.Event()

    def add(self, partition: int, event: Mapping[str, Any]) -> None:
        if not self._records:
            self._added.set()
        self._records[partition].append((event["card_id"].encode(), _encode(event)))

    @property
    def is_full(self) -> bool:
        """While it is, take on no more work."""
        return sum(map(len, self._records.values())) >= _FULL

    async def flush(self) -> None:
        """Wait until everything added so far has been written, or given up."""
        self._added.set()
        await self._written.wait()

    async def run(self) -> None:
        while still_wanted():
            await self._added.wait()
            self._added.clear()
            records, self._records = self._records, defaultdict(list)
            written, self._written = self._written, asyncio.Event()
            try:
                await self._publisher.publish_by_partition(self._topic, records)
            except PublishError as error:
                log.warning("answers and results were lost, so the card agent will ask again", error=str(error))
            written.set()
            await asyncio.sleep(_BETWEEN_WRITES_S)
