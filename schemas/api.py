"""The HTTP API's queries and replies."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Generic, Literal, NotRequired, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypedDict

from schemas.changes import Change
from schemas.fields import ONE_LINE, Allowance, Category, EventTime, Id, Line, Name, StopReason, TaskType
from schemas.states import CardState, DeviceState

MAX_PAGE_SIZE = 1000
ICCID_OR_END = r"^ *[0-9A-Za-z]{4,20} *$"

Role = Literal["viewer", "operator", "publisher", "admin"]
Subject = Literal["card", "device"]
Language = Literal["en", "zh"]
RowId = Annotated[int, Field(ge=0, le=2**63 - 1)]
# Lets a caller send back what it has read.
Ignored = Annotated[SkipJsonSchema[Any], Field(exclude=True)]

_Data = TypeVar("_Data")


class Reply(TypedDict, Generic[_Data]):
    """`code` is 0 on success, 1000 to 1999 for the caller's error, and 2000 to 2999 for the server's."""

    code: int
    msg: str
    data: _Data
    timestamp: datetime


class Problem(TypedDict):
    """Why an event was refused. `index` counts from 0, and `message` names the field and the cause."""

    index: int
    message: str


class BadRow(TypedDict):
    """Why a row of an imported file was refused. `sheet` is null for CSV, and `row` counts from 1."""

    sheet: str | None
    row: int
    message: str


class ErrorData(TypedDict):
    bad: NotRequired[int]
    bad_rows: NotRequired[list[BadRow]]
    errors: NotRequired[list[Problem]]
    event_ids: NotRequired[list[str]]
    id: NotRequired[int]
    would_stop: NotRequired[dict[str, int]]


class Page(TypedDict, Generic[_Data]):
    items: list[_Data]
    total: int
    page: int
    page_size: int


class Query(BaseModel):
    """A misspelt filter must not quietly match everything, so unknown parameters are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    # The parameters that are lists, and so may be given more than once.
    repeatable: ClassVar[tuple[str, ...]] = ()


class Body(BaseModel):
    """A misspelt field must not be quietly dropped, so unknown ones are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class CardPoll(Body):
    card_id: Id
    task_type: TaskType


class Paging(Query):
    page: Annotated[int, Field(ge=1, le=10**9)] = 1
    page_size: Annotated[int, Field(ge=1, le=MAX_PAGE_SIZE)] = 100

    def bounds(self) -> dict[str, int]:
        return {"limit": self.page_size, "offset": (self.page - 1) * self.page_size}

    def page_of(self, items: list[_Data], total: int) -> Page[_Data]:
        return {"items": items, "total": total, "page": self.page, "page_size": self.page_size}

    def cut(self, everything: list[_Data]) -> Page[_Data]:
        start = self.bounds()["offset"]
        return self.page_of(everything[start : start + self.page_size], len(everything))

    def filters(self) -> dict[str, Any]:
        return self.model_dump(exclude=set(Paging.model_fields))


class History(Paging):
    """What priority items and manual tasks both filter on. The times bound `created_at`."""

    task_type: TaskType | None = None
    actor: Line | None = None
    since: EventTime | None = None
    until: EventTime | None = None


# A query holds only text, which a Literal of integers would not take.
_Status = Literal["0", "1", "unknown"]


class CardFilters(Query):
    repeatable = ("device_ids",)

    q: Annotated[
        Annotated[Line, AfterValidator(str.strip)] | None,
        Field(description="A card's id, phone number or IMEI, or its ICCID or at least the last 4 digits of that."),
    ] = None
    iccid: Annotated[
        Annotated[str, Field(pattern=ICCID_OR_END)] | None, Field(description="Whole, or at least its last 4 digits.")
    ] = None
    label: Annotated[
        Annotated[str, Field(max_length=193, pattern=ONE_LINE)] | None,
        Field(description="One of a list of labels. Of an object, a name, a value, or name=value."),
    ] = None
    msisdn: Line | None = None
    imei: Line | None = None
    device_id: Name | None = None
    device_ids: Annotated[
        Annotated[list[Name], Field(min_length=1, max_length=MAX_PAGE_SIZE, fail_fast=True)] | None,
        Field(description="The cards of any of these devices. In a query, give it once for each."),
    ] = None
    carrier: Name | None = None
    channel: Name | None = None
    category: Category | None = None
    realname_policy: Name | None = None
    stop_reason: StopReason | None = None
    allowance: Allowance | None = None
    real_name_status: _Status | None = None
    network_status: _Status | None = None
    risk: bool | None = None
    standalone: bool | None = None


class CardQuery(Paging, CardFilters):
    pass


class DeviceQuery(Paging):
    realname_policy: Name | None = None
    allowance: Allowance | None = None


class Versioned(TypedDict):
    version: int
    updated_at: datetime


class Card(CardState, Versioned):
    """`version` and `updated_at` are those of the card's latest change."""


class Device(DeviceState, Versioned):
    """`version` and `updated_at` are those of the device's latest change."""


class CardEntry(Change):
    """A change, and the card as the change left it."""

    state: CardState


class DeviceEntry(Change):
    """A change, and the device as the change left it."""

    state: DeviceState


class Sentences(TypedDict):
    """The first of `why` can stand alone. `to_start` is empty unless the card is stopped, or about to be."""

    why: list[str]
    to_start: list[str]


class Explanation(TypedDict):
    card_id: str
    iccid: str
    en: Sentences
    zh: Sentences


class AcceptedEvents(TypedDict):
    """In the order sent."""

    event_ids: list[str]


class AcceptedAction(TypedDict):
    """The timeline gives the outcome, with this id as its `cause`."""

    event_id: str


class Health(TypedDict):
    status: Literal["ok", "unavailable"]


class Readiness(Health):
    checks: dict[str, Literal["ok", "unavailable"]]
