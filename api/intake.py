"""Takes events in: checks them all, and publishes them only if all pass."""

import asyncio
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import structlog

from api.registration import unregistered
from api.replies import ApiError, Failure
from api.services import Services
from api.splitting import BrokenBodyError
from schemas import metrics
from schemas.api import AcceptedAction, Problem, Subject
from schemas.parsing import RefusedError, check_not_ahead, parse_event, subject
from streams.publisher import PublishError

log = structlog.get_logger(__name__)

_MAX_PROBLEMS = 20
# Events handled before other requests get their turn: few when parsing, more in the cheaper steps.
_SHORT_SLICE = 250
_LONG_SLICE = 1000

_NEEDED_TO_REGISTER = {"card": ("iccid", "carrier"), "device": ()}


class _Checked(NamedTuple):
    """`lacks` names the fields that the event would need to register its subject, and is None if it never could."""

    event_id: str
    subject: Subject
    subject_id: str
    lacks: tuple[str, ...] | None
    record: bytes


async def accept(services: Services, records: Iterable[bytes]) -> list[str]:
    """Returns the events' ids once Kafka has them. Raises `ApiError`."""
    events = await _check(records, services.settings.max_event_ahead_s)
    await _check_registered(services, events)
    await _publish(services, events)
    return [event.event_id for event in events]


async def accept_new(services: Services, event: dict[str, Any]) -> AcceptedAction:
    """For an event that a route makes. This gives it its id."""
    (event_id,) = await accept(services, [msgspec.json.encode({"event_id": uuid.uuid4().hex} | event)])
    return {"event_id": event_id}


def not_registered(kind: Subject, subject_id: str) -> str:
    return f"{kind}_id: no {kind} {subject_id!r} is registered"


async def _check(records: Iterable[bytes], max_ahead_s: float) -> list[_Checked]:
    events: list[_Checked] = []
    problems: list[Problem] = []
    try:
        for index, record in enumerate(records):
            try:
                events.append(_check_one(record, max_ahead_s))
            except RefusedError as error:
                problems.append({"index": index, "message": str(error)})
                if len(problems) == _MAX_PROBLEMS:
                    break
            if (index + 1) % _SHORT_SLICE == 0:
                await asyncio.sleep(0)
    except BrokenBodyError as error:
        raise _refusal(Failure.MALFORMED, [{"index": len(events) + len(problems), "message": str(error)}]) from None
    if problems:
        raise _refusal(Failure.INVALID, problems, alone=len(events) + len(problems) == 1)
    return events


def _check_one(record: bytes, max_ahead_s: float) -> _Checked:
    event: Any = parse_event(record)
    if at := event.get("at"):
        check_not_ahead(at.timestamp(), time.time(), max_ahead_s)
    needed = _NEEDED_TO_REGISTER.get(event["type"])
    lacks = needed and tuple(name for name in needed if name not in event)
    return _Checked(event["event_id"], "card" if event.get("card_id") else "device", subject(event), lacks, record)


async def _check_registered(services: Services, events: list[_Checked]) -> None:
    registered_here: dict[Subject, set[str]] = defaultdict(set)
    needed: dict[Subject, set[str]] = defaultdict(set)
    dependent = []
    for index, event in enumerate(events):
        if (index + 1) % _LONG_SLICE == 0:
            await asyncio.sleep(0)
        if event.lacks == ():
            registered_here[event.subject].add(event.subject_id)
        elif event.subject_id not in registered_here[event.subject]:
            needed[event.subject].add(event.subject_id)
            dependent.append(index)
    if unknown := await unregistered(services, needed):
        at_fault = (index for index in dependent if events[index].subject_id in unknown.get(events[index].subject, ()))
        first = list(islice(at_fault, _MAX_PROBLEMS))
        problems = [Problem(index=index, message=_why_unknown(events[index])) for index in first]
        raise _refusal(
            Failure.INVALID if events[first[0]].lacks else Failure.NOT_FOUND, problems, alone=len(events) == 1
        )


def _why_unknown(event: _Checked) -> str:
    if event.lacks:
        return "; ".join(f"{name}: Field required to register the card {event.subject_id!r}" for name in event.lacks)
    return not_registered(event.subject, event.subject_id)


async def _publish(services: Services, events: list[_Checked]) -> None:
    for start in range(0, len(events), _LONG_SLICE):
        records = [(event.subject_id.encode(), event.record) for event in events[start : start + _LONG_SLICE]]
        try:
            await services.send_events(records)
        except PublishError as error:
            log.warning("Kafka did not confirm events", cause=repr(error))
            message = "Kafka did not confirm the events, though some may arrive. Send them again with the same ids."
            ids = [event.event_id for event in events]
            raise ApiError(Failure.KAFKA_UNAVAILABLE, message, {"event_ids": ids}) from None
        metrics.EVENTS_ACCEPTED.inc(len(records))


def _refusal(failure: Failure, problems: list[Problem], alone: bool = False) -> ApiError:
    metrics.EVENTS_REFUSED.labels(failure.name.lower()).inc(len(problems))
    where = "" if alone else f"event {problems[0]['index']}: "
    return ApiError(failure, where + problems[0]["message"], {"errors": problems})
