"""What a partition's turns have produced, encoded and ready for their topics."""

from collections.abc import Callable
from typing import Any

from msgspec.json import Encoder

from agents.cards.rows import tight
from agents.rules.state import Holder
from agents.rules.turn import Turn, as_datetime
from schemas.parsing import subject
from schemas.polls import Polls, Report, TaskReport

Keyed = tuple[bytes, bytes]
encode_json = tight(Encoder().encode_into)


class Outbox:
    def __init__(self) -> None:
        self.commands: list[Keyed] = []
        self.changes: list[Keyed] = []
        self.events: list[Keyed] = []
        self.polls: list[Polls] = []
        self.reports: list[Report] = []
        # Bugs that a timer ran into, as (key, cause). The card or device is unchanged.
        self.faults: list[tuple[bytes, str]] = []

    def clear(self) -> None:
        for records in (self.commands, self.changes, self.events, self.polls, self.reports, self.faults):
            records.clear()


def encode_changes(key: bytes, id_field: str, holder: Holder, turn: Turn, view: Callable[[], Any]) -> list[Keyed]:
    """One change per note, each with the next version. All show the state at the end of the turn."""
    notes = [note for note in turn.notes if holder.registered or note.kind == "removed"]
    state = view() if notes else None
    changes = []
    for note in notes:
        holder.version += 1
        change = {
            id_field: turn.subject_id,
            "version": holder.version,
            "kind": note.kind,
            "at": as_datetime(note.at),
            "cause": note.cause,
            "detail": note.detail,
            "state": state,
        }
        changes.append((key, encode_json(change)))
    return changes


def encode_messages(turn: Turn) -> list[Keyed]:
    return [(subject(message).encode(), encode_json(message)) for message in turn.messages]


def encode_reports(reports: list[Report]) -> list[tuple[None, bytes]]:
    """A manual task's cards travel together, as many to a record as safely fit."""
    records: list[Report] = []
    open_reports: dict[int, TaskReport] = {}
    for report in reports:
        if not isinstance(report, TaskReport):
            records.append(report)
        elif (first := open_reports.get(report.task_id)) and len(first.succeeded) + 8 * len(first.failed) < 1000:
            first.succeeded += report.succeeded
            first.failed |= report.failed
        else:
            records.append(report)
            open_reports[report.task_id] = report
    return [(None, encode_json(record)) for record in records]
