"""Monitoring: the overview, the queues, the outcome of calls, and the progress of restores."""

import asyncio
import time
from collections import Counter, defaultdict
from datetime import timedelta
from typing import get_args

from api.operations import Call, Operation
from api.overview import glance, read_calls, read_survey, window_of
from api.restores import init_progress
from schemas.api import Paging
from schemas.api_insight import ChannelsStats, ChannelStats, CommandTrend, Period, TrendQuery
from schemas.api_stats import (
    CallQuery,
    Calls,
    CommandStats,
    InitProgress,
    Overview,
    Queue,
    QueueQuery,
    Queues,
    TaskStats,
)
from schemas.controls import TASK_NAMES
from schemas.fields import Action
from schemas.figures import QueueFigures
from schemas.polls import QUERY_TYPES
from schemas.settings import Channel
from stores import controls, stats, trends
from stores.survey import moment

_LATENCY_WINDOW_S = 300
# The length of a step, and how many make the period.
_STEPS: dict[Period, tuple[int, int]] = {"hour": (60, 60), "day": (1800, 48), "week": (7200, 84)}


async def overview(call: Call) -> Overview:
    return (await glance(call.services)).overview


async def progress(call: Call) -> InitProgress:
    return init_progress(await read_survey(call.services))


async def tasks(call: Call, query: CallQuery) -> Calls:
    survey, calls = await read_survey(call.services), await read_calls(call.services, query.window_s)
    return Calls(
        **window_of(calls, survey),
        items=[
            TaskStats(task_type=task_type, task_type_name=name, **calls.stats([task_type], query.channel))
            for task_type, name in TASK_NAMES.items()
        ],
        total=len(TASK_NAMES),
        commands=[CommandStats(action=action, **calls.stats([action], query.channel)) for action in get_args(Action)],
    )


async def commands(call: Call, query: TrendQuery) -> CommandTrend:
    step_s, steps = _STEPS[query.period]
    since = moment((time.time() // step_s - steps + 1) * step_s)
    found = await trends.command_steps(call.services.database, since, timedelta(seconds=step_s), steps)
    return {"step_s": step_s, "steps": found}


async def by_channel(call: Call, query: Paging) -> ChannelsStats:
    survey, calls = await read_survey(call.services), await read_calls(call.services, 60)
    cards: Counter[str] = Counter()
    for (_, channel, *_), count in (await stats.count_profiles(call.services.database)).items():
        cards[channel] += count
    delays: dict[str, float] = {}
    for queue in survey.queues():
        delays[queue.channel] = max(delays.get(queue.channel, 0), round(queue.oldest_delay_s or 0, 1))
    items = [
        ChannelStats(
            channel=channel,
            cards=count,
            polls_per_minute=calls.per_minute(polls["succeeded"] + polls["failed"]),
            oldest_delay_s=delays.get(channel),
            **polls,
        )
        for channel, count in sorted(cards.items())
        for polls in [calls.stats(QUERY_TYPES, channel)]
    ]
    return ChannelsStats(**query.cut(items), **window_of(calls, survey))


async def queues(call: Call, query: QueueQuery) -> Queues:
    services = call.services
    survey, calls, limits, stored = await asyncio.gather(
        read_survey(services),
        read_calls(services, _LATENCY_WINDOW_S),
        controls.limits(services.database),
        controls.channels(services.database),
    )
    figures = survey.queues()
    channels = {each.channel: stored.get(each.channel) or services.settings.channel(each.channel) for each in figures}
    needed: defaultdict[str, float] = defaultdict(float)
    for each in figures:
        needed[each.channel] += (
            each.polls_per_s / channels[each.channel].batch_size if each.task_type in QUERY_TYPES else 0
        )
    # How many calls a second the task type's slots can carry, at the pace of its recent calls on that channel.
    carried = {
        (t.kind, t.channel): limits[t.kind] * sum(t.latencies) / t.seconds
        for t in calls.tallies
        if t.kind in QUERY_TYPES and t.seconds
    }
    items = [
        _queue(each, channels[each.channel], needed[each.channel], carried.get((each.task_type, each.channel)))
        for each in figures
        if query.task_type in (None, each.task_type) and query.channel in (None, each.channel)
    ]
    totals = survey.totals()
    return Queues(
        **query.cut(items), **survey.coverage(), unmatched_cards=totals["unmatched_cards"] if totals else None
    )


def _queue(figures: QueueFigures, channel: Channel, channel_needs: float, slots_carry: float | None) -> Queue:
    is_counted, makes_calls = figures.task_type != "protect", figures.task_type in QUERY_TYPES
    bounds = [bound for bound in (channel.requests_per_s, slots_carry) if bound and makes_calls]
    return Queue(
        task_type=figures.task_type,
        channel=figures.channel,
        scheduled=figures.scheduled if is_counted else None,
        overdue_at_most=figures.overdue,
        outstanding=figures.outstanding,
        oldest_delay_s=figures.oldest_delay_s and round(figures.oldest_delay_s, 1),
        needed_polls_per_s=round(figures.polls_per_s, 4) if is_counted else None,
        needed_calls_per_s=round(figures.polls_per_s / channel.batch_size, 4) if makes_calls else None,
        allowed_calls_per_s=round(min(bounds), 2) if bounds else None,
        channel_needed_calls_per_s=round(channel_needs, 4),
        channel_allowed_calls_per_s=channel.requests_per_s,
    )


_PATH = "/api/admin/polling-stats"

OPERATIONS = [
    Operation("GET", _PATH, overview, "Show cards, rates, lag, dead letters and workers", Overview),
    Operation("GET", f"{_PATH}/queues", queues, "List the queues, by channel and task type", Queues, query=QueueQuery),
    Operation("GET", f"{_PATH}/tasks", tasks, "Show how calls have gone over a window", Calls, query=CallQuery),
    Operation("GET", f"{_PATH}/channels", by_channel, "List each channel's last minute", ChannelsStats, query=Paging),
    Operation("GET", f"{_PATH}/commands", commands, "Count stops and starts over time", CommandTrend, query=TrendQuery),
    Operation("GET", f"{_PATH}/init-progress", progress, "Show how far partitions have been restored", InitProgress),
]
