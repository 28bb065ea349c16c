"""Cards and devices: their states, their timelines, and manual stops and starts."""

from functools import partial
from typing import Any, get_args

from pydantic import TypeAdapter
from pydantic_core import PydanticCustomError

from api.explanation import explain_card
from api.intake import accept_new, not_registered
from api.operations import Call, Operation
from api.replies import ApiError, Failure
from schemas.api import (
    AcceptedAction,
    Card,
    CardEntry,
    CardQuery,
    Device,
    DeviceEntry,
    DeviceQuery,
    Explanation,
    Page,
    Paging,
    Subject,
)
from schemas.fields import Action, Name, normalise_iccid
from stores import fleet
from stores.fleet import Document


async def search(subject: Subject, call: Call, query: Paging) -> Page[Document]:
    return await fleet.search(call.services.database, subject, query)


async def show(subject: Subject, call: Call, subject_id: str) -> Document:
    state = await fleet.find(call.services.database, subject, subject_id)
    if state is None:
        raise ApiError(Failure.NOT_FOUND, not_registered(subject, subject_id))
    return state


async def timeline(subject: Subject, call: Call, subject_id: str, query: Paging) -> Page[Document]:
    page = await fleet.timeline(call.services.database, subject, subject_id, query)
    if not page["total"]:
        # A removed card has a timeline and no state, and one whose history was deleted has the reverse.
        await show(subject, call, subject_id)
    return page


async def explain(call: Call, card: str) -> Explanation:
    database = call.services.database
    if state := await fleet.find(database, "card", card):
        return explain_card(state)
    try:
        holders = await fleet.search(database, "card", CardQuery(iccid=normalise_iccid(card), page_size=5))
    except PydanticCustomError:
        raise ApiError(Failure.NOT_FOUND, not_registered("card", card)) from None
    if not holders["total"]:
        raise ApiError(Failure.NOT_FOUND, f"card_id: no card has the id or the ICCID {card!r}")
    if holders["total"] > 1:
        ids = ", ".join(repr(state["card_id"]) for state in holders["items"])
        raise ApiError(Failure.CONFLICT, f"Several cards have that ICCID. Give the id of one: {ids}")
    return explain_card(holders["items"][0])


async def act(subject: Subject, action: Action, call: Call, subject_id: str) -> AcceptedAction:
    event = {"type": "manual", f"{subject}_id": subject_id, "action": action, "actor": call.caller.name}
    return await accept_new(call.services, event)


def _operations(subject: Subject, query: type[Paging], state: Any, states: Any, entries: Any) -> list[Operation]:
    every = f"/api/{subject}s"
    one = f"{every}/{{{subject}_id}}"
    about_one = partial(Operation, parameters={f"{subject}_id": TypeAdapter(Name)})
    return [
        Operation("GET", every, partial(search, subject), f"List {subject}s, by id", states, query=query),
        about_one("GET", one, partial(show, subject), f"Show a {subject}", state),
        about_one(
            "GET",
            f"{one}/timeline",
            partial(timeline, subject),
            f"List a {subject}'s changes, newest first",
            entries,
            query=Paging,
        ),
        *(
            about_one(
                "POST",
                f"{one}/{action}",
                partial(act, subject, action),
                f"Ask for a manual {action} of a {subject}",
                AcceptedAction,
                status=202,
            )
            for action in get_args(Action)
        ),
    ]


OPERATIONS = [
    *_operations("card", CardQuery, Card, Page[Card], Page[CardEntry]),
    Operation(
        "GET",
        "/api/cards/{card_id}/explanation",
        explain,
        "Say why a card, given by id or ICCID, is stopped, and what would start it",
        Explanation,
        parameters={"card_id": TypeAdapter(Name)},
    ),
    *_operations("device", DeviceQuery, Device, Page[Device], Page[DeviceEntry]),
]
