"""The API's bodies and replies for data cleanup."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypedDict

from schemas.api import Body, Ignored, Paging

HistoryTable = Literal[
    "timeline",
    "usage_changes",
    "priority_items",
    "manual_tasks",
    "bulk_operations",
    "dead_letters",
    "alert_history",
    "audit_log",
    "cleanup_logs",
    "usage_days",
    "command_counts",
]
RunStatus = Literal["running", "completed", "failed", "cancelled"]

_Days = Annotated[int, Field(ge=1, le=3650)]
_BatchSize = Annotated[int, Field(ge=1, le=50_000)]


class NewCleanupConfig(Body):
    table_name: HistoryTable
    retention_days: _Days
    batch_size: _BatchSize = 5000
    enabled: bool = True


class CleanupConfig(NewCleanupConfig):
    id: int
    created_at: datetime
    updated_at: datetime
    next_run_at: datetime


class CleanupChange(Body):
    """A field left out keeps its value. `table_name` cannot change."""

    table_name: HistoryTable | None = None
    retention_days: _Days = Field(default_factory=int)
    batch_size: _BatchSize = Field(default_factory=int)
    enabled: bool = Field(default_factory=bool)
    id: Ignored = None
    created_at: Ignored = None
    updated_at: Ignored = None
    next_run_at: Ignored = None


class CleanupTrigger(Body):
    """With no `table_name`, every enabled config runs."""

    table_name: HistoryTable | None = None


class TableQuery(Paging):
    table_name: HistoryTable | None = None


class RunQuery(TableQuery):
    status: RunStatus | None = None


class Preview(TypedDict):
    """`count` is the rows that a run would delete. Unless `exact`, it is an estimate that includes those kept."""

    table_name: HistoryTable
    retention_days: int
    enabled: bool
    cutoff: datetime
    count: int
    exact: bool


class Run(TypedDict):
    """`deleted` and `kept` come to about `expected` in the end. A daily run has no `actor`."""

    id: int
    table_name: HistoryTable
    status: RunStatus
    actor: str | None
    cutoff: datetime
    reached: datetime | None
    expected: int
    deleted: int
    kept: int
    batches: int
    error: str | None
    started_at: datetime
    finished_at: datetime | None


class StartedRuns(TypedDict):
    items: list[Run]
    total: int
