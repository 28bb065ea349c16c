"""Everything that can be set, from `SIMWARDEN_*` variables or a `.env` file.

docs/settings.md is made from the fields and their docstrings, by `scripts/reference`.
"""

import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import platformdirs
from dotenv import dotenv_values
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from schemas.parsing import describe
from schemas.safety import Safety

PREFIX = "SIMWARDEN_"
DAY_S = 24 * 3600
HTTP_ADAPTER = "agents.gateway.http:connect"

Seconds = Annotated[float, Field(ge=0, le=3650 * DAY_S)]
Period = Annotated[float, Field(gt=0, le=3650 * DAY_S)]
Rate = Annotated[float, Field(ge=0.01, le=10**6)]
DayOfMonth = Annotated[int, Field(ge=1, le=31)]
Port = Annotated[int, Field(ge=0, le=65535)]

_Kind = TypeVar("_Kind", bound=BaseSettings)
_BROKER = re.compile(r"([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?")
# Kubernetes gives every pod such variables for a Service that is named after us.
_SERVICE_LINK = re.compile(r"_SERVICE_(HOST|PORT)|_PORT_\d+_TCP|_PORT=tcp://")


def _check_url(given: str) -> str:
    if not re.match(r"https?://[^/]", given):
        raise ValueError("write it as http://host:port, or with https")
    return given


Url = Annotated[str, AfterValidator(_check_url)]


class SetupError(Exception):
    """Something that the user must put right. The command line shows the message alone, on one line."""


class Channel(BaseModel):
    """One account at a carrier."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    batch_size: Annotated[int, Field(ge=1, le=1000)] = 1
    requests_per_s: Rate | None = None
    commands_per_s: Rate = 20
    min_command_interval_s: Seconds = 0
    cycle_day: DayOfMonth | None = None
    timeout_s: Annotated[float, Field(ge=0.05, le=300)] = 10


DEFAULT_CHANNEL = Channel()
_CYCLE_DAYS = {"cucc": 27}


class Policy(BaseModel):
    """The durations and thresholds of the rules."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    reversal_threshold: PositiveInt = 3
    """False answers that confirm a card as unverified."""
    reversal_window_s: Period = 600
    """How long a count lasts, and the age at which a false answer is not counted."""
    cycle_days: dict[str, DayOfMonth] = _CYCLE_DAYS
    """The billing cycle's first day, by carrier. It adds to the default, and a carrier left out has the 1st."""
    cycle_grace_s: Seconds = DAY_S
    """How long a carrier may serve the last cycle's total."""
    usage_warning_share: Annotated[float, Field(gt=0, le=1)] = 0.8
    """The share of the allowance that gives a `usage_warning`."""
    usage_change_interval_s: Seconds = 60
    """The least time between a card's or device's `usage` changes."""
    expired_package_retention_s: Seconds = 62 * DAY_S
    """How long an expired package is kept."""
    status_lag_s: Seconds = 600
    """How long a carrier's status may lag behind a command."""
    command_timeout_s: Period = 120
    """How long a command's result may take."""
    command_backoff_s: Period = 5
    """The first wait before a command is sent again."""
    command_backoff_max_s: Period = 300
    """The longest such wait."""
    protect_period_s: Period = 3600
    """The length of a protect period."""
    protect_interval_s: Period = 60
    """How often the `protect` task runs."""
    recheck_interval_s: Period = 60
    """Between polls while a count is open or a command is unresolved."""
    poll_backoff_s: Period = 5
    """The first wait after a failed poll."""
    poll_wait_s: Period = 20
    """How long a poll may queue at the gateway role before it is given back."""
    look_ahead_floor_s: Period = 60
    """The shortest interval that looking ahead gives."""
    look_ahead_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    """Extra polls' share while ordinary ones are overdue."""
    terminated_interval_s: Period = DAY_S
    """How often a terminated card is polled."""
    terminated_watch_s: Seconds = 7 * DAY_S
    """For how long it is polled."""
    priority_lease_s: Period = 60
    """A priority item's lease."""
    priority_attempts: PositiveInt = 3
    """A priority item's attempts."""
    request_expiry_s: Period = DAY_S
    """How long an item, or a card's part in a manual task, may wait."""
    guard: bool = True
    """Whether automatic stops have budgets. `cards` needs Redis unless it is false."""
    guard_window_s: Period = 600
    """The window that a budget covers."""
    guard_share: Annotated[float, Field(ge=0, le=1)] = 0.01
    """The share of a channel's cards that one reason may stop in a window."""
    guard_expiry_share: Annotated[float, Field(ge=0, le=1)] = 0.1
    """The same, for `planned_expiry`."""
    guard_floor: PositiveInt = 50
    """The least budget."""
    planned_expiry_notice_s: Seconds = DAY_S
    """How far ahead an expiry must be known to count as planned."""
    shadow_evidence_s: Seconds = DAY_S
    """How long a stop found in shadow can still be explained."""
    # Operators set this through the API, and it arrives with the controls.
    safety: Safety = Safety()
    channels: dict[str, Channel] = {}
    """Each channel's limits and `cycle_day`, by name. What is set through the API wins."""

    @field_validator("cycle_days")
    @classmethod
    def _add_to_the_known_days(cls, given: dict[str, int]) -> dict[str, int]:
        return _CYCLE_DAYS | given

    @property
    def has_gateway(self) -> bool:
        """Without one, nothing is polled and nothing is paced."""
        return False

    def channel(self, name: str) -> Channel:
        return self.channels.get(name, DEFAULT_CHANNEL)


def _default_cache() -> Path:
    # Root's PostgreSQL runs as another user, who cannot read root's home.
    return (platformdirs.site_cache_path if os.geteuid() == 0 else platformdirs.user_cache_path)("simwarden")


class Downloads(BaseModel):
    """Where `simwarden up` gets its servers."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    cache_dir: Path = Field(default_factory=_default_cache)
    """Where downloads are kept: `~/.cache/simwarden`, or for root `/var/cache/simwarden`."""
    conda_mirror: Url | None = None
    """A mirror of conda-forge: the folder that holds `linux-64` and `noarch`."""
    maven_mirror: Url | None = None
    """A mirror of Maven Central: the folder that holds `org`."""


class Settings(Policy, Downloads, BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_file=".env", env_file_encoding="utf-8-sig", env_ignore_empty=True, extra="ignore"
    )

    kafka_bootstrap: str | None = None
    """Brokers as `host:port`, with commas between. Every role needs it."""
    kafka_security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None = None
    """Unset, there is no SASL or TLS, and their settings are refused. `PLAINTEXT` ignores them."""
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    """SASL needs it. Without TLS, `PLAIN` sends the password in the clear."""
    kafka_username: str | None = None
    """SASL needs it."""
    kafka_password: SecretStr | None = None
    """SASL needs it."""
    kafka_ca_file: Path | None = None
    """A PEM file of the authorities to trust, in place of the system's."""
    kafka_cert_file: Path | None = None
    """A client certificate in PEM."""
    kafka_key_file: Path | None = None
    """Its key, unless that is in the same file."""
    kafka_key_password: SecretStr | None = None
    """For an encrypted key."""
    kafka_check_hostname: bool = True
    """False suits a hosted Kafka whose certificate does not name its brokers. The certificate is still verified."""

    postgres_dsn: SecretStr | None = None
    """`postgresql://user:password@host:port/name`, for `projector`, `api` and `migrate`."""
    redis_url: SecretStr | None = None
    """`redis://:password@host:port/0`, or `rediss://` for TLS."""
    gateway_url: Url | None = None
    """Your carrier gateway. Unset, nothing is polled or paced, and commands stay on their topic."""
    gateway_token: SecretStr | None = None
    """Sent to it as a bearer token."""
    gateway_adapter: str = HTTP_ADAPTER
    """`module:function`, for a gateway with another protocol."""
    admin_token: SecretStr | None = None
    """The token of the admin named `admin`. `api` does not start without it."""

    topic_prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,200}$")] = "simwarden"
    """Begins the names of topics, groups and Redis keys, and names the PostgreSQL schema."""
    partitions: Annotated[int, Field(ge=1, le=4096)] = 8
    """Of each topic. Once they exist it must match them, because a card's state lives in one partition."""
    replicas: PositiveInt | None = None
    """For new topics. Unset, it is 3, or fewer on a cluster set up for fewer. From 3 up, a write needs a majority."""
    session_timeout_s: Period = 10
    """How long a silent worker keeps its partitions."""
    commit_interval_s: Period = 0.25
    """The longest that work waits for a commit, or four times this in a backlog. Commands go sooner."""
    stalled_partition_wait_s: Seconds = 300
    """How long timers and stops wait for another partition that is not moving."""
    max_event_ahead_s: Seconds = 300
    """How far ahead of the clock an event may be dated."""

    assume_commands_succeed: bool = False
    """Takes each command as done, for a consumer of yours that publishes no results."""

    slot_lease_s: Period = 10
    """How long a killed gateway worker keeps its concurrency slots."""
    manual_tasks_at_once: PositiveInt = 10
    """Manual tasks that run at once."""

    api_host: str = "127.0.0.1"
    """Where the API listens."""
    api_port: Port = 8000
    """Its port."""
    metrics_host: str = "127.0.0.1"
    """Where a worker serves `/metrics`, `/healthz` and `/readyz`."""
    metrics_port: Port | None = None
    """Their port. Unset, a worker opens none."""
    metrics_token: SecretStr | None = None
    """The bearer token for `/metrics`. Unset, only a process that listens on loopback serves them without one."""
    api_url: Url | None = None
    """The API that commands call. Unset, they look for a running `simwarden up`."""
    token: SecretStr | None = None
    """The token that they send. Unset, it is the admin's."""

    @field_validator("kafka_security_protocol", "kafka_sasl_mechanism", mode="before")
    @classmethod
    def _in_capitals(cls, given: object) -> object:
        """librdkafka's manual spells them in lower case."""
        return given.upper() if isinstance(given, str) else given

    @field_validator("kafka_bootstrap")
    @classmethod
    def _names_brokers(cls, given: str | None) -> str | None:
        if given is not None and not all(_BROKER.fullmatch(broker.strip()) for broker in given.split(",")):
            raise ValueError("write each broker as host:port, with commas between")
        return given

    @property
    def has_gateway(self) -> bool:
        return self.gateway_url is not None

    def need(self, name: str) -> str:
        """The text of a setting that the caller cannot do without."""
        value: str | SecretStr | None = getattr(self, name)
        if value is None:
            raise SetupError(f"{PREFIX}{name.upper()} is not set. Set it in the environment or in .env.")
        return value.get_secret_value() if isinstance(value, SecretStr) else value


def load_settings() -> Settings:
    settings = read_environment(Settings)
    _refuse_unknown_names()
    return settings


def read_environment(kind: type[_Kind]) -> _Kind:
    try:
        return kind()
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0]).upper()
        raise SetupError(f"{PREFIX}{name} is not valid. {describe(error)}") from None
    except SettingsError as error:
        name = str(error).split('"')[1].upper()
        raise SetupError(f"{PREFIX}{name} is not valid. It should be JSON: {error.__cause__}") from None
    except UnicodeError:
        raise SetupError("The file .env is not UTF-8. Save it in that encoding.") from None
    except OSError as error:
        raise SetupError(f"Cannot read .env: {error.strerror}. Check its owner, or work in another folder.") from None


def _refuse_unknown_names() -> None:
    """Whoever misspells a setting believes that it is in force."""
    for variable, value in (dotenv_values(".env", encoding="utf-8-sig") | dict(os.environ)).items():
        name = variable[len(PREFIX) :].lower()
        if not variable.upper().startswith(PREFIX) or name in Settings.model_fields:
            continue
        if value and not _SERVICE_LINK.search(f"{variable}={value}"):
            near = get_close_matches(name, Settings.model_fields, n=1, cutoff=0.7)
            advice = f"Did you mean {PREFIX}{near[0].upper()}?" if near else "Remove it. docs/settings.md lists them."
            raise SetupError(f"{variable} is not a setting. {advice}")
