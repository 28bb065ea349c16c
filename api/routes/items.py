"""Priority items: one poll of one card, ahead of the queue."""

from functools import partial

from pydantic import TypeAdapter

from api.intake import not_registered
from api.operations import BY_ID, Call, Operation
from api.registration import unregistered
from api.replies import ApiError, Failure
from schemas.api import CardPoll, Page
from schemas.api_items import Item, ItemQuery
from schemas.fields import TaskType
from stores import fleet, items
from stores.refusals import ConflictError


async def search(call: Call, query: ItemQuery) -> Page[Item]:
    return await items.search(call.services.database, query)


async def show(call: Call, item_id: int) -> Item:
    return await items.find(call.services.database, item_id)


async def create(call: Call, body: CardPoll) -> Item:
    return await _enqueue(call, body.card_id, body.task_type)


async def close(call: Call, item_id: int) -> Item:
    item = await items.close(call.services.database, item_id, call.caller.name)
    call.services.wake.outbox.ring()
    return item


async def retrigger(call: Call, item_id: int) -> Item:
    old = await show(call, item_id)
    if old["status"] not in ("failed", "expired"):
        raise ConflictError(f"The item is {old['status']}. Only a failed or expired one can be retriggered.", item_id)
    return await _enqueue(call, old["card_id"], old["task_type"], retriggered_from=item_id)


async def _enqueue(call: Call, card_id: str, task_type: TaskType, retriggered_from: int | None = None) -> Item:
    services = call.services
    if await unregistered(services, {"card": {card_id}}):
        raise ApiError(Failure.NOT_FOUND, not_registered("card", card_id))
    # If the read model is too far behind to have the card, the card agent decides.
    card = await fleet.find(services.database, "card", card_id)
    if card and task_type == "realname" and card["category"] == "industry":
        raise ApiError(Failure.INVALID, "task_type: an industry card has no real name to check")
    item = await items.add(services.database, card_id, task_type, call.caller.name, retriggered_from)
    services.wake.outbox.ring()
    return item


_PATH = "/api/admin/polling-priority-items"
_about_one = partial(Operation, reply=Item, parameters=BY_ID)

OPERATIONS = [
    Operation("GET", _PATH, search, "List priority items, newest first", Page[Item], query=ItemQuery),
    Operation("POST", _PATH, create, "Poll a card ahead of the queue", Item, body=TypeAdapter(CardPoll)),
    _about_one("GET", f"{_PATH}/{{id}}", show, "Show a priority item"),
    _about_one("POST", f"{_PATH}/{{id}}/close", close, "End an active item"),
    _about_one("POST", f"{_PATH}/{{id}}/retrigger", retrigger, "Make a new item from a failed or expired one"),
]
