"""The API's queries and replies for what is worked out from the fleet: trends, plans and forecasts."""

from datetime import date, datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from pydantic_core import PydanticCustomError
from typing_extensions import TypedDict

from schemas.api import Body, Page, Paging, Query, Subject
from schemas.api_stats import CallStats, Window
from schemas.fields import MAX_MB, Megabytes, Name, TaskType
from schemas.states import PackageState

MAX_EXPIRING_COUNTED = 10_000

_Amount = Annotated[float, Field(ge=0, le=MAX_MB, allow_inf_nan=False)]


class UsageQuery(Query):
    days: Annotated[int, Field(ge=1, le=366)] = 30


class DayUsage(TypedDict):
    """Both are null on a day when the carrier's total, `reading_mb`, was not seen to rise."""

    day: date
    used_mb: float | None
    reading_mb: float | None


class Usage(TypedDict):
    """Oldest first, ending with today in Asia/Shanghai."""

    days: list[DayUsage]


class PlannedPoll(TypedDict):
    """The next poll is due within `interval_s`, or with null never. `sooner` says what may bring it forward."""

    task_type: TaskType
    interval_s: float | None
    sooner: Literal["recheck", "look_ahead"] | None


class PollPlan(TypedDict):
    """The config is null if none matches the card."""

    config_id: int | None
    config_name: str | None
    polls: list[PlannedPoll]


class ConfigMatch(TypedDict):
    """`matches` cards meet its conditions, and `cards` use it, since it is enabled and no earlier one takes them."""

    id: int
    matches: int
    cards: int


class ConfigMatches(TypedDict):
    configs: list[ConfigMatch]
    unmatched_cards: int


class ExpiryQuery(Paging):
    within_days: Annotated[int, Field(ge=1, le=366)] = 7


class ExpiringPackage(TypedDict):
    """The first active package of a card or device to expire. It is `renewed` if another will be active then."""

    subject: Subject
    id: str
    package: PackageState
    renewed: bool


class ExpiringPackages(Page[ExpiringPackage]):
    """Unless `exact`, there are more than `total`."""

    exact: bool


Period = Literal["hour", "day", "week"]


class TrendQuery(Query):
    period: Period = "day"


class CommandStep(TypedDict):
    at: datetime
    stops: int
    starts: int


class CommandTrend(TypedDict):
    """The commands that succeeded, oldest first. The last step is still under way."""

    step_s: int
    steps: list[CommandStep]


class ChannelStats(CallStats):
    """Its polls over the window, and how late the one that has waited longest is now."""

    channel: str
    cards: int
    polls_per_minute: float
    oldest_delay_s: float | None


class ChannelsStats(Page[ChannelStats], Window):
    pass


class PackageLimit(Body):
    """Null is unlimited."""

    limit_mb: Megabytes | None


class Supposition(Query):
    """A change to one package's limit or usage, or the end of the exemption."""

    package_id: Name | None = None
    limit_mb: _Amount | None = None
    used_mb: _Amount | None = None
    end_exemption: bool = False

    @model_validator(mode="after")
    def _names_the_package(self) -> Self:
        if self.package_id is None and (self.limit_mb, self.used_mb) != (None, None):
            raise PydanticCustomError("package", "package_id: Field required with limit_mb or used_mb")
        return self


class Forecast(TypedDict):
    """At most `stops` online cards would be left without data."""

    stops: int
