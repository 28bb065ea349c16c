"""`simwarden guard`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cli.client import connect
from cli.dialogue import ask, check_told, counted, print_json, print_page, print_table, say
from schemas.api_safety import MAX_RAISES

_GUARD = "/api/admin/guard"
_BUDGET = ("channel", "kind", "limit", "spent", "held", "tripped")
_RAISE = ("id", "channel", "kind", "stops", "starts_at", "ends_at", "actor")


class Guard:
    def __init__(self, data_dir: Path | None) -> None:
        self._call = connect(data_dir).call

    def show_budgets(self, channel: str | None, as_json: bool) -> int:
        """Returns the exit status."""
        guard = self._call("GET", _GUARD, channel=channel)
        coverage = guard["coverage"]
        if as_json:
            print_json(guard)
        elif not guard["enabled"]:
            say("The guard is off.")
        else:
            print_table(_BUDGET, guard["budgets"])
            if coverage["taken_at"]:
                say(f"Stops in the last {guard['window_s']:g} s, as of {coverage['taken_at'][:19]}Z.")
            _say_missing(coverage)
        return int(not coverage["complete"] or any(budget["tripped"] for budget in guard["budgets"]))

    def show_held(self, as_json: bool, **query: Any) -> None:
        page = self._call("GET", f"{_GUARD}/held", **query)
        if not as_json:
            page["items"] = [stop | {"evidence": _evidence(stop["reason"], stop["state"])} for stop in page["items"]]
        print_page(page, ("card_id", "channel", "kind", "cause", "evidence"), "held stop", as_json)

    def release(self, selection: Mapping[str, Any], dry_run: bool, yes: bool) -> None:
        preview = self._call("POST", f"{_GUARD}/release", {**selection, "dry_run": True})
        print_table(_BUDGET, preview["budgets"])
        _say_missing(preview["coverage"])
        if not preview["budgets"]:
            say("No such budget is tripped.")
            return
        say(f"Releasing stops up to {counted(preview['stops'])}, and any that are held meanwhile.")
        if dry_run:
            return
        ask("Stop them?", yes)
        # One by one, so that a budget that has tripped since the preview stays tripped.
        replies = [
            self._call("POST", f"{_GUARD}/release", {"channel": budget["channel"], "kind": budget["kind"]})
            for budget in preview["budgets"]
        ]
        say(f"Released {counted(sum(reply['stops'] for reply in replies), 'stop')}.")
        check_told(replies[-1])

    def add_raise(self, wanted: Mapping[str, Any], yes: bool) -> None:
        kind, channel = wanted["kind"] or "each kind", wanted["channel"] or "each channel"
        ask(f"Allow {counted(wanted['stops'], 'automatic stop')} in a window, of {kind}, on {channel}?", yes)
        print_table(_RAISE, [self._call("POST", f"{_GUARD}/raises", wanted)])

    def show_raises(self, as_json: bool) -> None:
        print_page(self._call("GET", f"{_GUARD}/raises", page_size=MAX_RAISES), _RAISE, "raise", as_json)

    def end_raise(self, raise_id: int) -> None:
        self._call("DELETE", f"{_GUARD}/raises/{raise_id}")
        say(f"Ended raise {raise_id}.")


def _evidence(reason: str, card: Mapping[str, Any]) -> str:
    if reason == "not_realname":
        return "confirmed unverified"
    if reason == "risk":
        return "marked as a risk"
    pool = f", pool of {card['device_id']}" if card["device_id"] and not card["standalone"] else ""
    if reason == "no_package":
        return f"no active package{pool}"
    active = [package for package in card["packages"] if package["active"]]
    used = "".join(f", {each['package_id']} {each['used_mb']:g}/{each['limit_mb']:g} MB" for each in active)
    return ("no reading" if card["reading_mb"] is None else f"reading {card['reading_mb']:g} MB") + used + pool


def _say_missing(coverage: Mapping[str, Any]) -> None:
    if missing := coverage["missing_partitions"]:
        say(f"These partitions are not reporting, so the figures may be low: {', '.join(map(str, missing))}.")
