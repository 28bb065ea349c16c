"""The fleet over time: each card's readings by day, commands by the minute, and the expiries ahead."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, get_args

from schemas.api import Subject
from schemas.api_insight import MAX_EXPIRING_COUNTED, CommandStep, ExpiringPackage, ExpiringPackages, ExpiryQuery
from schemas.settings import DAY_S
from stores.fleet import Document, read_states
from stores.postgres import Connection, Database, sql

_SHANGHAI_S = 8 * 3600

# The card, when it was read, its running total, and whether an operator set that.
Reading = tuple[str, datetime, float, bool]


class DayOfReadings(NamedTuple):
    at: datetime
    first_mb: float
    last_mb: float


async def put_readings(connection: Connection, readings: Iterable[Reading]) -> None:
    """`readings` are in log order."""
    days: dict[tuple[str, int], tuple[float, float | None]] = {}
    for card_id, at, total_mb, is_corrected in readings:
        key = card_id, int(at.timestamp() + _SHANGHAI_S) // DAY_S * DAY_S - _SHANGHAI_S
        first_mb, last_mb = days.get(key, (total_mb, None))
        # A new cycle zeroes the total and keeps the time of the old one, whose day must keep its figure.
        days[key] = first_mb, total_mb if total_mb or is_corrected else last_mb
    if days:
        (ids, starts), (firsts, lasts) = zip(*days, strict=True), zip(*days.values(), strict=True)
        await sql.put_usage_days(connection, ids=ids, days=starts, firsts=firsts, lasts=lasts)


async def readings_by_day(database: Database, card_id: str, since: datetime) -> list[DayOfReadings]:
    """Oldest first, beginning with the last day before `since` if there is one."""
    async with database.connection() as connection:
        return [DayOfReadings(*row) async for row in sql.usage_days_of(connection, card_id=card_id, since=since)]


async def command_steps(database: Database, since: datetime, step: timedelta, steps: int) -> list[CommandStep]:
    async with database.connection() as connection:
        found = {at: counts async for at, *counts in sql.command_counts_since(connection, since=since, step=step)}
    times = (since + number * step for number in range(steps))
    return [CommandStep(at=at, stops=stops, starts=starts) for at in times for stops, starts in [found.get(at, (0, 0))]]


async def expiring(database: Database, query: ExpiryQuery) -> ExpiringPackages:
    """The first to expire comes first."""
    until = datetime.now(UTC) + timedelta(days=query.within_days)
    async with database.snapshot() as connection:
        total = await sql.count_expiring(connection, until=until, most=MAX_EXPIRING_COUNTED + 1)
        rows = [tuple(row) async for row in sql.page_of_expiring(connection, until=until, **query.bounds())]
        states = {
            (subject, state[f"{subject}_id"]): state
            for subject in get_args(Subject)
            for state in await read_states(connection, subject, [row[1] for row in rows if row[0] == subject])
        }
    items = [_expiring(subject, subject_id, states[subject, subject_id], at) for subject, subject_id, at in rows]
    return {**query.page_of(items, min(total, MAX_EXPIRING_COUNTED)), "exact": total <= MAX_EXPIRING_COUNTED}


def _expiring(subject: Subject, subject_id: str, state: Document, at: datetime) -> ExpiringPackage:
    ends = [(each["expires_at"] and datetime.fromisoformat(each["expires_at"]), each) for each in state["packages"]]
    package = next(each for end, each in ends if end == at and each["active"])
    renewed = any((not end or end > at) and datetime.fromisoformat(each["starts_at"]) <= at for end, each in ends)
    return ExpiringPackage(subject=subject, id=subject_id, package=package, renewed=renewed)
