"""The API's bodies and replies for what operators set: configs, channels and concurrency."""

from datetime import datetime
from typing import Annotated, get_args

from pydantic import Field, WithJsonSchema
from typing_extensions import TypedDict

from schemas.api import Body, Ignored, Paging
from schemas.controls import PollConfig
from schemas.fields import Name, TaskType
from schemas.settings import Channel

# Any text, because an unknown type is a missing resource and not a wrong field.
TaskTypeName = Annotated[str, WithJsonSchema({"type": "string", "enum": list(get_args(TaskType))})]


class Config(PollConfig):
    id: int
    created_at: datetime
    updated_at: datetime


class ConfigQuery(Paging):
    enabled: bool | None = None


class ConfigChange(PollConfig):
    """A field left out keeps its value, in `intervals` too."""

    name: Name = Field(default_factory=str)
    id: Ignored = None
    created_at: Ignored = None
    updated_at: Ignored = None


class ConfigStatus(Body):
    enabled: bool


class NamedChannel(Channel):
    name: str


class ChannelChange(Channel):
    """A field left out keeps its value."""

    name: Ignored = None


class Concurrency(TypedDict):
    """`current` is the calls in flight in all processes, and `utilization` is a percentage."""

    task_type: TaskType
    task_type_name: str
    max_concurrency: int
    current: int
    available: int
    utilization: float


class ConcurrencyLimit(Body):
    max_concurrency: Annotated[int, Field(ge=1, le=2**31 - 1)]


class ConcurrencyReset(Body):
    task_type: TaskTypeName
