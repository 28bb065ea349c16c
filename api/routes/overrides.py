"""Exemptions and corrections. Each is an event for one card or device, and its timeline shows the outcome."""

import uuid
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import TypeAdapter

from api.intake import not_registered
from api.operations import Call, Operation
from api.pipeline import catch_up
from api.registration import unregistered
from api.replies import ApiError, Failure
from api.routes.fleet import show
from api.services import NoAnswerError, within
from schemas.api import AcceptedAction, Page, Paging, Subject
from schemas.api_safety import CardCorrection, DeviceCorrection, ExemptSubject, FalsePeriod, NewExemption
from schemas.fields import Name
from stores import mismatches, outbox

_CATCH_UP_WITHIN_S = 3


async def exemptions(call: Call, query: Paging) -> Page[ExemptSubject]:
    return await mismatches.exemptions(call.services.database, query)


async def exempt(subject: Subject, call: Call, subject_id: str, body: NewExemption) -> AcceptedAction:
    return await _tell(call, subject, subject_id, "internal.exempt", until=body.until)


async def end_exemption(subject: Subject, call: Call, subject_id: str) -> AcceptedAction:
    return await _tell(call, subject, subject_id, "internal.exempt", until=None)


async def correct(
    subject: Subject, call: Call, subject_id: str, body: CardCorrection | DeviceCorrection
) -> AcceptedAction:
    reading_mb = body.reading_mb if isinstance(body, CardCorrection) else None
    # A package may have been added or removed a moment ago.
    with suppress(NoAnswerError):
        await within(_CATCH_UP_WITHIN_S, catch_up(call.services))
    state = await show(subject, call, subject_id)
    if unknown := body.used_mb.keys() - {package["package_id"] for package in state["packages"]}:
        raise ApiError(Failure.INVALID, f"used_mb: the {subject} has no package {min(unknown)!r}")
    return await _tell(call, subject, subject_id, "internal.correct", used_mb=body.used_mb, reading_mb=reading_mb)


async def recount(call: Call, card_id: str, body: FalsePeriod) -> AcceptedAction:
    return await _tell(call, "card", card_id, "internal.recount", since=body.since, until=body.until)


async def _tell(call: Call, subject: Subject, subject_id: str, event_type: str, **fields: Any) -> AcceptedAction:
    services, event_id = call.services, uuid.uuid4().hex
    if await unregistered(services, {subject: {subject_id}}):
        raise ApiError(Failure.NOT_FOUND, not_registered(subject, subject_id))
    event = {"type": event_type, "event_id": event_id, f"{subject}_id": subject_id, "actor": call.caller.name}
    async with services.database.connection() as connection:
        await outbox.add(connection, event | fields)
    services.wake.outbox.ring()
    return {"event_id": event_id}


_EXEMPTIONS = "/api/admin/exemptions"
_CORRECTIONS = "/api/admin/corrections"


def _about(subject: Subject) -> partial[Operation]:
    return partial(Operation, reply=AcceptedAction, status=202, parameters={f"{subject}_id": TypeAdapter(Name)})


def _operations(subject: Subject, correction: type[CardCorrection | DeviceCorrection]) -> list[Operation]:
    one, about_one = f"{subject}s/{{{subject}_id}}", _about(subject)
    return [
        about_one(
            "PUT",
            f"{_EXEMPTIONS}/{one}",
            partial(exempt, subject),
            f"Let a {subject} count as having allowance until a time",
            body=TypeAdapter(NewExemption),
        ),
        about_one("DELETE", f"{_EXEMPTIONS}/{one}", partial(end_exemption, subject), f"End a {subject}'s exemption"),
        about_one(
            "POST",
            f"{_CORRECTIONS}/{one}",
            partial(correct, subject),
            f"Set a {subject}'s usage",
            body=TypeAdapter(correction),
        ),
    ]


OPERATIONS = [
    Operation("GET", _EXEMPTIONS, exemptions, "List exempt cards and devices", Page[ExemptSubject], query=Paging),
    *_operations("card", CardCorrection),
    *_operations("device", DeviceCorrection),
    _about("card")(
        "POST",
        f"{_CORRECTIONS}/cards/{{card_id}}/recount",
        recount,
        "Read a card's usage afresh, and refund what a false reading charged",
        body=TypeAdapter(FalsePeriod),
    ),
]
