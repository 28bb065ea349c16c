"""`simwarden dead-letters`. A letter holds whatever a publisher sent, so none of it reaches a terminal unescaped."""

import json
import sys
from collections.abc import Mapping
from typing import Any

from rich.console import Console

from cli.client import Client
from cli.dialogue import printable

_PATH = "/api/admin/dead-letters"
_SHOWN_CHARACTERS = 300
_SHOWN_SKIPS = 20


def print_letters(client: Client, query: Mapping[str, Any], as_json: bool) -> None:
    page = client.call("GET", _PATH, **query)
    for letter in page["items"]:
        print(json.dumps(letter) if as_json else _describe(letter))
    print(f"{len(page['items'])} of {page['total']:,} dead letters, page {page['page']}.", file=sys.stderr)


def redrive_letters(client: Client, selection: Mapping[str, Any]) -> int:
    """Returns how many were skipped."""
    summary = "Would redrive {:,}, and skip {:,}." if selection["dry_run"] else "Redrove {:,}, and skipped {:,}."
    sent = skipped = 0
    skips: list[dict[str, Any]] = []
    left: Mapping[str, Any] | None = selection
    with Console(stderr=True).status("Redriving") as progress:
        while left:
            done = client.call("POST", f"{_PATH}/redrive", left)
            sent, skipped, left = sent + done["redriven"], skipped + done["skipped"], done["next"]
            skips = (skips + done["skips"])[:_SHOWN_SKIPS]
            progress.update(summary.format(sent, skipped))
    for skip in skips:
        print(f"letter {skip['id']}: {printable(skip['cause'])}", file=sys.stderr)
    if skipped > len(skips):
        print(f"and {skipped - len(skips):,} more", file=sys.stderr)
    print(summary.format(sent, skipped))
    return skipped


def _describe(letter: Mapping[str, Any]) -> str:
    lines = [f"{letter['id']}  {letter['refused_at'][:19]}Z  {printable(letter['cause'])}"]
    for name in ("key", "value"):
        if (text := letter[name]) is not None:
            lines.append(f"    {name}: {printable(text[:_SHOWN_CHARACTERS])}{'…' * (len(text) > _SHOWN_CHARACTERS)}")
    if letter["redriven_at"]:
        lines.append(f"    redriven: {letter['redriven_at'][:19]}Z by {printable(letter['redriven_by'])}")
    return "\n".join(lines)
