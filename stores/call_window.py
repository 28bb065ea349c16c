"""Adds up the gateway consumers' recent calls: counts, success rates and latencies."""

import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from schemas.api_stats import CallStats, Latency
from schemas.figures import LATENCY_BOUNDS_MS, CallKind, CallTally, sum_tallies
from stores.figures import Figures


@dataclass(frozen=True)
class CallWindow:
    """The calls that finished between two times, with one tally for each kind and channel."""

    since: float
    until: float
    tallies: list[CallTally]

    def per_minute(self, count: int) -> float:
        return round(count * 60 / (self.until - self.since), 1)

    def stats(self, kinds: Collection[CallKind], channel: str | None = None) -> CallStats:
        return call_stats([each for each in self.tallies if each.kind in kinds and channel in (None, each.channel)])


async def call_window(figures: Figures, window_s: float) -> CallWindow:
    now = time.time()
    since, tallies = await figures.calls(window_s, now)
    grouped: defaultdict[tuple[CallKind, str], list[CallTally]] = defaultdict(list)
    for tally in tallies:
        grouped[tally.kind, tally.channel].append(tally)
    return CallWindow(since, now, [sum_tallies(*key, group) for key, group in grouped.items()])


def call_stats(tallies: list[CallTally]) -> CallStats:
    if not tallies:
        return CallStats(calls=0, succeeded=0, failed=0, success_rate=None, latency_ms=None)
    total = sum_tallies(tallies[0].kind, "", tallies)
    calls = sum(total.latencies)
    p50, p95, p99 = (_percentile(total.latencies, share) for share in (0.5, 0.95, 0.99))
    return CallStats(
        calls=calls,
        succeeded=total.succeeded,
        failed=total.failed,
        success_rate=round(100 * total.succeeded / (total.succeeded + total.failed), 2),
        latency_ms=Latency(mean=round(1000 * total.seconds / calls, 1), p50=p50, p95=p95, p99=p99),
    )


def _percentile(latencies: list[int], share: float) -> float:
    """Calls are taken to be spread evenly within a bin."""
    rank, low = share * sum(latencies), 0
    for count, high in zip(latencies, LATENCY_BOUNDS_MS, strict=True):
        if rank <= count:
            return round(low + (high - low) * rank / count, 1)
        rank, low = rank - count, high
    return low
