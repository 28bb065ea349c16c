"""`simwarden shadow`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cli.client import connect
from cli.dialogue import ask, check_told, counted, print_json, print_page, print_table, say

_SHADOW = "/api/admin/shadow"
_COUNT = ("channel", "action", "reason", "cards")


class Shadow:
    def __init__(self, data_dir: Path | None) -> None:
        self._call = connect(data_dir).call

    def show(self, as_json: bool) -> None:
        shadow = self._call("GET", _SHADOW)
        if as_json:
            print_json(shadow)
        else:
            _say_switches(shadow)

    def enter(self, channel: str | None) -> None:
        entered = self._call("POST", f"{_SHADOW}/enter", {"channel": channel})
        _say_switches(entered)
        check_told(entered)
        say(f"The workers have been told to send nothing for {counted(entered['cards'])}.")
        if channel and not entered["cards"]:
            say(f"No card is on the channel {channel!r}. Check its name.")

    def leave(self, channel: str | None, dry_run: bool, yes: bool) -> None:
        preview = self._call("POST", f"{_SHADOW}/leave", {"channel": channel, "dry_run": True})
        print_table(_COUNT, preview["commands"])
        say(f"Leaving stops up to {counted(preview['stops'])}, and starts up to {counted(preview['starts'])}.")
        if not dry_run:
            ask("Leave shadow mode?", yes)
            left = self._call("POST", f"{_SHADOW}/leave", {"channel": channel})
            _say_switches(left)
            check_told(left)

    def show_disagreements(self, as_json: bool, **query: Any) -> None:
        report = self._call("GET", f"{_SHADOW}/disagreements", **query)
        if report["counts"] and not as_json:
            print_table(_COUNT, report["counts"])
            print()
        print_page(report, ("card_id", "channel", "action", "reason"), "disagreement", as_json)


def _say_switches(shadow: Mapping[str, Any]) -> None:
    for switch in shadow["switches"]:
        whose = "the whole fleet" if switch["channel"] is None else f"the channel {switch['channel']}"
        say(f"Shadow mode is on for {whose}, since {switch['since'][:19]}Z, by {switch['actor']}.")
    if not shadow["switches"]:
        say("Shadow mode is off.")
