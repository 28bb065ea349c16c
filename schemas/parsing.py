"""Turns a record into an event, or says which field is wrong and why."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from schemas.events import Event
from schemas.fields import NO_NUL, ONE_LINE
from schemas.internal import InternalEvent
from schemas.operator_events import OperatorEvent
from schemas.poll_events import PollEvent

MAX_RECORD_BYTES = 64 * 1024
_MAX_PROBLEMS = 5
_PATTERNS = {ONE_LINE: "Input should have no control characters", NO_NUL: "Input should have no NUL character"}

AnyEvent = Event | InternalEvent | PollEvent | OperatorEvent
_Parsed = TypeVar("_Parsed")


class RefusedError(Exception):
    """An event that cannot be applied. The message names the field and the cause."""


def adapter(union: Any) -> TypeAdapter[Any]:
    # Ids seldom repeat, so in pydantic's cache of strings they would only evict each other.
    config = ConfigDict(strict=True, cache_strings="keys")
    return TypeAdapter(Annotated[union, Field(discriminator="type")], config=config)


def parser(events: TypeAdapter[_Parsed]) -> Callable[[bytes], _Parsed]:
    validate = events.validator.validate_json

    def parse(record: bytes) -> _Parsed:
        if len(record) > MAX_RECORD_BYTES:
            raise RefusedError(f"the record is over the limit of 64 KiB ({MAX_RECORD_BYTES} bytes)")
        try:
            event: _Parsed = validate(record)
        except ValidationError as error:
            raise RefusedError(describe(error, skip=1)) from None
        return event

    return parse


def describe(error: ValidationError, skip: int = 0) -> str:
    """Put the first few problems on one line. `skip` drops leading parts of each path, such as a union's tag."""
    problems = error.errors(include_url=False)[:_MAX_PROBLEMS]
    return "; ".join(_describe_problem(problem, skip) for problem in problems)


def _describe_problem(problem: ErrorDetails, skip: int) -> str:
    context = problem.get("ctx", {})
    if problem["type"] == "union_tag_invalid":
        return f"type: unknown event type {context['tag'][:64]!r}"
    if problem["type"] == "union_tag_not_found":
        return "type: Field required"
    # A part with brackets names a branch of a union, which means nothing to the sender.
    path = ".".join(str(part)[:64] for part in problem["loc"][skip:] if "[" not in str(part))
    message = _PATTERNS.get(context.get("pattern", ""), problem["msg"])
    return f"{path}: {message}" if path else message


def check_not_ahead(at: float, now: float, max_ahead_s: float) -> None:
    if at > now + max_ahead_s:
        raise RefusedError(f"at: {at - now:.0f} s ahead of the clock, and the limit is {max_ahead_s:.0f} s")


def subject(event: Any) -> str:
    """The id of the card or device that an event is for, which is also its Kafka key."""
    subject_id: str = event.get("card_id") or event["device_id"]
    return subject_id


EVENTS: TypeAdapter[Event] = adapter(Event)
parse_event = parser(EVENTS)
parse_any_event: Callable[[bytes], AnyEvent] = parser(adapter(AnyEvent))
