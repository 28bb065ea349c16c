"""The installation at a glance. Each server is asked at once, and one that is away costs only its own figures."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar, get_args

from api.replies import ApiError
from api.services import NoAnswerError, Services, ask_redis, within
from schemas.api_stats import Lag, Overview, Rates, Window
from schemas.fields import Action
from schemas.polls import QUERY_TYPES
from stores import stats
from stores.call_window import CallWindow, call_window
from stores.figures import Figures
from stores.survey import Survey, moment, take_survey

_LIMIT_S = 2

_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class Glance:
    """The overview, and what it was made from. Those are None while Redis is away."""

    overview: Overview
    survey: Survey | None
    calls: CallWindow | None


async def read_survey(services: Services) -> Survey:
    """Raises `ApiError` without Redis."""
    partitions = services.settings.partitions
    return await ask_redis(services, lambda redis, prefix: take_survey(Figures(redis, prefix), partitions))


async def read_calls(services: Services, window_s: float) -> CallWindow:
    """Raises `ApiError` without Redis."""
    return await ask_redis(services, lambda redis, prefix: call_window(Figures(redis, prefix), window_s))


def window_of(calls: CallWindow, survey: Survey) -> Window:
    return Window(taken_at=moment(calls.until), since=moment(calls.since), complete=survey.hears_every_gateway)


async def glance(services: Services) -> Glance:
    database, notices = services.database, list[str]()

    async def from_server(server: str, question: Awaitable[_Answer]) -> _Answer | None:
        try:
            return await within(_LIMIT_S, question)
        except NoAnswerError:
            notices.append(f"{server} is unavailable.")
            return None

    async def from_redis() -> tuple[Survey, CallWindow] | tuple[None, None]:
        try:
            return await read_survey(services), await read_calls(services, 60)
        except ApiError as error:
            notices.append(str(error))
            return None, None

    (survey, calls), lags, cards, letters, seen_roles = await asyncio.gather(
        from_redis(),
        from_server("Kafka", services.offsets.lags(services.topics)),
        from_server("PostgreSQL", stats.count_cards(database)),
        from_server("PostgreSQL", stats.count_dead_letters(database)),
        from_server("PostgreSQL", stats.seen_roles(database)),
    )
    overview = Overview(
        polling="paused",
        notices=sorted(set(notices)),
        cards=cards,
        rates=_rates(calls, survey) if calls and survey else None,
        agents=survey.totals() if survey else None,
        consumer_lag=Lag(taken_at=datetime.now(UTC), roles=lags) if lags else None,
        dead_letters=letters,
        workers=survey.workers(seen_roles or ()) if survey else None,
    )
    if survey:
        _assess(overview, survey)
    return Glance(overview, survey, calls)


def _rates(calls: CallWindow, survey: Survey) -> Rates | None:
    if not calls.tallies and not survey.hears_every_gateway:
        return None
    polls, commands = calls.stats(QUERY_TYPES), calls.stats(get_args(Action))
    return Rates(
        **window_of(calls, survey),
        polls_per_minute=calls.per_minute(polls["succeeded"] + polls["failed"]),
        commands_per_minute=calls.per_minute(commands["calls"]),
    )


def _assess(overview: Overview, survey: Survey) -> None:
    notices, workers = overview["notices"], overview["workers"] or []
    if not survey.fleets:
        overview["polling"] = "unknown"
    elif survey.polling_is_off:
        overview["polling"] = "off"
    elif any((worker["role"], worker["status"]) == ("gateway", "alive") for worker in workers):
        overview["polling"] = "running"
    else:
        notices.append("No gateway worker is running, so polling is paused.")
    for worker in workers:
        if worker["status"] == "missing":
            notices.append(
                f"The {worker['role']} {'worker ' + worker['worker'] if worker['worker'] else 'role'} is missing."
            )
    notices += [f"Partition {n} has halted: {report.cause}." for n, report in survey.reports.items() if report.cause]
    if missing := survey.coverage()["missing_partitions"]:
        notices.append(f"{len(missing)} of {survey.partitions} partitions are not known to be serving.")
