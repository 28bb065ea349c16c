"""Replaces the states, lists and counts of all cards and devices, in one transaction."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import cast

from schemas.api import Subject
from schemas.settings import Settings
from stores.postgres import Connection, single_connection, sql
from stores.projection import Row, put_latest


@asynccontextmanager
async def relisting(settings: Settings) -> AsyncIterator[Connection]:
    """Until the block ends, projectors wait, and readers see the rows as they were."""
    async with single_connection(settings) as connection:
        async with connection.transaction():
            await sql.hold_projectors(connection)
            await sql.stop_counting_cards(connection)
            await sql.empty_listings(connection)
            await sql.resume_counting_cards(connection)
            yield cast(Connection, connection)
        await sql.analyze_tables(connection)


async def relist(connection: Connection, subject: Subject, rows: Sequence[Row]) -> None:
    """A stored row does not say when its last change was, so that is taken from the timeline if it is there."""
    found = sql.last_changed(connection, subject=subject, ids=[row.subject_id for row in rows])
    times = {(subject_id, version): at async for subject_id, version, at in found}
    await put_latest(connection, [row._replace(at=times.get((row.subject_id, row.version), row.at)) for row in rows])
