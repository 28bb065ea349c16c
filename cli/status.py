"""`simwarden status`."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from cli.client import Client
from cli.dialogue import printable
from schemas.api_stats import Overview

_STATS = "/api/admin/polling-stats"


def print_status(client: Client, as_json: bool) -> int:
    """Returns the exit status."""
    with client.exchange("GET", "/readyz") as reply:
        servers = client.read_json(reply).get("checks", {})
    overview: Overview = client.call("GET", _STATS)
    trouble = list(_trouble(servers, overview))
    if as_json:
        print(json.dumps({"servers": servers, **overview, "attention": trouble}, ensure_ascii=False))
    else:
        lines = [("API", client.url), ("Servers", _listed(servers)), *_figures(overview)]
        lines += [("Note", notice) for notice in overview["notices"]] + [("Attention", each) for each in trouble]
        print(*(printable(f"{name:<13} {value}") for name, value in lines), sep="\n")
    return int(bool(trouble))


def _figures(overview: Overview) -> Iterator[tuple[str, str]]:
    workers, cards, rates = overview["workers"], overview["cards"], overview["rates"]
    agents, lag, letters = overview["agents"], overview["consumer_lag"], overview["dead_letters"]
    alive = [worker["role"] for worker in workers or () if worker["status"] == "alive"]
    lines = {
        "Workers": workers is not None and (_listed({role: alive.count(role) for role in sorted(alive)}) or "none"),
        "Cards": cards and "{total:,}: {online:,} online, {stopped:,} stopped, {unknown:,} unknown".format(**cards),
        "Stopped for": cards and (_listed(cards["by_stop_reason"]) or "nothing"),
        "Polling": overview["polling"],
        "A minute": rates and "{polls_per_minute:,.0f} polls, {commands_per_minute:,.0f} commands".format(**rates),
        "Commands": agents and "{commands_waiting:,} waiting, {commands_in_flight:,} in flight".format(**agents),
        "Lag": lag and _listed(lag["roles"]),
        "Dead letters": letters and "{waiting:,} waiting, {last_hour:,} in the last hour".format(**letters),
    }
    return ((name, str(text or "not known")) for name, text in lines.items())


def _trouble(servers: Mapping[str, str], overview: Overview) -> Iterator[str]:
    yield from (f"{name} is unavailable." for name, state in servers.items() if state != "ok")
    for worker in overview["workers"] or ():
        if worker["status"] == "missing":
            yield f"A {worker['role']} worker is missing."
    if overview["polling"] == "paused":
        yield "Polling is paused."
    if agents := overview["agents"]:
        if agents["missing_partitions"]:
            yield f"No card agent reports for partitions {', '.join(map(str, agents['missing_partitions']))}."
        if any(agents["held_stops"].values()):
            yield f"Stops are held: {_listed(agents['held_stops'])}."


def _listed(values: Mapping[Any, Any]) -> str:
    shown = {name or "no reason": f"{value:,}" if isinstance(value, int) else value for name, value in values.items()}
    return ", ".join(f"{name} {value}" for name, value in shown.items())
