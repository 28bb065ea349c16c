"""Packages and their use: usage by day, expiries, limits, and what a change would stop."""

import time
from datetime import UTC, datetime
from functools import partial
from itertools import groupby
from typing import get_args

from pydantic import TypeAdapter

from agents.rules.cycles import SHANGHAI, day_around, month_around
from api.intake import accept_new
from api.operations import Call, Operation
from api.replies import ApiError, Failure
from api.routes import channels
from api.routes.fleet import show
from schemas.api import AcceptedAction, CardQuery, Subject
from schemas.api_insight import (
    DayUsage,
    ExpiringPackages,
    ExpiryQuery,
    Forecast,
    PackageLimit,
    Supposition,
    Usage,
    UsageQuery,
)
from schemas.fields import Name
from schemas.settings import DAY_S
from stores import fleet, trends
from stores.fleet import Document
from stores.trends import DayOfReadings


async def usage(call: Call, card_id: str, query: UsageQuery) -> Usage:
    card, today = await show("card", call, card_id), day_around(time.time())[0]
    days = [datetime.fromtimestamp(today - ago * DAY_S, SHANGHAI) for ago in reversed(range(query.days))]
    channel = await channels.show(call, card["channel"])
    cycle_day = channel.cycle_day or call.services.settings.cycle_days.get(card["carrier"], 1)
    found = daily_use(await trends.readings_by_day(call.services.database, card_id, days[0]), cycle_day)
    return {
        "days": [
            DayUsage(day=day.date(), used_mb=used_mb, reading_mb=reading_mb)
            for day in days
            for used_mb, reading_mb in [found.get(day, (None, None))]
        ]
    }


def daily_use(readings: list[DayOfReadings], cycle_day: int) -> dict[datetime, tuple[float, float]]:
    """Each day's rise and total. In a cycle, a total only falls by a correction, which holds for earlier days too."""
    found: dict[datetime, tuple[float, float]] = {}
    for _, in_cycle in groupby(readings, lambda day: month_around(day.at.timestamp(), cycle_day)):
        days = list(in_cycle)
        # What was used before the very first reading belongs to no known day.
        before = 0 if found else days[0].first_mb
        for index, day in enumerate(days):
            total = min(later.last_mb for later in days[index:])
            found[day.at], before = (round(max(0, total - before), 3), total), total
    return found


async def expiring(call: Call, query: ExpiryQuery) -> ExpiringPackages:
    return await trends.expiring(call.services.database, query)


async def set_limit(
    subject: Subject, call: Call, subject_id: str, package_id: str, body: PackageLimit
) -> AcceptedAction:
    # The event would add a package that is not there.
    _check_package(subject, await show(subject, call, subject_id), package_id)
    event = {"type": "package", f"{subject}_id": subject_id, "package_id": package_id, "limit_mb": body.limit_mb}
    return await accept_new(call.services, event)


async def forecast(subject: Subject, call: Call, subject_id: str, query: Supposition) -> Forecast:
    database, state = call.services.database, await show(subject, call, subject_id)
    if query.package_id:
        _check_package(subject, state, query.package_id)
    changed = query.model_dump(include={"limit_mb", "used_mb"}, exclude_none=True)
    packages = [each | changed if each["package_id"] == query.package_id else each for each in state["packages"]]
    if _has_data(state | {"packages": packages} | ({"exempt_until": None} if query.end_exemption else {})):
        return {"stops": 0}
    if subject == "device":
        sharing = CardQuery(device_id=subject_id, standalone=False, network_status="1", page_size=1)
        return {"stops": (await fleet.search(database, "card", sharing))["total"]}
    pool = state["device_id"] and not state["standalone"] and await fleet.find(database, "device", state["device_id"])
    return {"stops": int(state["network_status"] == 1 and not (pool and _has_data(pool)))}


def _has_data(state: Document) -> bool:
    if (until := state.get("exempt_until")) and datetime.fromisoformat(until) > datetime.now(UTC):
        return True
    active = (each for each in state["packages"] if each["active"])
    return any(each["limit_mb"] is None or each["used_mb"] < each["limit_mb"] for each in active)


def _check_package(subject: Subject, state: Document, package_id: str) -> None:
    if all(package["package_id"] != package_id for package in state["packages"]):
        raise ApiError(Failure.NOT_FOUND, f"package_id: the {subject} has no package {package_id!r}")


def _operations(subject: Subject) -> list[Operation]:
    one, whose = f"/api/{subject}s/{{{subject}_id}}", {f"{subject}_id": TypeAdapter(Name)}
    return [
        Operation(
            "PUT",
            f"{one}/packages/{{package_id}}",
            partial(set_limit, subject),
            f"Set the limit of a {subject}'s package",
            AcceptedAction,
            status=202,
            parameters=whose | {"package_id": TypeAdapter(Name)},
            body=TypeAdapter(PackageLimit),
        ),
        Operation(
            "GET",
            f"{one}/forecast",
            partial(forecast, subject),
            f"Count the cards that a change to a {subject}'s allowance would stop",
            Forecast,
            parameters=whose,
            query=Supposition,
        ),
    ]


OPERATIONS = [
    Operation(
        "GET",
        "/api/cards/{card_id}/usage",
        usage,
        "Show a card's usage by day",
        Usage,
        parameters={"card_id": TypeAdapter(Name)},
        query=UsageQuery,
    ),
    Operation(
        "GET", "/api/expiring-packages", expiring, "List packages about to expire", ExpiringPackages, query=ExpiryQuery
    ),
    *(operation for subject in get_args(Subject) for operation in _operations(subject)),
]
