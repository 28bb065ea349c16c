"""The whole installation's figures as Prometheus gauges, read afresh for each scrape."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, get_args

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from api.overview import Glance, glance
from api.services import NoAnswerError, Services, within
from schemas import metrics
from schemas.alerts import Level
from schemas.api_stats import Overview
from schemas.figures import Phase
from stores import alerts
from stores.call_window import CallWindow, call_stats
from stores.survey import Survey

_LIMIT_S = 1


class Gauges(Collector):
    def __init__(self, seen: Glance, firing: Mapping[str, int] | None) -> None:
        self._seen = seen
        self._firing = firing

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from _overview(self._seen.overview)
        if self._seen.survey and self._seen.calls:
            yield from _queues(self._seen.survey)
            yield from _calls(self._seen.calls)
        if self._firing is not None:
            yield _gauge(metrics.FLEET_ALERTS, {level: self._firing.get(level, 0) for level in get_args(Level)})


async def read_gauges(services: Services) -> Gauges:
    firing = None
    with suppress(NoAnswerError):
        firing = await within(_LIMIT_S, alerts.count_firing(services.database))
    return Gauges(await glance(services), firing)


def _overview(overview: Overview) -> Iterator[GaugeMetricFamily]:
    if lag := overview["consumer_lag"]:
        yield _gauge(metrics.CONSUMER_LAG, lag["roles"])
    if cards := overview["cards"]:
        states = {"online": cards["online"], "stopped": cards["stopped"], "unknown": cards["unknown"]}
        yield _gauge(metrics.FLEET_CARDS, states)
        yield _gauge(metrics.FLEET_STOP_REASONS, cards["by_stop_reason"])
    if letters := overview["dead_letters"]:
        yield _gauge(metrics.FLEET_DEAD_LETTERS, {(): letters["waiting"]})
    if workers := overview["workers"]:
        counts = Counter[tuple[str, str]]((worker["role"], worker["status"]) for worker in workers)
        every = [(role, status) for role, _ in counts for status in ("alive", "missing")]
        yield _gauge(metrics.FLEET_WORKERS, {labels: counts[labels] for labels in every})
    if agents := overview["agents"]:
        commands = {"waiting": agents["commands_waiting"], "in_flight": agents["commands_in_flight"]}
        yield _gauge(metrics.FLEET_COMMANDS, commands | {"held": sum(agents["held_stops"].values())})
        yield _gauge(metrics.FLEET_UNMATCHED, {(): agents["unmatched_cards"]})


def _queues(survey: Survey) -> Iterator[GaugeMetricFamily]:
    phases = Counter(report.phase for report in survey.reports.values())
    missing = {"missing": survey.partitions - phases.total()}
    yield _gauge(metrics.FLEET_PARTITIONS, {phase: phases[phase] for phase in get_args(Phase)} | missing)
    queues = {(queue.task_type, queue.channel): queue for queue in survey.queues()}
    yield _gauge(metrics.FLEET_SCHEDULED, {key: each.scheduled for key, each in queues.items() if each.scheduled})
    yield _gauge(metrics.FLEET_OVERDUE, {key: each.overdue for key, each in queues.items()})
    yield _gauge(metrics.FLEET_OUTSTANDING, {key: each.outstanding for key, each in queues.items()})
    yield _gauge(metrics.FLEET_DELAY, {key: each.oldest_delay_s for key, each in queues.items()})


def _calls(calls: CallWindow) -> Iterator[GaugeMetricFamily]:
    rates, latencies = {}, {}
    for tally in calls.tallies:
        rates[tally.kind, tally.channel, "succeeded"] = calls.per_minute(tally.succeeded)
        rates[tally.kind, tally.channel, "failed"] = calls.per_minute(tally.failed)
        if latency := call_stats([tally])["latency_ms"]:
            latencies[tally.kind, tally.channel] = latency["p95"] / 1000
    yield _gauge(metrics.FLEET_CALLED, rates)
    yield _gauge(metrics.FLEET_LATENCY, latencies)


def _gauge(new: Callable[[], GaugeMetricFamily], values: Mapping[Any, float | None]) -> GaugeMetricFamily:
    """Each key is one label's value, or a tuple of them."""
    gauge = new()
    for labels, value in values.items():
        if value is not None:
            gauge.add_metric([labels] if isinstance(labels, str) else labels, value)
    return gauge
