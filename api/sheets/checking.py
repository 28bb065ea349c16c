"""Checks a whole file, and works out the events that would import it. Nothing here needs a server."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path

import msgspec
from xxhash import xxh3_64_hexdigest

from api.sheets.cells import BadFileError, Sheet
from api.sheets.forecast import Forecast
from api.sheets.ledger import Entry, Ledger, name_row
from api.sheets.rows import HEADER_WITHIN_ROWS, Fields, Notices, find_table, registration
from api.sheets.sizes import Sizes
from api.sheets.text_files import read_csv
from api.sheets.updates import fields_of, update_events
from schemas.api_transfer import ImportOptions, ImportSummary
from schemas.parsing import RefusedError
from schemas.settings import Policy
from stores.fleet import Document
from stores.imports import Known

# Gets the name of the stage, how many rows it has done, and how many it has in all if that is known.
Progress = Callable[[str, int, int | None], None]

MAX_BAD_ROWS = 100
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_STRANGER = Known(None, {}, None)


class Check:
    """Call `read`, then `plan` for each of `batches`."""

    def __init__(self, options: ImportOptions, policy: Policy, progress: Progress) -> None:
        self.ledger = Ledger()
        self.options = options
        self._policy, self._progress = policy, progress
        self._notices = Notices()
        self._sizes = Sizes(options.decimal)
        self._counts: Counter[str] = Counter()
        self._stops: Counter[str] = Counter()

    def close(self) -> None:
        self.ledger.close()

    def read(self, path: Path) -> None:
        """Raises `BadFileError`."""
        self._progress("Reading", 0, None)
        read = [sheet.name for sheet in self._sheets(path) if self._read_sheet(sheet)]
        if not read:
            raise BadFileError(
                f"The first {HEADER_WITHIN_ROWS} rows have no header with a column named ICCID. Add one."
            )
        if len(read) > 1:
            self._notices.add(f"Cards were read from {len(read)} sheets: {', '.join(map(repr, read))}.")
        self.ledger.refuse_doubtful(self._sizes.unsettled())
        if rounded := self.ledger.refuse_rounded():
            self._notices.add("An ICCID ends in zeros after its 15th digit. Check that Excel did not do that.", rounded)

    def plan_alone(self) -> None:
        """With no server, every card is taken to be new."""
        for batch in self.batches():
            self.plan(batch, {}, {}, time.time())

    def batches(self) -> Iterator[list[Entry]]:
        done, total = 0, self.ledger.count("cards")
        for batch in self.ledger.good():
            yield batch
            self._progress("Checking", done := done + len(batch), total)

    def plan(
        self, batch: list[Entry], known: Mapping[str, Known], devices: Mapping[str, Document], now: float, run: str = ""
    ) -> None:
        """`run` sets this import's event ids apart: a card ignores an id that it has seen, even after its removal."""
        forecast = Forecast(self._policy, now, devices)
        for entry in batch:
            card, about = msgspec.json.decode(entry.fields), known.get(entry.card_id, _STRANGER)
            event_id = f"import-{run or xxh3_64_hexdigest(entry.fields)}"
            try:
                events = self._events(card, about, forecast, event_id)
            except RefusedError as error:
                self.ledger.refuse(entry.place, str(error))
                continue
            if card.get("device_id") and card["device_id"] not in devices and not card.get("standalone"):
                self._notices.add("A card's device is not known here, so its pool and policy were not counted.", 1)
            if card != about.last_imported or events:
                self.ledger.plan(entry, events)

    @property
    def may_write(self) -> bool:
        is_within = self.options.max_stops is None or self._stops.total() <= self.options.max_stops
        return is_within and (self.options.skip_bad or not self.ledger.count("bad"))

    def summary(self, written: bool = False) -> ImportSummary:
        return {
            "written": written,
            "new": self._counts["new"],
            "changed": self._counts["changed"],
            "unchanged": self._counts["unchanged"],
            "bad": self.ledger.count("bad"),
            "would_stop": dict(self._stops.most_common()),
            "would_start": self._counts["start"],
            "stopped_without_reason": self._counts["no reason"],
            "notices": self._notices.lines(),
            "bad_rows": list(islice(self.ledger.bad_rows(), MAX_BAD_ROWS)),
        }

    def _sheets(self, path: Path) -> Iterator[Sheet]:
        with path.open("rb") as file:
            signature = file.peek(4)[:4]
            if signature == _OLD_EXCEL:
                raise BadFileError("The file is an old .xls workbook, or has a password. Save it as xlsx or CSV.")
            if signature == _ZIP:
                # openpyxl is slow to load, and most files do not need it.
                from api.sheets.workbooks import read_workbook

                yield from read_workbook(file, self._notices.add)
            else:
                yield from read_csv(file)

    def _read_sheet(self, sheet: Sheet) -> bool:
        table = find_table(sheet, self.options, self._sizes, self._notices)
        if table is None:
            self._notices.add(f"The sheet {sheet.name!r} has no column named ICCID, and was not read.")
            return False
        first = self.ledger.open_sheet(sheet.name)
        for number, card, doubts in table.cards():
            for size in doubts:
                self.ledger.doubt(first + number, size)
            if isinstance(card, str):
                self.ledger.refuse(first + number, card)
            elif self.ledger.add(first + number, card):
                self._notices.add("A row that repeats an earlier one was skipped.", 1)
            self._counts["read"] += 1
            if self._counts["read"] % 2000 == 0:
                self._progress("Reading", self._counts["read"], None)
        return True

    def _events(self, card: Fields, known: Known, forecast: Forecast, event_id: str) -> list[Fields]:
        if known.iccid_owner is not None:
            raise RefusedError(
                f"another card has the ICCID {card['iccid']}: {known.iccid_owner!r}. "
                "To change that card, give its card_id"
            )
        if known.state is None:
            events = registration(card, event_id)
            command = forecast.of_new(events)
            self._counts["new"] += 1
            self._counts["no reason"] += card.get("network_status") == 0 and "stop_reason" not in card
        else:
            now = fields_of(known.state)
            events = update_events(card, now, known.last_imported, event_id)
            command = forecast.of_existing(known.state, now, events) if events else None
            self._counts["changed" if events else "unchanged"] += 1
            self._notices.add("A card that exists keeps its status, real name, stop reason and usage.", 1)
            if any(event["type"] == "card" and "iccid" in event for event in events):
                self._notices.add("A card that exists gets another ICCID.", 1)
        if command and command.action == "stop":
            self._stops[command.reason] += 1
        elif command:
            self._counts["start"] += 1
        return events


def why_refused(summary: ImportSummary) -> str:
    first = summary["bad_rows"][0]
    return (
        f"Nothing was imported. Bad rows: {summary['bad']:,}. Put them right, or use --skip-bad. "
        f"The first is {name_row(first['sheet'], first['row'])}: {first['message']}."
    )
