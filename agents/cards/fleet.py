"""One partition's cards, devices and timers: events and ticks go in, and records come out in the outbox.

The live agent, `replay` and the tests all drive this object. It reads no clock and does no I/O.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import structlog

from agents.cards.admission import Admission
from agents.cards.devices import Devices
from agents.cards.figures import count_unmatched, measure_queues
from agents.cards.guard import Guard
from agents.cards.outbox import Outbox, encode_changes, encode_json, encode_messages
from agents.cards.rows import ROOM_FOR_POLLS, Rows, decode_card, encode, encode_same_size
from agents.cards.scheduler import Scheduler
from agents.cards.timers import Timers
from agents.rules import brakes, commands, views
from agents.rules.card_turns import advance_card, settle_card, take_card_event
from agents.rules.registration import card_stub
from agents.rules.state import NEVER, Card
from agents.rules.turn import Turn
from schemas.controls import Controls
from schemas.figures import FleetFigures
from schemas.safety import UNSETTLED, Budget, BudgetUse, GuardReport
from schemas.settings import Policy, Settings
from schemas.states import CardState

log = structlog.get_logger(__name__)

# Mass work is done this many items at a time, which is about 8 ms. Each step of a commit can wait for one slice.
SLICE = 150
_INDEX_SLICE = 2000
_TIMER = "timer"


class Fleet:
    """`owns` says whether a key that has no row belongs to this partition.

    `command_limit` gives a channel's bound on commands in flight. Nothing is polled before `start_polling`.
    """

    def __init__(
        self,
        cards: Rows,
        devices: Rows,
        policy: Policy,
        *,
        owns: Callable[[bytes], bool] = lambda _key: True,
        command_limit: Callable[[str], float] = lambda _channel: NEVER,
        assume_success: bool = False,
    ) -> None:
        self.outbox = Outbox()
        self._cards = cards
        self._devices = Devices(devices, self.outbox)
        self._policy = policy
        self._owns = owns
        self._assume_success = assume_success
        self._timers = Timers()
        self._admission = Admission(policy, command_limit)
        # Cards whose commands must be looked at again, because operators have changed something.
        self._to_review: list[bytes] = []
        self._channel_sizes: Counter[str] = Counter()
        self._last_report: list[BudgetUse] = []
        self.scheduler: Scheduler | None = None

    def start_polling(self, settings: Settings, controls: Controls, now: float) -> None:
        """Call this before `index`."""
        self.scheduler = Scheduler(self._cards, self.outbox, self._edit, settings, controls, now)

    def start_guarding(self, rows: Rows) -> None:
        """Call this before `index`. Automatic stops then need permits, which come through `hear_guard`."""
        self._admission.guard = Guard(rows)

    def must_report(self) -> bool:
        """Whether the guard should hear from this partition before its next regular report."""
        reported = {(use.channel, use.kind): use.held for use in self._last_report if use.held}
        has_permits = any(use.granted for use in self._last_report)
        return has_permits or bool(self._admission.permits_wanted()) or reported != +self._admission.held

    def guard_report(self, partition: int, epoch: int, now: float) -> GuardReport:
        admission = self._admission
        assert admission.guard
        uses = admission.guard.uses(admission.permits_wanted(), admission.held, self._policy, now)
        for use in uses:
            if use.held and self._to_review:
                use.release = UNSETTLED  # stops that a release has yet to reach must not trip their budget again
        return GuardReport(partition, epoch, now, dict(+self._channel_sizes), uses)

    def hear_guard(self, report: GuardReport, closed: set[Budget]) -> None:
        assert self._admission.guard
        self._last_report = report.budgets
        self._admission.guard.hear(report, closed)

    def configure(self, settings: Settings, controls: Controls, now: float) -> None:
        if settings.channels != self._policy.channels:
            self._to_review += self._admission.waiting()  # their minimum interval may have changed
        if settings.safety != self._policy.safety:
            self._to_review += self._admission.parked()
        self._policy = self._admission.policy = settings
        if self.scheduler:
            self.scheduler.configure(settings, controls, now)

    def index(self) -> Iterator[int]:
        """Rebuild what is in memory only from restored rows. After each slice, yields its number of rows."""
        for rows, index_row in ((self._cards, self._index_card), (self._devices.rows, self._devices.index)):
            for count, (key, row) in enumerate(rows.items(), 1):
                index_row(key, row)
                if not count % _INDEX_SLICE:
                    yield _INDEX_SLICE

    def _index_card(self, key: bytes, row: bytes) -> None:
        card = decode_card(row)
        self._timers.move(key, NEVER, card.due)
        if card.command:
            self._admission.track(key, card)
            if card.command.is_parked:
                self._to_review.append(key)
        self._card_changed(key, None, card)

    def _card_changed(self, key: bytes, before: Card | None, card: Card) -> None:
        if before and before.registered:
            self._channel_sizes[before.channel] -= 1
        if card.registered:
            self._channel_sizes[card.channel] += 1
        if self.scheduler:
            self.scheduler.card_changed(key, before, card)

    def take(self, event: Any, at: float, now: float) -> bool:
        """Apply a parsed event, or return False if it is for another partition. If it raises, nothing changed."""
        card_id = event.get("card_id")
        if card_id is None:
            return self._take_for_device(event, at, now)
        key = card_id.encode()
        row = self._cards.get(key)
        if row is not None:
            card = decode_card(row)
        elif self._owns(key):
            card = Card(spare=ROOM_FOR_POLLS) if self.scheduler else Card()
        else:
            return False
        due, had_command = card.due, card.command is not None
        turn = Turn(self._policy, card_id, event["event_id"], at, now)
        polled = take_card_event(card, event, turn)
        if row is None and not card.registered:
            self.outbox.reports += turn.reports  # an internal event for a stranger leaves no row
            return True
        self._store(key, card, due, had_command, turn)
        if polled and row and self.scheduler:
            self.scheduler.poll_ended(key, row, card, polled, at, now, event["type"] == "internal.unpolled")
        return True

    def _take_for_device(self, event: Any, at: float, now: float) -> bool:
        device_id = event["device_id"]
        key = device_id.encode()
        row = self._devices.rows.get(key)
        if row is None and not self._owns(key):
            return False
        self._devices.take(key, row, event, Turn(self._policy, device_id, event["event_id"], at, now))
        return True

    def next_due(self) -> float:
        """There is nothing for `wake` or `admit` to do until the partition is caught up to this time."""
        if self._devices.has_news or self._to_review:
            return 0
        due = min(self._timers.next_due(), self._devices.timers.next_due(), self._admission.next_due())
        return min(due, self.scheduler.next_loss()) if self.scheduler else due

    def wake(self, now: float, caught_up_to: float) -> None:
        """Fire a slice of the timers that are due, and pass on a slice of the devices' news."""
        self._run_slice(self._devices.timers.pop, self._devices.wake, now, caught_up_to)
        self._run_slice(self._timers.pop, self._wake_card, now, caught_up_to)
        self._devices.tell_members(SLICE)

    def admit(self, now: float, caught_up_to: float) -> None:
        """Send a slice of the wanted commands that may go."""
        self._run_slice(lambda _: self._to_review.pop() if self._to_review else None, self._review, now, caught_up_to)
        self._run_slice(self._admission.pop, self._admit_card, now, caught_up_to)

    def figures(self, now: float) -> FleetFigures:
        figures = FleetFigures(*self._admission.counts())
        for (channel, _), held in (+self._admission.held).items():
            figures.held_stops[channel] = figures.held_stops.get(channel, 0) + held
        if self.scheduler:
            figures.polling = True
            figures.unmatched_cards = count_unmatched(self.scheduler)
            figures.queues = measure_queues(self.scheduler, now)
        return figures

    def card_states(self) -> Iterator[CardState]:
        for key, row in self._cards.items():
            if (card := decode_card(row)).registered:
                yield views.card_state(key.decode(), card, self._policy)

    def _run_slice(
        self, pop: Callable[[float], bytes | None], step: Callable[[bytes, Turn], None], now: float, until: float
    ) -> None:
        for _ in range(SLICE):
            key = pop(until)
            if key is None:
                return
            try:
                step(key, Turn(self._policy, key.decode(), _TIMER, until, now))
            except Exception as error:  # one card's bug must not stop the others
                log.exception("a timer failed", subject=key.decode())
                self.outbox.faults.append((key, f"internal error in a timer: {error!r}"))

    def _load(self, key: bytes) -> Card:
        row = self._cards.get(key)
        assert row is not None, "a card's row is never deleted"
        return decode_card(row)

    def _wake_card(self, key: bytes, turn: Turn) -> None:
        card = self._load(key)
        due, had_command = card.due, card.command is not None
        if due <= turn.at:
            advance_card(card, turn)
            self._store(key, card, due, had_command, turn)

    def _edit(self, key: bytes, now: float, rule: Callable[[Card, Turn], None]) -> None:
        card = self._load(key)
        due, had_command = card.due, card.command is not None
        turn = Turn(self._policy, key.decode(), _TIMER, card.clock, now)
        rule(card, turn)
        settle_card(card, turn)
        self._store(key, card, due, had_command, turn)

    def _review(self, key: bytes, turn: Turn) -> None:
        card = self._load(key)
        if brakes.may_release(card, turn):
            self._edit(key, turn.now, brakes.release)
        else:
            self._admission.track(key, card)

    def _admit_card(self, key: bytes, turn: Turn) -> None:
        card = self._load(key)
        due = card.due
        command = self._admission.admit(card, turn)
        record = command and encode_json(views.command_record(turn.subject_id, card, command))
        if command and self._assume_success:
            turn.at, turn.cause = turn.now, command.cause
            commands.succeed(card, command, turn)
            settle_card(card, turn)
        self._store(key, card, due, True, turn)
        if record:
            self.outbox.commands.append((key, record))

    def _store(self, key: bytes, card: Card, due: float, had_command: bool, turn: Turn) -> None:
        """Everything that can fail is done before anything is written."""
        if turn.notes or turn.messages or turn.replan or not card.registered:
            card = self._store_with_outputs(key, card, turn)
        else:
            self._cards[key] = encode_same_size(card, self._cards.get(key)) if card.spare else encode(card)
        if card.due != due:
            self._timers.move(key, due, card.due)
        if had_command or card.command:
            self._admission.track(key, card)

    def _store_with_outputs(self, key: bytes, card: Card, turn: Turn) -> Card:
        changes = encode_changes(
            key, "card_id", card, turn, lambda: views.card_state(turn.subject_id, card, self._policy)
        )
        messages = encode_messages(turn) if turn.messages else ()
        stored = card if card.registered else card_stub(card)
        before = self._cards.get(key)
        self._cards[key] = encode_same_size(stored, before) if stored.spare else encode(stored)
        self.outbox.reports += turn.reports
        self.outbox.changes += changes
        self.outbox.events += messages
        if turn.replan:
            self._card_changed(key, decode_card(before) if before else None, stored)
        return stored
