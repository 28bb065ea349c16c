"""All that differs between cards and devices in the read model: the table that lists them."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

import msgspec

from schemas.api import ICCID_OR_END, Subject
from schemas.fields import normalise_iccid
from stores.postgres import Connection, sql

_STATUSES = {"0": 0, "1": 1, "unknown": -1}


class _Order(msgspec.Struct, gc=False):
    """A protect period or a pending command."""

    action: str
    status: str | None = None
    reason: str | None = None
    budget: str | None = None


_Time = Annotated[datetime, msgspec.Meta(tz=True)]


class _Package(msgspec.Struct, gc=False):
    active: bool = False
    expires_at: _Time | None = None


def _next_expiry(packages: list[_Package] | datetime | None) -> datetime | None:
    first = None
    for package in packages if isinstance(packages, list) else ():
        if package.active and (at := package.expires_at) and (first is None or at < first):
            first = at
    return first


class CardColumns(msgspec.Struct, gc=False):
    """A field that is read as a list or an object is made one value. The reading goes to `usage_days`."""

    iccid: str
    msisdn: str | None
    imei: str | None
    device_id: str | None
    carrier: str
    channel: str
    category: str
    realname_policy: str
    stop_reason: str
    allowance: str
    real_name_status: int | None
    network_status: int | None
    risk: bool
    standalone: bool
    labels: list[str] | dict[str, str] | str | None
    real_name_gate: str | None = None
    terminated: bool = False
    blocker: list[str] | str | None = msgspec.field(default=None, name="blockers")
    protect: _Order | str | None = None
    exempt_until: datetime | None = None
    mismatch: _Order | str | None = msgspec.field(default=None, name="pending_command")
    mismatch_reason: str | None = None
    next_expiry: list[_Package] | datetime | None = msgspec.field(default=None, name="packages")
    reading_mb: float | None = None
    reading_at: _Time | None = None

    def __post_init__(self) -> None:
        """One text for each card, since PostgreSQL has no array of arrays. No label holds a control character."""
        terms = self.labels
        if isinstance(terms, dict):
            terms = [term for name, value in terms.items() for term in (name, value, f"{name}={value}")]
        self.labels = "\x1f".join(terms) if terms else None
        self.mismatch, self.mismatch_reason = self._mismatch()
        self.blocker = self.blocker[0] if self.blocker else None
        self.protect = self.protect.action if isinstance(self.protect, _Order) else None
        self.next_expiry = _next_expiry(self.next_expiry)

    def _mismatch(self) -> tuple[str | None, str | None]:
        command = self.mismatch
        if isinstance(command, _Order) and command.status == "held":
            return "held", command.budget
        if isinstance(command, _Order) and command.status == "shadowed":
            return command.action, command.reason
        if self.stop_reason == "carrier_stopped" and (
            polled := [each for each in self.blocker or () if each != "risk"]
        ):
            return "adopt", polled[0]
        return None, None


class DeviceColumns(msgspec.Struct, gc=False):
    realname_policy: str
    allowance: str
    exempt_until: datetime | None = None
    next_expiry: list[_Package] | datetime | None = msgspec.field(default=None, name="packages")

    def __post_init__(self) -> None:
        self.next_expiry = _next_expiry(self.next_expiry)


@dataclass(frozen=True)
class Listing:
    """`columns` picks the fields of a state that lists filter on. The rest are queries."""

    columns: msgspec.json.Decoder[Any]
    put: Callable[..., Awaitable[Any]]
    remove: Callable[..., Awaitable[Any]]
    page: Callable[..., Awaitable[Any]]


async def _page_of_cards(connection: Connection, after: str | None = None, **filters: Any) -> Any:
    filters |= {name: _STATUSES.get(filters[name]) for name in ("real_name_status", "network_status")}
    filters |= {"iccid": _iccid_pattern(filters["iccid"]), "q_iccid": _iccid_pattern(filters["q"])}
    return await sql.page_of_cards(connection, after=after, **filters)


def _iccid_pattern(text: str | None) -> str | None:
    """What the reversed ICCID must be like, if `text` could be an ICCID or its end."""
    if text is None or not re.fullmatch(ICCID_OR_END, text):
        return None
    return normalise_iccid(text)[::-1] if len(text.strip()) >= 19 else text.strip().upper()[::-1] + "%"


LISTINGS: dict[Subject, Listing] = {
    "card": Listing(msgspec.json.Decoder(CardColumns), sql.put_cards, sql.remove_cards, _page_of_cards),
    "device": Listing(msgspec.json.Decoder(DeviceColumns), sql.put_devices, sql.remove_devices, sql.page_of_devices),
}
