"""A fleet for tests: events go in as JSON through the real parser, and all output is checked against its schema."""

import json
from datetime import datetime, timedelta, timezone
from itertools import count

from pydantic import TypeAdapter

from agents.cards.outbox import encode_json
from agents.cards.replay import Replay
from schemas.changes import CardChange, DeviceChange
from schemas.commands import Command
from schemas.parsing import parse_any_event, parse_event
from schemas.settings import Policy
from schemas.states import CardState

SECOND, MINUTE, HOUR, DAY = timedelta(seconds=1), timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
CARD, DEVICE = "4", "d1"
ICCID, OTHER_ICCID = "89860012345678900004", "89860012345678900099"
# Given as a field's value, leaves the field out of the event.
OMIT = object()

_COMMAND, _CHANGE, _STATE = TypeAdapter(Command), TypeAdapter(CardChange | DeviceChange), TypeAdapter(CardState)


def shanghai(text):
    return datetime.fromisoformat(text).replace(tzinfo=timezone(8 * HOUR))


START = shanghai("2026-01-15 08:00")


def package(package_id="p1", limit_mb=1000, **fields):
    return {"package_id": package_id, "limit_mb": limit_mb, **fields}


def _checked(schema, record):
    return schema.validate_json(record, strict=True, extra="forbid")


class Driver:
    """The words that tests are written in. Each event is about `CARD` and dated `now`, unless it says otherwise."""

    def __init__(self, start):
        self.now = start
        self.commands, self.changes = [], []
        self._ids = count(1)
        self._commands_seen = self._changes_seen = 0

    def deliver(self, event):
        raise NotImplementedError

    def fleets(self):
        raise NotImplementedError

    def send(self, kind, **fields):
        """Returns the event's id."""
        event = {"type": kind, "event_id": f"e{next(self._ids)}", "at": self.now, **fields}
        given = {name: value for name, value in event.items() if value is not OMIT}
        parse = parse_any_event if kind.startswith("internal.") else parse_event
        self.deliver(parse(json.dumps(given, default=datetime.isoformat).encode()))
        return event["event_id"]

    def internal(self, kind, card_id=CARD, **fields):
        return self.send(f"internal.{kind}", card_id=card_id, **fields)

    def _send_to_either(self, kind, fields):
        return self.send(kind, **(fields if "device_id" in fields else {"card_id": CARD, **fields}))

    def register(self, card_id=CARD, **fields):
        """A verified China Mobile card that is online, and was never given packages."""
        usual = {"iccid": ICCID, "carrier": "cmcc", "real_name_status": 1, "network_status": 1}
        return self.send("card", card_id=card_id, **(usual | fields))

    def register_stopped(self, stop_reason, card_id=CARD, **fields):
        return self.register(card_id, network_status=0, stop_reason=stop_reason, **fields)

    def update(self, card_id=CARD, **fields):
        return self.send("card", card_id=card_id, **fields)

    def remove(self, card_id=CARD, **fields):
        return self.send("card_removed", card_id=card_id, **fields)

    def device(self, device_id=DEVICE, **fields):
        return self.send("device", device_id=device_id, **fields)

    def remove_device(self, device_id=DEVICE, **fields):
        return self.send("device_removed", device_id=device_id, **fields)

    def package(self, package_id="p1", **fields):
        return self._send_to_either("package", {"package_id": package_id, **fields})

    def remove_package(self, package_id="p1", **fields):
        return self._send_to_either("package_removed", {"package_id": package_id, **fields})

    def manual(self, action, **fields):
        return self._send_to_either("manual", {"action": action, **fields})

    def realname(self, *answers, card_id=CARD, **fields):
        return [self.send("realname", card_id=card_id, verified=answer, **fields) for answer in answers][-1]

    def usage(self, *readings, card_id=CARD, **fields):
        return [self.send("carddata", card_id=card_id, used_mb=reading, **fields) for reading in readings][-1]

    def status(self, status, card_id=CARD, **fields):
        return self.send("card_status", card_id=card_id, status=status, **fields)

    def result(self, sequence, *, ok, card_id=CARD, **fields):
        return self.send("command_result", card_id=card_id, sequence=sequence, ok=ok, **fields)

    def forward(self, fleet, deliver):
        """Pass on the events that the fleet has written for other cards and devices."""
        messages, fleet.outbox.events[:] = fleet.outbox.events[:], []
        for _, message in messages:
            deliver(parse_any_event(message))

    def tick(self, fleet, caught_up_to):
        now = self.now.timestamp()
        fleet.wake(now, caught_up_to)
        fleet.admit(now, caught_up_to)
        if fleet.scheduler:
            fleet.scheduler.tick(now, caught_up_to)

    def has_work(self, fleet):
        now = self.now.timestamp()
        return fleet.outbox.events or fleet.next_due() <= now or (fleet.scheduler and fleet.scheduler.has_work(now))

    def settle(self, fleet, deliver):
        """Let a fleet that is caught up do all that is due."""
        while self.has_work(fleet):
            self.forward(fleet, deliver)
            self.tick(fleet, self.now.timestamp())
        assert not fleet.outbox.faults
        self.collect(fleet.outbox)

    def apply(self, fleet, event):
        return fleet.take(event, (event.get("at") or self.now).timestamp(), self.now.timestamp())

    def collect(self, outbox):
        self.commands += [_checked(_COMMAND, record) for _, record in outbox.commands]
        self.changes += [_checked(_CHANGE, record) for _, record in outbox.changes]
        outbox.commands.clear()
        outbox.changes.clear()

    def new_commands(self):
        """The commands since the last look."""
        commands, self._commands_seen = self.commands[self._commands_seen :], len(self.commands)
        return commands

    def sent(self):
        """The commands since the last look, each as its action and reason."""
        return [f"{command['action']} {command['reason']}" for command in self.new_commands()]

    def sent_to(self):
        """The commands since the last look, each as its card and action, sorted."""
        return sorted(f"{command['card_id']} {command['action']}" for command in self.new_commands())

    def noted(self):
        """The kinds of the changes since the last look."""
        changes, self._changes_seen = self.changes[self._changes_seen :], len(self.changes)
        return [change["kind"] for change in changes]

    def refusals(self):
        return [change["detail"]["error"] for change in self.changes if change["kind"] == "manual_refused"]

    def states(self):
        states = (state for fleet in self.fleets() for state in fleet.card_states())
        return {state["card_id"]: _checked(_STATE, encode_json(state)) for state in states}

    def state(self, card_id=CARD):
        return self.states()[card_id]

    def facts(self, *names, card_id=CARD):
        state = self.state(card_id)
        return tuple(state[name] for name in names)

    def used(self, card_id=CARD):
        return {held["package_id"]: held["used_mb"] for held in self.state(card_id)["packages"]}


class ReplayedFleet(Driver):
    """A fleet that never lags. With `ack`, every command succeeds at once. `policy` holds settings."""

    def __init__(self, start=START, *, ack=True, **policy):
        super().__init__(start)
        self._policy, self._ack = Policy(**policy), ack
        self.card_rows, self.device_rows = {}, {}
        self.restore()

    def restore(self):
        """Forget all but the encoded rows, as a restart does."""
        self._replay = Replay(
            self._policy, self.now.timestamp(), ack=self._ack, cards=self.card_rows, devices=self.device_rows
        )

    def fleets(self):
        return [self._replay.fleet]

    def deliver(self, event):
        self.wait_until(event.get("at") or self.now)
        self._replay.take(event)
        self._collect()

    def wait(self, duration):
        self.wait_until(self.now + duration)

    def wait_until(self, time):
        self.now = max(self.now, shanghai(time) if isinstance(time, str) else time)
        for _ in self._replay.move_to(self.now.timestamp()):
            self._collect()

    def pool(self, device_id=DEVICE):
        """The device's state, from its last change once any held-back usage has been written."""
        self.wait(MINUTE)
        return next(change["state"] for change in reversed(self.changes) if change.get("device_id") == device_id)

    def pool_used(self, device_id=DEVICE):
        return {held["package_id"]: held["used_mb"] for held in self.pool(device_id)["packages"]}

    def _collect(self):
        outbox = self._replay.fleet.outbox
        assert not outbox.faults
        self.collect(outbox)
