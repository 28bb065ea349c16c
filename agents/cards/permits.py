"""The task that gets a worker's stop permits, outside the processing loop. While it fails, stops wait."""

import asyncio
import time
from collections.abc import Callable, Mapping
from functools import partial

import structlog
from redis import RedisError

from agents.cards.fleet import Fleet
from agents.rules.budgets import share_out
from stores.budgets import GuardReports
from streams.bell import Bell
from streams.controls import LiveControls
from streams.looping import still_wanted

log = structlog.get_logger(__name__)

_BETWEEN_REPORTS_S = 0.02
_REPORT_S = 1
_TIMEOUT_S = 2

# The fleets that a worker is serving, by partition, each with its epoch.
Serving = Callable[[], Mapping[int, tuple[int, Fleet]]]


async def fetch_permits(store: GuardReports, live: LiveControls, serving: Serving, bell: Bell) -> None:
    failing, reported_at, news = False, 0.0, bell.listen()
    while still_wanted():
        fleets, now = serving(), time.time()
        if 0 <= now - reported_at < _REPORT_S and not any(fleet.must_report() for _, fleet in fleets.values()):
            await news.wait(reported_at + _REPORT_S - now)
            continue
        reports = [fleet.guard_report(number, epoch, now) for number, (epoch, fleet) in fleets.items()]
        decide = partial(share_out, partitions=live.settings.partitions, policy=live.settings, now=now)
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                accepted, closed = await store.exchange(reports, decide)
        except (RedisError, TimeoutError) as error:
            if not failing:
                log.error("the stop budgets cannot be read, so automatic stops wait", error=repr(error))
            failing = True
            await asyncio.sleep(_REPORT_S)
            continue
        if failing:
            log.info("the stop budgets can be read again")
        failing, reported_at = False, now
        for report in accepted:
            fleets[report.partition][1].hear_guard(report, closed)
        bell.ring()
        await asyncio.sleep(_BETWEEN_REPORTS_S)
