"""The stop guard: its budgets, the stops that it holds, releases and raises."""

import time
from typing import get_args

from pydantic import TypeAdapter

from agents.rules.budgets import standing
from api.controls_relay import tell_workers
from api.operations import BY_ID, Call, Operation
from api.services import ask_redis
from schemas.api import Page, Paging
from schemas.api_safety import (
    BudgetQuery,
    BudgetRaise,
    BudgetStanding,
    GuardStanding,
    HeldQuery,
    HeldStop,
    NewRaise,
    Release,
    Released,
)
from schemas.api_stats import Coverage
from schemas.fields import Blocker
from schemas.safety import BudgetKind, GuardReport
from schemas.settings import Settings
from stores import brakes, controls, mismatches
from stores.budgets import GuardReports
from stores.survey import moment

_KINDS: tuple[BudgetKind, ...] = (*get_args(Blocker), "planned_expiry")
# Partitions report every second.
_SILENT_AFTER_S = 5


async def show(call: Call, query: BudgetQuery) -> GuardStanding:
    services, reports = call.services, {}
    if services.settings.guard:
        reports = await ask_redis(services, lambda redis, prefix: GuardReports(redis, prefix).read())
    policy, now = services.settings.model_copy(update={"safety": await brakes.safety(services.database)}), time.time()
    # A held card may have moved to another channel a moment ago.
    channels = {name for report in reports.values() for name in (*report.cards, *(u.channel for u in report.budgets))}
    budgets = [
        BudgetStanding(
            channel=channel,
            kind=kind,
            limit=found.limit,
            spent=found.spent,
            held=found.held,
            tripped=found.tripped,
            releasing=not found.settled,
        )
        for channel in sorted(channels)
        if query.channel in (None, channel)
        for kind in _KINDS
        for found in [standing((channel, kind), reports.values(), policy, now)]
    ]
    coverage = _coverage(reports, policy, now)
    return GuardStanding(enabled=policy.guard, window_s=policy.guard_window_s, coverage=coverage, budgets=budgets)


def _coverage(reports: dict[int, GuardReport], settings: Settings, now: float) -> Coverage:
    heard = {number for number, report in reports.items() if report.at > now - _SILENT_AFTER_S}
    missing = [number for number in range(settings.partitions) if settings.guard and number not in heard]
    taken_at = moment(min(report.at for report in reports.values())) if reports else None
    return Coverage(taken_at=taken_at, complete=not missing, missing_partitions=missing)


async def held(call: Call, query: HeldQuery) -> Page[HeldStop]:
    return await mismatches.held_stops(call.services.database, query)


async def release(call: Call, body: Release) -> Released:
    """A release starts its budget's window afresh, so one that is not tripped, or is being released, is left alone."""
    services, guard = call.services, await show(call, BudgetQuery(channel=body.channel))
    chosen = [b for b in guard["budgets"] if b["tripped"] and not b["releasing"] and body.kind in (None, b["kind"])]
    if chosen and not body.dry_run:
        await brakes.release(services.database, [(budget["channel"], budget["kind"]) for budget in chosen])
        told = await tell_workers(services)
    else:
        told = await controls.is_published(services.database)
    stops = sum(budget["held"] for budget in chosen)
    return Released(dry_run=body.dry_run, stops=stops, budgets=chosen, coverage=guard["coverage"], workers_told=told)


async def search_raises(call: Call, query: Paging) -> Page[BudgetRaise]:
    return query.cut(await brakes.raises(call.services.database))


async def create_raise(call: Call, body: NewRaise) -> BudgetRaise:
    raised = await brakes.add_raise(call.services.database, body, call.caller.name)
    call.services.wake.controls.ring()
    return raised


async def delete_raise(call: Call, raise_id: int) -> BudgetRaise:
    raised = await brakes.remove_raise(call.services.database, raise_id)
    call.services.wake.controls.ring()
    return raised


_PATH = "/api/admin/guard"
_RAISES = f"{_PATH}/raises"

OPERATIONS = [
    Operation("GET", _PATH, show, "Show each channel's stop budgets", GuardStanding, query=BudgetQuery),
    Operation("GET", f"{_PATH}/held", held, "List held stops, with their evidence", Page[HeldStop], query=HeldQuery),
    Operation(
        "POST", f"{_PATH}/release", release, "Let held stops go, or count them", Released, body=TypeAdapter(Release)
    ),
    Operation("GET", _RAISES, search_raises, "List raises in force or to come", Page[BudgetRaise], query=Paging),
    Operation("POST", _RAISES, create_raise, "Raise budgets", BudgetRaise, body=TypeAdapter(NewRaise), role="admin"),
    Operation("DELETE", f"{_RAISES}/{{id}}", delete_raise, "End a raise", BudgetRaise, parameters=BY_ID),
]
