"""Bulk operations: previewing, confirming, ending and reading them. The preview chooses the cards, once."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from schemas.api import Page
from schemas.api_bulk import (
    Bulk,
    BulkCard,
    BulkCardQuery,
    BulkKind,
    BulkPreview,
    BulkProgress,
    BulkQuery,
    Outlook,
    Selection,
    Verdict,
)
from stores.bulk_feed import CHUNK
from stores.fleet import card_ids_after
from stores.postgres import Connection, Database, shaped, sql
from stores.refusals import ConflictError, FullError, NotFoundError

MAX_OPEN = 50
PREVIEW_LASTS_S = 15 * 60
_SAMPLE = 10
# Any other outlook is the cause of a refusal.
_VERDICTS: dict[str, Verdict] = {"change": "change", "starts": "change", "already": "already"}


async def preview(database: Database, kind: BulkKind, selection: Selection, actor: str) -> BulkPreview:
    # The ids are in the operation's cards.
    request = selection.model_dump_json(exclude={"card_ids"}, exclude_defaults=True)
    async with database.transaction() as connection:
        if await sql.count_open_bulk_operations(connection) >= MAX_OPEN:
            raise FullError("open previews and running bulk operations", MAX_OPEN)
        bulk_id = await sql.add_bulk_operation(connection, kind=kind, request=request, actor=actor)
        async for card_ids in _selected(connection, kind, selection):
            await sql.add_bulk_cards(connection, id=bulk_id, kind=kind, card_ids=card_ids)
        counts = await _counted(sql.previewed_outlooks(connection, id=bulk_id))
        shown = {"total": sum(counts.values()), "preview": msgspec.json.encode(counts).decode()}
        row = await sql.set_bulk_preview(connection, id=bulk_id, lasts_s=PREVIEW_LASTS_S, **shown)
        return {**_bulk(row), "sample": (await _cards(connection, row, BulkCardQuery(page_size=_SAMPLE)))["items"]}


async def confirm(database: Database, bulk_id: int, actor: str) -> Bulk:
    async with database.transaction() as connection:
        status = _found(await sql.lock_bulk_operation(connection, id=bulk_id), bulk_id)["status"]
        # Our clock and not the database's, because cards compare it with the times of single manual actions.
        if row := await sql.start_bulk_operation(connection, id=bulk_id, actor=actor, at=datetime.now(UTC)):
            return _bulk(row)
    if status in ("previewed", "expired"):
        raise ConflictError("The preview has expired. Take a new one.", bulk_id)
    raise ConflictError(f"The operation has been confirmed already, and is {status}.", bulk_id)


async def cancel(database: Database, bulk_id: int, actor: str) -> Bulk:
    async with database.transaction() as connection:
        status = _found(await sql.lock_bulk_operation(connection, id=bulk_id), bulk_id)["status"]
        if row := await sql.cancel_bulk_operation(connection, id=bulk_id, actor=actor):
            return _bulk(row)
    raise ConflictError(f"The operation is {status}. Only a preview or a running one can be cancelled.", bulk_id)


async def undo(database: Database, bulk_id: int, actor: str) -> Bulk:
    """The row's lock waits for a chunk that is being sent, so each card's undo follows its stop."""
    async with database.transaction() as connection:
        old = _found(await sql.lock_bulk_operation(connection, id=bulk_id), bulk_id)
        if old["kind"] != "stop":
            raise ConflictError(f"Only a stop can be undone, and this operation's kind is {old['kind']}.", bulk_id)
        # A process may have died between sending a chunk and recording that.
        if row := await sql.undo_bulk_operation(connection, id=bulk_id, actor=actor, unrecorded=CHUNK):
            return _bulk(row)
    raise ConflictError(f"The operation is {old['status']}, so there is nothing to undo.", bulk_id)


async def progress(database: Database, bulk_id: int, count_afresh: bool) -> BulkProgress:
    async with database.snapshot() as connection:
        bulk = _bulk(_found(await sql.bulk_operation(connection, id=bulk_id), bulk_id))
        if not count_afresh or bulk["kind"] == "recount" or bulk["status"] == "expired":
            return {**bulk, "now": None}
        counts = await _counted(sql.present_outlooks(connection, id=bulk_id, kind=bulk["kind"]))
        return {**bulk, "now": _outlook(counts)}


async def cards(database: Database, bulk_id: int, query: BulkCardQuery) -> Page[BulkCard]:
    """By id."""
    async with database.snapshot() as connection:
        row = _found(await sql.bulk_operation(connection, id=bulk_id), bulk_id)
        return query.page_of([], 0) if row["status"] == "expired" else await _cards(connection, row, query)


async def history(database: Database, query: BulkQuery) -> Page[Bulk]:
    """Newest first."""
    async with database.snapshot() as connection:
        total, ids = await sql.page_of_bulk_operations(connection, **query.bounds(), **query.filters())
        return query.page_of([_bulk(row) async for row in sql.bulk_operations_of(connection, ids=ids)], total)


async def _selected(connection: Connection, kind: BulkKind, selection: Selection) -> AsyncIterator[list[str]]:
    if selection.card_ids:
        yield sorted(set(selection.card_ids))
        return
    filters = selection.filters
    if kind == "adopt" and filters.stop_reason is None:
        filters = filters.model_copy(update={"stop_reason": "carrier_stopped"})
    ids = [""]
    while ids := await card_ids_after(connection, filters, ids[-1]):
        yield ids


async def _cards(connection: Connection, row: Any, query: BulkCardQuery) -> Page[BulkCard]:
    counts = msgspec.json.decode(row["preview"])
    outlooks = [outlook for outlook in counts if query.verdict in (None, _verdict(outlook))]
    chosen = outlooks if query.verdict else None
    found = [
        BulkCard(card_id=card_id, verdict=_verdict(outlook), note=None if outlook == _verdict(outlook) else outlook)
        async for card_id, outlook in sql.page_of_bulk_cards(
            connection, id=row["id"], outlooks=chosen, **query.bounds()
        )
    ]
    return query.page_of(found, sum(counts[outlook] for outlook in outlooks))


async def _counted(rows: AsyncIterator[tuple[str, int]]) -> dict[str, int]:
    return {outlook: count async for outlook, count in rows}


def _verdict(outlook: str) -> Verdict:
    return _VERDICTS.get(outlook, "refused")


def _outlook(counts: dict[str, int]) -> Outlook:
    refusals = {cause: count for cause, count in sorted(counts.items()) if cause not in _VERDICTS}
    starts = counts.get("starts", 0)
    return Outlook(
        change=counts.get("change", 0) + starts,
        already=counts.get("already", 0),
        refused=sum(refusals.values()),
        refusals=refusals,
        starts=starts,
    )


def _found(row: Any, bulk_id: int) -> Any:
    if row is None:
        raise NotFoundError("bulk operation", bulk_id)
    return row


def _bulk(row: Any) -> Bulk:
    request, counts = msgspec.json.decode(row["request"]), msgspec.json.decode(row["preview"])
    return shaped(Bulk, row, request=request, preview=_outlook(counts))
