"""Asks for one partition's polls as they fall due, as far as each lane has room.

All of this is in memory only, and is rebuilt from the cards. After a restart a poll that was outstanding is
asked for again, and the gateway consumer merges the two.
"""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from math import ceil

from agents.cards.lanes import Lane, Wheel
from agents.cards.outbox import Outbox
from agents.cards.rows import Rows, decode_card
from agents.rules import requests
from agents.rules.schedule import TASK_TYPES, Due, Profile, Reason, Schedule, profile
from agents.rules.state import NEVER, Card
from agents.rules.turn import Turn
from schemas.controls import Controls
from schemas.fields import TaskType
from schemas.polls import QUERY_TYPES, Polls
from schemas.settings import Settings

_SLICE = 2000
_POLLS_PER_RECORD = 1000
_MAX_LOOK_AHEAD_CREDIT = 100
_MAX_PEEKS = 50
_FAR_S = 100
# For an answer to come back through Kafka.
_RETURN_TRIP_S = 3
_RANKS: dict[Reason, int] = {"priority": 0, "recheck": 1, "manual": 2, "ordinary": 3, "look_ahead": 4}
_ROUTINE: tuple[Reason, ...] = ("ordinary", "look_ahead")

# Runs a rule on a stored card, and stores it again.
Edit = Callable[[bytes, float, Callable[[Card, Turn], None]], None]


@dataclass(eq=False, slots=True)
class _Asked:
    """The polls of one record. Any that is still open at `lost_at` is asked for again."""

    lane: Lane
    at: float
    lost_at: float
    keys: list[bytes]
    open: int


def _rounded_if_far(due: float, card: Card) -> float:
    """Whole seconds fill fewer of a wheel's buckets, and wake the worker less often."""
    return ceil(due) if due > card.clock + _FAR_S else due


class Scheduler:
    def __init__(
        self, cards: Rows, outbox: Outbox, edit: Edit, settings: Settings, controls: Controls, now: float
    ) -> None:
        self._cards = cards
        self._outbox = outbox
        self._edit = edit
        self._settings = settings
        self._controls = controls
        self.schedule = Schedule(controls.configs, settings, now)
        self.in_backlog = False
        self.census: Counter[Profile] = Counter()
        self.lanes: dict[tuple[Reason, TaskType, str, str, int | None], Lane] = {}
        self._busy_lanes: dict[Lane, None] = {}
        self._urgent_wheel = Wheel()
        # While cards are indexed afresh, routine polls come from the old wheel and go onto the new.
        self._wheel = self._serving_wheel = Wheel()
        self._unindexed: list[bytes] = []
        self._outstanding: dict[TaskType, dict[bytes, _Asked]] = {task_type: {} for task_type in TASK_TYPES}
        self._asked: deque[_Asked] = deque()
        self._look_ahead_credit: dict[str, float] = {}
        self._channel_counts: dict[TaskType, int] | None = None

    def configure(self, settings: Settings, controls: Controls, now: float) -> None:
        self._settings, self._controls = settings, controls
        for lane in self.lanes.values():
            lane.size_window(settings, controls)
        if controls.configs != self.schedule.configs:
            self.schedule = Schedule(controls.configs, settings, now)
            self._wheel, self._channel_counts = Wheel(), None
            self._unindexed = list(self._cards.keys())
            self._index_slice()

    def card_changed(self, key: bytes, before: Card | None, card: Card) -> None:
        """Call this for a restored card too, with no `before`."""
        old = profile(before) if before and before.registered else None
        new = profile(card) if card.registered else None
        if old != new:
            self._recount(old, new)
        same_lanes = before if old and new and old[:2] == new[:2] else None
        for task_type in TASK_TYPES:
            if dues := self.schedule.dues(card, key, task_type):
                self._add_new(key, same_lanes, card, task_type, dues)

    def poll_ended(
        self, key: bytes, before: bytes, card: Card, task_type: TaskType, at: float, now: float, unmade: bool
    ) -> None:
        """`before` is the card's row before the answer. A poll that was never made keeps its place at the front."""
        outstanding = self._outstanding[task_type]
        asked = outstanding.get(key)
        dues = self.schedule.dues(card, key, task_type)
        if asked is None:
            if dues:
                self._add_new(key, decode_card(before), card, task_type, dues)
            return
        # After a restart, the call that serves a poll may have begun before it was asked for again.
        if at < asked.at and (unmade or at < asked.at - self._settings.channel(asked.lane.channel).timeout_s):
            return
        del outstanding[key]
        asked.open -= 1
        asked.lane.count_answer(self.in_backlog)
        for due in dues:
            self._add(key, card, task_type, due, now if unmade else 0)

    def _add_new(self, key: bytes, before: Card | None, card: Card, task_type: TaskType, dues: list[Due]) -> None:
        """A routine poll that is put off keeps its entry, which `_serve` moves on. So answers take no memory."""
        known = self.schedule.dues(before, key, task_type) if before else ()
        for due in dues:
            for had in known:
                if had == due or (had[1] == due[1] in _ROUTINE and had[0] < due[0]):
                    break
            else:
                self._add(key, card, task_type, due)

    def next_loss(self) -> float:
        """When the oldest outstanding poll counts as lost. Its answer may be in the backlog, so catch up first."""
        while self._asked and not self._asked[0].open:
            self._asked.popleft()
        return self._asked[0].lost_at if self._asked else NEVER

    def oldest_delay_s(self, lane: Lane, now: float) -> float | None:
        """How late the lane's first poll is. None if it is behind too many stale keys to find."""
        for key in islice(lane.ready, _MAX_PEEKS):
            if key not in self._outstanding[lane.task_type]:
                due = self._due_in(lane, key, decode_card(self._cards.get(key) or b""))
                if due <= now:
                    return now - due
        return None if len(lane.ready) > _MAX_PEEKS else 0

    def has_work(self, now: float) -> bool:
        if self._unindexed or self._urgent_wheel.is_due(now) or self._serving_wheel.is_due(now):
            return True
        return any(self._room(lane, now) > 0 for lane in self._busy_lanes)

    def tick(self, now: float, caught_up_to: float) -> None:
        """Do a slice of the work, the most urgent first."""
        if self.next_loss() <= caught_up_to:
            self._ask_again(self._asked.popleft(), now)
        if self._unindexed:
            self._index_slice()
        for wheel in (self._urgent_wheel, self._serving_wheel):
            self._busy_lanes.update(wheel.turn(now, 10 * _SLICE))
        budget = _SLICE
        for lane in sorted(self._busy_lanes, key=lambda lane: min(_RANKS[lane.reason], _RANKS["ordinary"])):
            if budget > 0 and (room := self._room(lane, now)) > 0:
                budget -= self._serve(lane, min(room, _POLLS_PER_RECORD), budget, now)
                # To the back, so that lanes of one rank take turns.
                del self._busy_lanes[lane]
                if lane.ready:
                    self._busy_lanes[lane] = None
        for name in [
            name for name, lane in self.lanes.items() if lane.task_id and not lane.ready and not lane.outstanding
        ]:
            del self.lanes[name]

    def _add(self, key: bytes, card: Card, task_type: TaskType, due: Due, first_if_due_by: float = 0) -> None:
        time, reason, task_id = due
        name = (reason, task_type, card.carrier, card.channel_name or card.carrier, task_id)
        lane = self.lanes.get(name)
        if lane is None:
            lane = self.lanes[name] = Lane(*name)
            lane.size_window(self._settings, self._controls)
        if time < first_if_due_by and not self._unindexed:
            lane.ready.appendleft(key)
            self._busy_lanes[lane] = None
        elif reason in _ROUTINE:
            self._wheel.add(_rounded_if_far(time, card), key, lane)
        else:
            self._urgent_wheel.add(time, key, lane)

    def _room(self, lane: Lane, now: float) -> int:
        if lane.task_id in self._controls.cancelled_tasks:
            return _SLICE
        room = lane.room(now)
        if lane.reason == "look_ahead" and self._has_overdue(lane.channel):
            return min(room, int(self._look_ahead_credit.get(lane.channel, 0)))
        return room

    def _has_overdue(self, channel: str) -> bool:
        return any(
            lane.channel == channel and lane.reason == "ordinary" and lane.task_type in QUERY_TYPES
            for lane in self._busy_lanes
        )

    def _serve(self, lane: Lane, room: int, budget: int, now: float) -> int:
        """Ask for up to `room` of the lane's polls. Returns how many cards that took looking at."""
        task_type, reason, ready = lane.task_type, lane.reason, lane.ready
        outstanding = self._outstanding[task_type]
        longest_s = self._settings.poll_wait_s + self._settings.channel(lane.channel).timeout_s + _RETURN_TRIP_S
        asked = _Asked(lane, now, now + longest_s, [], 0)
        polls: list[tuple[str, str]] = []
        promotions: list[tuple[str, str]] = []
        looked = 0
        while ready and looked < budget and len(polls) + len(promotions) < room:
            looked += 1
            key = ready.popleft()
            earlier = outstanding.get(key)
            if earlier and reason not in ("priority", "manual"):
                continue
            card = decode_card(self._cards.get(key) or b"")
            if lane.task_id in self._controls.cancelled_tasks:
                self._edit(key, now, lambda card, _turn: requests.drop_task(card, lane.task_id or 0))
                continue
            if (due := self._due_in(lane, key, card)) > now:
                if due < NEVER and reason in _ROUTINE:
                    self._wheel.add(_rounded_if_far(due, card), key, lane)
                continue
            if earlier is None:
                outstanding[key] = asked
                asked.keys.append(key)
                polls.append((key.decode(), card.iccid))
            elif _RANKS[reason] < _RANKS[earlier.lane.reason]:
                promotions.append((key.decode(), card.iccid))
            if card.requests:
                self._claim(key, task_type, (earlier or asked).at, now)
        self._send(asked, polls, promotions, now)
        return looked

    def _due_in(self, lane: Lane, key: bytes, card: Card) -> float:
        soonest = NEVER
        if card.carrier == lane.carrier and (card.channel_name or card.carrier) == lane.channel:
            for time, why, task_id in self.schedule.dues(card, key, lane.task_type):
                if why == lane.reason and time < soonest and task_id == lane.task_id:
                    soonest = time
        return soonest

    def _claim(self, key: bytes, task_type: TaskType, asked_at: float, now: float) -> None:
        self._edit(key, now, lambda card, turn: requests.claim(card, task_type, asked_at, turn))

    def _send(self, asked: _Asked, polls: list[tuple[str, str]], promotions: list[tuple[str, str]], now: float) -> None:
        lane = asked.lane
        served_as = "ordinary" if lane.reason == "look_ahead" else lane.reason
        for cards, promote in ((polls, False), (promotions, True)):
            if cards:
                when = (now, now + self._settings.poll_wait_s)
                record = Polls(
                    lane.task_type, lane.carrier, lane.channel, served_as, *when, cards, lane.task_id, promote
                )
                record.channels = self._count_channels(lane.task_type)
                self._outbox.polls.append(record)
        if polls:
            asked.open = len(polls)
            lane.outstanding += len(polls)
            self._asked.append(asked)
            self._earn_look_ahead(lane, len(polls))

    def _earn_look_ahead(self, lane: Lane, polls: int) -> None:
        """Ordinary polls earn the credit that extra ones spend, while any ordinary one is overdue."""
        share, credit = self._settings.look_ahead_share, self._look_ahead_credit.get(lane.channel, 0)
        if lane.reason == "look_ahead":
            self._look_ahead_credit[lane.channel] = max(0, credit - polls)
        elif lane.reason == "ordinary" and lane.task_type in QUERY_TYPES:
            earned = polls * share / (1 - share)
            self._look_ahead_credit[lane.channel] = min(credit, _MAX_LOOK_AHEAD_CREDIT) + earned

    def _ask_again(self, asked: _Asked, now: float) -> None:
        task_type = asked.lane.task_type
        for key in reversed(asked.keys):
            if self._outstanding[task_type].get(key) is asked:
                row = self._cards.get(key) or b""
                self.poll_ended(key, row, decode_card(row), task_type, now, now, unmade=True)

    def _index_slice(self) -> None:
        for _ in range(min(_SLICE // 2, len(self._unindexed))):
            key = self._unindexed.pop()
            card = decode_card(self._cards.get(key) or b"")
            for task_type in TASK_TYPES:
                for due in self.schedule.dues(card, key, task_type):
                    if due[1] not in ("priority", "manual"):
                        self._add(key, card, task_type, due)
        if not self._unindexed:
            self._serving_wheel = self._wheel
            for lane in [lane for lane in self._busy_lanes if lane.reason in _ROUTINE]:
                lane.ready.clear()
                del self._busy_lanes[lane]

    def _recount(self, old: Profile | None, new: Profile | None) -> None:
        if old:
            self.census[old] -= 1
            if not self.census[old]:
                del self.census[old]
                self._channel_counts = None
        if new:
            if new not in self.census:
                self._channel_counts = None
            self.census[new] += 1

    def _count_channels(self, task_type: TaskType) -> int:
        if self._channel_counts is None:
            self._channel_counts = {
                name: len({of[1] for of in self.census if name in self.schedule.plan(of).intervals})
                for name in TASK_TYPES
            }
        return max(1, self._channel_counts[task_type])
