"""The record of priority items. A card agent is the truth for one that is running, and reports each change."""

import uuid
from typing import Any

import msgspec

from schemas.api import Page
from schemas.api_items import Item, ItemQuery
from schemas.fields import TaskType
from schemas.poll_events import ItemAdded, ItemClosed
from stores import outbox
from stores.postgres import Connection, Database, shaped, sql
from stores.refusals import ConflictError, NotFoundError


async def find(database: Database, item_id: int) -> Item:
    async with database.connection() as connection:
        return await _find(connection, item_id)


async def search(database: Database, query: ItemQuery) -> Page[Item]:
    """Newest first."""
    async with database.snapshot() as connection:
        total, ids = await sql.page_of_items(connection, **query.bounds(), **query.filters())
        return query.page_of([_item(row) async for row in sql.items_of(connection, ids=ids)], total)


async def add(
    database: Database, card_id: str, task_type: TaskType, actor: str, retriggered_from: int | None = None
) -> Item:
    """Returns the card's active item of this type instead, if it has one."""
    about = {"card_id": card_id, "task_type": task_type}
    async with database.exclusive(f"item {task_type} {card_id}") as connection:
        if active := await sql.active_item(connection, **about):
            return _item(active)
        key = uuid.uuid4().hex
        row = await sql.add_item(connection, item=key, actor=actor, retriggered_from=retriggered_from, **about)
        event = ItemAdded(type="internal.item", event_id=f"item:{key}", card_id=card_id, task_type=task_type, item=key)
        await outbox.add(connection, event)
        return _item(row)


async def close(database: Database, item_id: int, actor: str) -> Item:
    async with database.transaction() as connection:
        row = await sql.close_item(connection, id=item_id, actor=actor)
        if row is None:
            status = (await _find(connection, item_id))["status"]
            raise ConflictError(f"The item is {status}. Only a pending or running one can be closed.", item_id)
        event = ItemClosed(
            type="internal.item_closed", event_id=f"item:{uuid.uuid4().hex}", card_id=row["card_id"], item=row["item"]
        )
        await outbox.add(connection, event)
        return _item(row)


async def _find(connection: Connection, item_id: int) -> Item:
    row = await sql.item(connection, id=item_id)
    if row is None:
        raise NotFoundError("priority item", item_id)
    return _item(row)


def _item(row: Any) -> Item:
    return shaped(Item, row, result=msgspec.json.decode(row["result"] or "null"))
