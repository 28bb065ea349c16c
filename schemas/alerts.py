"""Alert rules, their history, and the receivers that are told."""

import base64
import re
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, HttpUrl, SecretStr, ValidationError, model_validator
from pydantic_core import PydanticCustomError
from typing_extensions import TypedDict

from schemas.api import Body, Ignored, Paging, RowId
from schemas.fields import EventTime, Name, TaskType
from schemas.settings import DAY_S

MAX_RULES = 200
MAX_RECEIVERS = 50
SEND_TIMEOUT_S = 10

Metric = Literal[
    "queue_size",
    "success_rate",
    "latency_ms",
    "concurrency_utilization",
    "consumer_lag",
    "dead_letters",
    "held_stops",
    "failed_commands",
    "workers_missing",
]
Operator = Literal[">", ">=", "<", "<=", "=="]
Level = Literal["info", "warning", "error", "critical"]
AlertStatus = Literal["firing", "resolved"]
RuleState = Literal["ok", "pending", "firing", "unknown", "disabled"]
Occasion = AlertStatus | Literal["test"]
ReceiverKind = Literal["webhook", "wecom", "dingtalk", "feishu"]

_FILTERS: dict[str, tuple[Metric, ...]] = {
    "task_type": ("queue_size", "success_rate", "latency_ms", "concurrency_utilization"),
    "channel": ("queue_size", "success_rate", "latency_ms", "held_stops", "failed_commands"),
}
_WEBHOOK_SECRET = re.compile(r"whsec_(?:[A-Za-z0-9+/]{4}){6,}(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")

_Threshold = Annotated[float, Field(ge=0, le=10**15)]
_Duration = Annotated[int, Field(ge=0, le=30 * DAY_S)]


class RuleFields(Body):
    """`receivers` holds ids, and null means every enabled receiver."""

    name: Name
    metric: Metric
    task_type: TaskType | None = None
    channel: Name | None = None
    operator: Operator = ">"
    threshold: _Threshold
    for_s: _Duration = 60
    cooldown_s: _Duration = 300
    window_s: Annotated[int, Field(ge=10, le=3600)] = 300
    min_calls: Annotated[int, Field(ge=1, le=10**9)] = 20
    level: Level = "warning"
    enabled: bool = True
    receivers: Annotated[list[RowId], Field(max_length=MAX_RECEIVERS)] | None = None


class NewRule(RuleFields):
    @model_validator(mode="after")
    def _check_filters(self) -> Self:
        for name, metrics in _FILTERS.items():
            if getattr(self, name) is not None and self.metric not in metrics:
                raise PydanticCustomError("filter", f"{name}: The metric {self.metric} is not measured by {name}")
        return self


class RuleChange(RuleFields):
    """A field left out keeps its value."""

    name: Name = Field(default_factory=str)
    metric: Metric = Field(default_factory=lambda: "queue_size")  # type: ignore[assignment]
    threshold: _Threshold = Field(default_factory=float)
    id: Ignored = None
    created_at: Ignored = None
    updated_at: Ignored = None
    state: Ignored = None
    value: Ignored = None
    evaluated_at: Ignored = None


class Rule(RuleFields):
    """`value` is the last reading. The state is `unknown` while the metric cannot be read, unless it is firing."""

    id: int
    created_at: datetime
    updated_at: datetime
    state: RuleState
    value: float | None
    evaluated_at: datetime | None


class RuleQuery(Paging):
    enabled: bool | None = None


class Alert(TypedDict):
    """One spell of firing, with its rule as it then was. `value` is the reading that fired it."""

    id: int
    rule_id: int
    name: str
    metric: Metric
    task_type: TaskType | None
    channel: str | None
    operator: Operator
    threshold: float
    level: Level
    status: AlertStatus
    value: float
    note: str | None
    fired_at: datetime
    resolved_value: float | None
    resolved_note: str | None
    resolved_at: datetime | None


class Delivery(TypedDict):
    receiver_id: int
    event: Occasion
    status: Literal["pending", "delivered", "failed"]
    attempts: int
    error: str | None


class AlertEntry(Alert):
    deliveries: list[Delivery]


class AlertQuery(Paging):
    """The times bound `fired_at`."""

    rule_id: RowId | None = None
    status: AlertStatus | None = None
    level: Level | None = None
    since: EventTime | None = None
    until: EventTime | None = None


def _printable(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]{1,256}", secret.get_secret_value()):
        raise PydanticCustomError("secret", "Input should be 1 to 256 ASCII characters, with no spaces")
    return secret


def _address(url: SecretStr) -> SecretStr:
    try:
        return SecretStr(str(HttpUrl(url.get_secret_value())))
    except ValidationError:
        raise PydanticCustomError("url", "Input should be an http or https address") from None


_Secret = Annotated[SecretStr, AfterValidator(_printable)]
_Address = Annotated[SecretStr, AfterValidator(_address)]


class NewReceiver(Body):
    """A robot's address holds its key, so `url` is as secret as `secret`."""

    name: Name
    kind: ReceiverKind
    url: _Address
    secret: _Secret | None = None
    enabled: bool = True

    @model_validator(mode="after")
    def _check_secret(self) -> Self:
        if self.kind == "wecom" and self.secret:
            raise PydanticCustomError("secret", "secret: A WeCom robot has none. Its key is part of the url")
        if self.kind == "webhook" and not (self.secret and _WEBHOOK_SECRET.fullmatch(self.secret.get_secret_value())):
            advice = "whsec_ followed by the output of `openssl rand -base64 32`"
            raise PydanticCustomError("secret", f"secret: A webhook needs one, such as {advice}")
        return self


class ReceiverChange(Body):
    """A field left out keeps its value."""

    name: Name = Field(default_factory=str)
    url: _Address = Field(default_factory=lambda: SecretStr(""))
    secret: _Secret | None = None
    enabled: bool = True


class Receiver(TypedDict):
    id: int
    name: str
    kind: ReceiverKind
    host: str
    signed: bool
    enabled: bool
    created_at: datetime
    updated_at: datetime


class ReceiverTest(TypedDict):
    delivered: bool
    error: str | None


def webhook_key(secret: str) -> bytes:
    return base64.b64decode(secret.removeprefix("whsec_"))
