"""What each of the projector's topics becomes in PostgreSQL, and the sink that writes it there."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

import structlog

from agents.letters import parse_letter
from schemas import metrics
from stores import projection, reports
from stores.letters import write_letters
from stores.offsets import Moves, OffsetsMovedError, Source, stored_offsets
from stores.postgres import Database, DatabaseUnavailableError
from stores.projection import Row, UnusableRecordError
from streams.follower import Batch

log = structlog.get_logger(__name__)

_RETRY_S = 0.5

_Parsed = TypeVar("_Parsed")


class Projection(Generic[_Parsed]):
    """A follower's sink. It waits for as long as PostgreSQL is away, and skips records that it cannot use."""

    def __init__(
        self,
        database: Database,
        source: Source,
        parse: Callable[[Any], _Parsed],
        store: Callable[[Database, list[_Parsed], Moves], Awaitable[None]],
    ) -> None:
        self._database = database
        self._source = source
        self._parse = parse
        self._store = store
        self._log = log.bind(source=source)
        self._outage_reported = False

    async def offsets(self) -> dict[int, int]:
        while True:
            try:
                return await stored_offsets(self._database, self._source)
            except DatabaseUnavailableError as error:
                await self._wait_out(error)

    async def write(self, batches: list[Batch]) -> bool:
        moves = {batch.partition: (batch.start, batch.end) for batch in batches}
        records = self._usable(batches)
        try:
            with metrics.PROJECTION_SECONDS.labels(self._source).time():
                await self._store(self._database, records, moves)
        except OffsetsMovedError:
            self._log.info("the stored offsets have moved, so reading resumes from them")
            return False
        except DatabaseUnavailableError as error:
            await self._wait_out(error)
            return False
        metrics.PROJECTED.labels(self._source).inc(len(records))
        if self._outage_reported:
            self._log.info("PostgreSQL is back")
            self._outage_reported = False
        return True

    def _usable(self, batches: list[Batch]) -> list[_Parsed]:
        parsed = []
        for batch in batches:
            for offset, value in batch.records:
                try:
                    parsed.append(self._parse(value))
                except UnusableRecordError as error:
                    self._log.warning("skipped a record", partition=batch.partition, offset=offset, cause=str(error))
        return parsed

    async def _wait_out(self, error: DatabaseUnavailableError) -> None:
        if not self._outage_reported:
            self._log.warning("waiting for PostgreSQL", cause=str(error))
            self._outage_reported = True
        await asyncio.sleep(_RETRY_S)


def projections(database: Database) -> dict[Source, Projection[Any]]:
    return {
        "changes": Projection(database, "changes", projection.parse_change, _write_changes),
        "reports": Projection(database, "reports", reports.parse_report, reports.write_reports),
        "letters": Projection(database, "letters", parse_letter, write_letters),
    }


async def _write_changes(database: Database, rows: list[Row], moves: Moves) -> None:
    try:
        await projection.write_changes(database, rows, moves)
    except UnusableRecordError:
        unusable = await projection.find_unusable(database, rows)
        for index, cause in unusable.items():
            log.warning("skipped a change", subject_id=rows[index].subject_id[:64], cause=cause)
        await _write_changes(database, [row for index, row in enumerate(rows) if index not in unusable], moves)
