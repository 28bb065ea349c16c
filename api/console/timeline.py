"""Lays out a timeline: each command beside the entries that led to it, and runs of plain usage folded into one."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from stores.fleet import Document

_DECISIONS = ("command_sent", "command_held", "command_shadowed")


@dataclass
class Step:
    """`behind` is oldest first. `folded` counts the earlier usage entries that this one stands for."""

    entry: Document
    behind: list[Document] = field(default_factory=list)
    folded: int = 0


def lay_out(entries: Sequence[Document], earlier: Sequence[Document]) -> list[Step]:
    """Both are newest first. `earlier` is the next page, which is only searched for causes."""
    known = [*entries, *earlier]
    steps: list[Step] = []
    cited: set[int] = set()
    for index, entry in enumerate(entries):
        last = steps[-1] if steps else None
        if last and entry["kind"] == last.entry["kind"] == "usage" and cited.isdisjoint({id(entry), id(last.entry)}):
            last.folded += 1
        else:
            steps.append(Step(entry, _behind(entry, known[index + 1 :]) if entry["kind"] in _DECISIONS else []))
            cited.update(map(id, steps[-1].behind))
    return steps


def _behind(command: Document, older: Sequence[Document]) -> list[Document]:
    facts = [entry for entry in older if not entry["kind"].startswith("command_")]
    start = next((index for index, entry in enumerate(facts) if entry["cause"] == command["cause"]), None)
    if start is None:
        return []
    found = [facts[start]]
    if found[0]["kind"] == "real_name" and found[0]["state"]["real_name_status"] == 0:
        # The answers before the deciding one are those that kept the count going.
        for entry in (each for each in facts[start + 1 :] if each["kind"] == "real_name"):
            if not entry["state"]["reversal_count"]:
                break
            found.append(entry)
    return found[::-1]
