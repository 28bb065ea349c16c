"""Alert rules, the state of each, and the history of what fired."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, NamedTuple, cast

from schemas.alerts import (
    MAX_RULES,
    Alert,
    AlertEntry,
    AlertQuery,
    AlertStatus,
    Delivery,
    NewRule,
    Rule,
    RuleFields,
    RuleState,
)
from schemas.api import Page
from stores.postgres import Connection, Database, shaped, sql
from stores.refusals import FullError, NotFoundError

# Rules name receivers, so changes to both take this one.
ALERTS_LOCK = "alerts"

_SUBJECT = {"metric", "task_type", "channel", "enabled"}


class Standing(NamedTuple):
    """What a rule remembers between evaluations."""

    state: RuleState
    breached_since: datetime | None
    fired_at: datetime | None


class Reading(NamedTuple):
    """`value` is None if the metric cannot be read. If `is_partial`, the true value may be higher."""

    value: float | None
    is_partial: bool = False
    note: str | None = None


async def rules(database: Database) -> list[Rule]:
    async with database.connection() as connection:
        return await _rules(connection)


async def find_rule(database: Database, rule_id: int) -> Rule:
    async with database.connection() as connection:
        return await _find_rule(connection, rule_id)


async def add_rule(database: Database, rule: NewRule) -> Rule:
    async with database.exclusive(ALERTS_LOCK) as connection:
        if len(await _rules(connection)) >= MAX_RULES:
            raise FullError("alert rules", MAX_RULES)
        await _check_receivers(connection, rule)
        return _rule(await sql.add_alert_rule(connection, rule=rule.model_dump_json()))


async def change_rule(database: Database, rule_id: int, given: Mapping[str, Any]) -> Rule:
    """Raises `ValidationError` if what is given does not go with what is kept."""
    async with database.exclusive(ALERTS_LOCK) as connection:
        old = await _find_rule(connection, rule_id)
        new = NewRule.model_validate(_fields(old) | dict(given))
        await _check_receivers(connection, new)
        afresh = new.model_dump(include=_SUBJECT) != old.model_dump(include=_SUBJECT)
        if afresh:
            note = "The rule was changed." if new.enabled else "The rule was disabled."
            await sql.resolve_alert(connection, rule_id=rule_id, value=None, note=note)
        return _rule(await sql.replace_alert_rule(connection, id=rule_id, rule=new.model_dump_json(), afresh=afresh))


async def remove_rule(database: Database, rule_id: int) -> Rule:
    async with database.exclusive(ALERTS_LOCK) as connection:
        rule = await _find_rule(connection, rule_id)
        await sql.resolve_alert(connection, rule_id=rule_id, value=None, note="The rule was deleted.")
        await sql.remove_alert_rule(connection, id=rule_id)
        return rule


async def take_turn(database: Database, interval_s: float) -> datetime | None:
    """The time, for the one caller in each interval whose turn it is to evaluate the rules."""
    async with database.connection() as connection:
        return cast(datetime | None, await sql.take_alert_turn(connection, interval_s=interval_s))


async def record(
    database: Database,
    at: datetime,
    readings: list[tuple[Rule, Reading]],
    judge: Callable[[Rule, Standing, Reading, datetime], Standing],
) -> list[tuple[Rule, AlertStatus]]:
    """Move each rule on, with its history and messages, in one step. Returns those that fired or resolved.

    A reading counts for nothing if its rule has changed, or a later turn has begun.
    """
    events: list[tuple[Rule, AlertStatus]] = []
    async with database.exclusive(ALERTS_LOCK) as connection:
        if not await sql.is_alert_turn(connection, at=at):
            return events
        rows = {(row["id"], row["updated_at"]): row async for row in sql.alert_rules(connection, id=None)}
        for rule, reading in readings:
            if (row := rows.get((rule.id, rule.updated_at))) is None:
                continue
            old = Standing(*(row[name] for name in Standing._fields))
            new = judge(rule, old, reading, at)
            await sql.note_evaluation(connection, id=rule.id, at=at, value=reading.value, **new._asdict())
            about = {"rule_id": rule.id, "value": reading.value, "note": reading.note}
            if new.state == "firing" and old.state != "firing":
                await sql.fire_alert(connection, rule=json.dumps(_fields(rule)), at=at, **about)
                events.append((rule, "firing"))
            elif old.state == "firing" and new.state != "firing":
                await sql.resolve_alert(connection, **about)
                events.append((rule, "resolved"))
    return events


async def history(database: Database, query: AlertQuery) -> Page[AlertEntry]:
    """Newest first."""
    async with database.snapshot() as connection:
        total, ids = await sql.page_of_alerts(connection, **query.bounds(), **query.filters())
        sent: defaultdict[int, list[Delivery]] = defaultdict(list)
        async for row in sql.deliveries_of(connection, ids=ids):
            sent[row["alert_id"]].append(shaped(Delivery, row))
        alerts = await alerts_of(connection, ids)
    return query.page_of([AlertEntry(**alert, deliveries=sent[alert["id"]]) for alert in alerts], total)


async def alerts_of(connection: Connection, ids: list[int]) -> list[Alert]:
    alerts = []
    async for row in sql.alerts_of(connection, ids=ids):
        status = "resolved" if row["resolved_at"] else "firing"
        alerts.append(shaped(Alert, json.loads(row["rule"]) | dict(row), status=status))
    return alerts


async def count_firing(database: Database) -> dict[str, int]:
    """By level."""
    async with database.connection() as connection:
        return {level: count async for level, count in sql.count_firing_alerts(connection)}


async def _rules(connection: Connection, rule_id: int | None = None) -> list[Rule]:
    return [_rule(row) async for row in sql.alert_rules(connection, id=rule_id)]


async def _find_rule(connection: Connection, rule_id: int) -> Rule:
    if not (found := await _rules(connection, rule_id)):
        raise NotFoundError("alert rule", rule_id)
    return found[0]


async def _check_receivers(connection: Connection, rule: NewRule) -> None:
    known = {row["id"] async for row in sql.receivers(connection, id=None)}
    if unknown := set(rule.receivers or ()) - known:
        raise NotFoundError("receiver", min(unknown))


def _rule(row: Any) -> Rule:
    kept = {name: row[name] for name in Rule.model_fields.keys() - RuleFields.model_fields.keys()}
    rule = Rule(**json.loads(row["rule"]), **kept)
    return rule if rule.enabled else rule.model_copy(update={"state": "disabled"})


def _fields(rule: Rule) -> dict[str, Any]:
    return rule.model_dump(include=set(RuleFields.model_fields))
