"""Reads cards and devices from the read model. States pass through whole, with whatever fields they have."""

from collections.abc import AsyncIterator, Collection
from typing import Any

import msgspec

from schemas.api import CardFilters, Page, Paging, Subject
from stores.listings import LISTINGS
from stores.postgres import Connection, Database, sql

Document = dict[str, Any]

_IDS_AT_ONCE = 20_000


async def find(database: Database, subject: Subject, subject_id: str) -> Document | None:
    found = await find_all(database, subject, [subject_id])
    return found[0] if found else None


async def find_all(database: Database, subject: Subject, ids: Collection[str]) -> list[Document]:
    async with database.connection() as connection:
        return await read_states(connection, subject, list(ids))


async def every_card(database: Database, filters: CardFilters, batch_size: int) -> AsyncIterator[list[Document]]:
    """By id, each as it is when its turn comes. No connection is held while the caller takes its time."""
    ids = [""]
    while ids:
        async with database.connection() as connection:
            ids = await card_ids_after(connection, filters, ids[-1])
        for start in range(0, len(ids), batch_size):
            yield await find_all(database, "card", ids[start : start + batch_size])


async def card_ids_after(connection: Connection, filters: CardFilters, card_id: str) -> list[str]:
    """The next of the matching ids, in order. There are no more once it is empty."""
    chosen = filters.model_dump(include=set(CardFilters.model_fields))
    _, ids = await LISTINGS["card"].page(connection, after=card_id, limit=_IDS_AT_ONCE, offset=0, **chosen)
    return list(ids)


async def search(database: Database, subject: Subject, query: Paging) -> Page[Document]:
    """The order is by id."""
    # One snapshot, or a card could be listed with a state that no longer matches.
    async with database.snapshot() as connection:
        total, ids = await LISTINGS[subject].page(connection, **query.bounds(), **query.filters())
        return query.page_of(await read_states(connection, subject, ids), total)


async def timeline(database: Database, subject: Subject, subject_id: str, paging: Paging) -> Page[Document]:
    """Newest first."""
    whose = {"subject": subject, "subject_id": subject_id}
    async with database.connection() as connection:
        entries = [
            dict(row, state=msgspec.json.decode(row["state"]), detail=msgspec.json.decode(row["detail"] or "null"))
            async for row in sql.page_of_timeline(connection, **whose, **paging.bounds())
        ]
        return paging.page_of(entries, await sql.count_timeline(connection, **whose))


async def missing(database: Database, subject: Subject, ids: Collection[str]) -> set[str]:
    async with database.connection() as connection:
        return set(await sql.missing_ids(connection, subject=subject, ids=list(ids)))


async def read_states(connection: Connection, subject: Subject, ids: list[str]) -> list[Document]:
    return [
        msgspec.json.decode(state) | {"version": version, "updated_at": updated_at}
        async for version, updated_at, state in sql.states_of(connection, subject=subject, ids=ids)
    ]
