"""The API's bodies and replies for bulk operations: stops, starts, adoptions and recounts of many cards."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator
from pydantic_core import PydanticCustomError
from typing_extensions import TypedDict

from schemas.api import Body, CardFilters, Paging, Query
from schemas.api_safety import FalsePeriod
from schemas.api_tasks import MAX_BATCH_CARDS
from schemas.fields import Id
from schemas.operator_events import AdoptedReason

BulkKind = Literal["stop", "start", "adopt", "recount"]
BulkStatus = Literal["previewed", "expired", "running", "completed", "cancelled", "undoing", "undone"]
Verdict = Literal["change", "already", "refused"]


class Selection(Body):
    """`filters` are those of the list of cards."""

    card_ids: Annotated[list[Id], Field(min_length=1, max_length=MAX_BATCH_CARDS, fail_fast=True)] | None = None
    filters: CardFilters = CardFilters()
    all: bool = False

    @model_validator(mode="after")
    def _every_card_only_on_purpose(self) -> Self:
        if bool(self.card_ids) + bool(self.filters.model_dump(exclude_none=True)) + self.all != 1:
            raise PydanticCustomError("selection", "Give exactly one of card_ids, filters, and all set to true")
        return self


class BulkAdoption(Selection):
    """Of the cards that filters or `all` select, only the `carrier_stopped` ones are taken."""

    reason: AdoptedReason


class BulkRecount(Selection, FalsePeriod):
    pass


class Outlook(TypedDict):
    """What the operation would do, by the read model. `starts` counts the adopted cards that would then start."""

    change: int
    already: int
    refused: int
    refusals: dict[str, int]
    starts: int


class Bulk(TypedDict):
    """`sent` cards have been handed to the card agents, and `undone` have had the undo. `actor` confirmed it."""

    id: int
    kind: BulkKind
    status: BulkStatus
    request: dict[str, Any]
    total: int
    sent: int
    undone: int
    preview: Outlook
    previewed_by: str
    actor: str | None
    ended_by: str | None
    created_at: datetime
    expires_at: datetime | None
    started_at: datetime | None
    finished_at: datetime | None


class BulkCard(TypedDict):
    """As previewed. `note` is the cause of a refusal, or `starts`."""

    card_id: str
    verdict: Verdict
    note: str | None


class BulkPreview(Bulk):
    sample: list[BulkCard]


class BulkProgress(Bulk):
    """`now` is the preview's count taken afresh, so its `change` falls as carriers act. A recount has none."""

    now: Outlook | None


class ProgressQuery(Query):
    """`now` reads every card of the operation, so leave it out when you ask often."""

    now: bool = True


class BulkQuery(Paging):
    kind: BulkKind | None = None
    status: BulkStatus | None = None


class BulkCardQuery(Paging):
    verdict: Verdict | None = None
