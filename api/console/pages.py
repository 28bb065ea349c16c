"""The pages, and what each asks the API for."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from starlette.responses import RedirectResponse, Response

from api.console import lists
from api.console.forms import fields_of
from api.console.rendering import address
from api.console.tables import Listing, Table
from api.console.timeline import lay_out
from api.console.visit import Visit, attempt, has_failed
from schemas.api import Subject

Context = dict[str, Any]

_STATS = "GET /api/admin/polling-stats"
_TIMELINE_PAGE = 50


@dataclass(frozen=True)
class Page:
    """Its title is `page.NAME`. In the menu it is in `group`, or else it counts as the page that it is `under`."""

    path: str
    name: str
    load: Callable[[Visit], Awaitable[Context | Response]]
    template: str = "lists.html"
    group: str | None = None
    under: str | None = None
    refresh_s: int | None = 5
    # A caller who may not use this route is not offered the page.
    needs: str = "GET /api/me"


async def _gathered(**questions: Awaitable[Any]) -> Context:
    return dict(zip(questions, await asyncio.gather(*map(attempt, questions.values())), strict=True))


async def _tables(tables: tuple[Table, ...], visit: Visit) -> Context:
    return {"listings": await asyncio.gather(*(table.load(visit) for table in tables))}


def _of(*tables: Table) -> Callable[[Visit], Awaitable[Context]]:
    return partial(_tables, tables)


def _join(listing: Listing, others: list[dict[str, Any]], key: str) -> None:
    by_key = {other[key]: other for other in others}
    for row in () if has_failed(listing.answer) else listing.answer["items"]:
        row.update(by_key.get(row[key], {}))


async def brakes(visit: Visit) -> Context:
    """For the banners on every page."""
    return await _gathered(guard=visit.read("GET /api/admin/guard"), shadow=visit.read("GET /api/admin/shadow"))


async def _overview(visit: Visit) -> Context:
    return await _gathered(
        overview=visit.read(_STATS),
        trend=visit.read(f"{_STATS}/commands", period=visit.given("period", "hour")),
        channels=lists.CHANNEL_STATS.load(visit),
        firing=visit.read(lists.ALERTS.route, status="firing", page_size=5),
        expiring=lists.EXPIRING.load(visit, within_days=7, page_size=5),
    )


async def _search(visit: Visit) -> Response:
    text = visit.given("q").strip()
    found = await attempt(visit.read(lists.CARDS.route, q=text, page_size=1))
    total = 0 if has_failed(found) else found["total"]
    if total == 1:
        return RedirectResponse(address("/card", id=found["items"][0]["card_id"]), 303)
    if not total and not has_failed(await attempt(visit.read("GET /api/devices/{device_id}", text))):
        return RedirectResponse(address("/device", id=text), 303)
    return RedirectResponse(address("/cards", q=text), 303)


async def _timeline(visit: Visit, subject: Subject, subject_id: str) -> Context:
    read = partial(visit.read, f"GET /api/{subject}s/{{{subject}_id}}/timeline", subject_id, page_size=_TIMELINE_PAGE)
    page = await read(page=visit.given("timeline_page", "1"))
    has_more = page["total"] > page["page"] * _TIMELINE_PAGE
    earlier = (await read(page=page["page"] + 1))["items"] if has_more else []
    return {**page, "steps": lay_out(page["items"], earlier)}


async def _card(visit: Visit) -> Context:
    card_id, one = visit.given("id"), "GET /api/cards/{card_id}"
    card = await visit.read(one, card_id)
    device = {"device": visit.read("GET /api/devices/{device_id}", card["device_id"])} if card["device_id"] else {}
    return {"card": card, "device": None} | await _gathered(
        explanation=visit.read(f"{one}/explanation", card_id),
        usage=visit.read(f"{one}/usage", card_id),
        plan=visit.read(f"{one}/polls", card_id),
        polls=lists.CARD_ITEMS.load(visit, card_id=card_id),
        timeline=_timeline(visit, "card", card_id),
        **device,
    )


async def _device(visit: Visit) -> Context:
    device_id = visit.given("id")
    return {"device": await visit.read("GET /api/devices/{device_id}", device_id)} | await _gathered(
        members=lists.MEMBERS.load(visit, device_id=device_id), timeline=_timeline(visit, "device", device_id)
    )


async def _safety(visit: Visit) -> Context:
    return await _gathered(
        held=lists.HELD.load(visit),
        raises=lists.RAISES.load(visit),
        disagreements=lists.DISAGREEMENTS.load(visit),
        exemptions=lists.EXEMPTIONS.load(visit),
        recounts=lists.RECOUNTS.load(visit, kind="recount"),
    )


async def _import(visit: Visit) -> Context:
    options = fields_of(visit.operations["POST /api/import"].query)
    return {"options": [options[name] for name in ("carrier", "date_order", "decimal")]}


async def _bulk_operation(visit: Visit) -> Context:
    operation = await visit.read("GET /api/admin/bulk/{id}", visit.given("id"), now=False)
    return {"operation": operation, "cards": await lists.BULK_CARDS.load(visit, operation["id"])}


async def _configs(visit: Visit) -> Context:
    configs, counted = await lists.CONFIGS.load(visit), await visit.read(f"{lists.CONFIGS.route}/matches")
    _join(configs, counted["configs"], "id")
    unmatched = counted["unmatched_cards"]
    return {"listings": [configs], "warning": unmatched and visit.say("note.unmatched", n=unmatched)}


async def _task(visit: Visit) -> Context:
    paging = {"page": visit.given("failed_page", "1"), "page_size": 25}
    task = await visit.read("GET /api/admin/polling-manual-trigger/status", id=visit.given("id", "0"), **paging)
    return {"task": task}


async def _cleanup(visit: Visit) -> Context:
    context = await _tables((lists.RETENTION, lists.CLEANUP_RUNS), visit)
    _join(context["listings"][0], (await visit.read("GET /api/admin/data-cleanup/preview"))["items"], "table_name")
    return context


async def _reference(visit: Visit) -> Context:
    operations = sorted(visit.operations.values(), key=lambda operation: operation.tag)
    return {"groups": [(tag, list(group)) for tag, group in groupby(operations, lambda operation: operation.tag)]}


PAGES = [
    Page("/", "overview", _overview, "overview.html", "watch"),
    Page("/safety", "safety", _safety, "safety.html", "watch", refresh_s=3),
    Page("/alerts", "alerts", _of(lists.ALERTS, lists.RULES, lists.RECEIVERS), group="watch"),
    Page("/expiring", "expiring", _of(lists.EXPIRING), under="overview", refresh_s=None),
    Page("/search", "cards", _search),
    Page("/cards", "cards", _of(lists.CARDS), "cards.html", "fleet", refresh_s=None),
    Page("/card", "card", _card, "card.html", under="cards", refresh_s=2),
    Page("/devices", "devices", _of(lists.DEVICES), "devices.html", "fleet", refresh_s=None),
    Page("/device", "device", _device, "device.html", under="devices", refresh_s=3),
    Page("/import", "import", _import, "import.html", "fleet", refresh_s=None, needs="POST /api/import"),
    Page("/bulk", "bulk", _of(lists.BULK), group="fleet"),
    Page("/bulk-operation", "bulk_operation", _bulk_operation, "bulk_operation.html", under="bulk", refresh_s=2),
    Page("/configs", "configs", _configs, group="polling", refresh_s=None),
    Page("/channels", "channels", _of(lists.CHANNELS, lists.CONCURRENCY, lists.QUEUES), group="polling"),
    Page("/tasks", "tasks", _of(lists.TASKS), group="polling", refresh_s=3),
    Page("/task", "task", _task, "task.html", under="tasks", refresh_s=2),
    Page("/priority-items", "items", _of(lists.ITEMS), group="polling", refresh_s=3),
    Page("/dead-letters", "letters", _of(lists.LETTERS), group="system", refresh_s=None),
    Page("/cleanup", "cleanup", _cleanup, group="system", refresh_s=10),
    Page("/audit", "audit", _of(lists.AUDIT), group="system", refresh_s=None, needs=lists.AUDIT.route),
    Page("/tokens", "tokens", _of(lists.TOKENS), group="system", refresh_s=None, needs=lists.TOKENS.route),
    Page("/reference", "reference", _reference, "reference.html", "system", refresh_s=None),
]
