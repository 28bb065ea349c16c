"""Bulk operations. A preview freezes the selection, and nothing happens to a card until it is confirmed."""

from functools import partial

from pydantic import TypeAdapter

from api.operations import BY_ID, Call, Operation
from schemas.api import Page
from schemas.api_bulk import (
    Bulk,
    BulkAdoption,
    BulkCard,
    BulkCardQuery,
    BulkKind,
    BulkPreview,
    BulkProgress,
    BulkQuery,
    BulkRecount,
    ProgressQuery,
    Selection,
)
from stores import bulk


async def preview(kind: BulkKind, call: Call, body: Selection) -> BulkPreview:
    return await bulk.preview(call.services.database, kind, body, call.caller.name)


async def confirm(call: Call, bulk_id: int) -> Bulk:
    started = await bulk.confirm(call.services.database, bulk_id, call.caller.name)
    call.services.wake.bulk.ring()
    return started


async def cancel(call: Call, bulk_id: int) -> Bulk:
    return await bulk.cancel(call.services.database, bulk_id, call.caller.name)


async def undo(call: Call, bulk_id: int) -> Bulk:
    undoing = await bulk.undo(call.services.database, bulk_id, call.caller.name)
    call.services.wake.bulk.ring()
    return undoing


async def show(call: Call, bulk_id: int, query: ProgressQuery) -> BulkProgress:
    return await bulk.progress(call.services.database, bulk_id, query.now)


async def cards(call: Call, bulk_id: int, query: BulkCardQuery) -> Page[BulkCard]:
    return await bulk.cards(call.services.database, bulk_id, query)


async def history(call: Call, query: BulkQuery) -> Page[Bulk]:
    return await bulk.history(call.services.database, query)


_PATH = "/api/admin/bulk"
_ONE = f"{_PATH}/{{id}}"
_about_one = partial(Operation, reply=Bulk, parameters=BY_ID)
_PREVIEWS: list[tuple[BulkKind, type[Selection], str]] = [
    ("stop", Selection, "Preview a manual stop of many cards"),
    ("start", Selection, "Preview a manual start of many cards"),
    ("adopt", BulkAdoption, "Preview giving carrier_stopped cards a polling reason"),
    ("recount", BulkRecount, "Preview a recount of many cards' usage"),
]

OPERATIONS = [
    *(
        Operation("POST", f"{_PATH}/{kind}/preview", partial(preview, kind), says, BulkPreview, body=TypeAdapter(body))
        for kind, body, says in _PREVIEWS
    ),
    Operation("GET", _PATH, history, "List bulk operations, newest first", Page[Bulk], query=BulkQuery),
    _about_one("GET", _ONE, show, "Show a bulk operation's progress", reply=BulkProgress, query=ProgressQuery),
    _about_one(
        "GET", f"{_ONE}/cards", cards, "List its cards, as previewed", reply=Page[BulkCard], query=BulkCardQuery
    ),
    _about_one("POST", f"{_ONE}/confirm", confirm, "Act on the cards that a preview chose"),
    _about_one("POST", f"{_ONE}/cancel", cancel, "Discard a preview, or send no more cards"),
    _about_one("POST", f"{_ONE}/undo", undo, "Take back a bulk stop"),
]
