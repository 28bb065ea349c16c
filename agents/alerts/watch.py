"""The two loops of alerting. Every projector runs both, and PostgreSQL decides which of them does each piece."""

import asyncio
from functools import partial

import structlog

from agents.alerts.courier import deliver_due
from agents.alerts.judging import judge
from agents.alerts.readings import Readings
from schemas import metrics
from schemas.settings import Settings
from stores import alerts, stats
from stores.postgres import Database, DatabaseUnavailableError
from stores.redis import optional_redis
from streams.looping import repeat
from streams.offsets import open_offsets

log = structlog.get_logger(__name__)

# Longer than a reading's time-out, since a turn that the next one overtakes is wasted.
_EVALUATE_EVERY_S = 2
_LOOK_S = 0.5


async def watch(settings: Settings, database: Database) -> None:
    looping = partial(repeat, idle_s=_LOOK_S, outages=(DatabaseUnavailableError,))
    async with optional_redis(settings) as redis, open_offsets(settings) as offsets:
        await asyncio.gather(
            looping("evaluate alerts", lambda: evaluate(database, Readings(settings, database, redis, offsets))),
            looping("deliver alerts", partial(deliver_due, database)),
        )


async def evaluate(database: Database, readings: Readings) -> None:
    if (at := await alerts.take_turn(database, _EVALUATE_EVERY_S)) is None:
        return
    rules = [rule for rule in await alerts.rules(database) if rule.enabled]
    heard, values = await asyncio.gather(readings.roles_heard(), asyncio.gather(*map(readings.read, rules)))
    for rule, status in await alerts.record(database, at, list(zip(rules, values, strict=True)), judge):
        metrics.ALERT_EVENTS.labels(status, rule.level).inc()
        (log.warning if status == "firing" else log.info)(f"an alert is {status}", rule_id=rule.id, rule=rule.name)
    await stats.add_seen_roles(database, heard)
