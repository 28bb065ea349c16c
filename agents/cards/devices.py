"""One partition's devices: their rows, their members, and getting their news to those members."""

from collections import defaultdict

from agents.cards.outbox import Outbox, encode_changes, encode_json, encode_messages
from agents.cards.rows import Rows, decode_device, encode
from agents.cards.timers import Timers
from agents.rules import views
from agents.rules.device_turns import advance_device, news, take_device_event
from agents.rules.registration import device_stub
from agents.rules.state import NEVER, Device
from agents.rules.turn import Turn
from schemas.parsing import AnyEvent

# Each member is a row of its own, `device_id NUL card_id`, so that a join costs the same in any size of device.
MEMBER_SEPARATOR = b"\0"
_MEMBER = b"1"


class Devices:
    def __init__(self, rows: Rows, outbox: Outbox) -> None:
        self.rows = rows
        self.timers = Timers()
        self._outbox = outbox
        self._members: dict[bytes, set[bytes]] = defaultdict(set)
        # The members still to be told, by device. None until the telling begins.
        self._untold: dict[bytes, list[bytes] | None] = {}

    def index(self, key: bytes, row: bytes) -> None:
        device_key, _, card_key = key.partition(MEMBER_SEPARATOR)
        if card_key:
            self._members[device_key].add(card_key)
            return
        device = decode_device(row)
        self.timers.move(key, NEVER, device.due)
        if device.untold:
            self._untold[key] = None  # from the start again: a card ignores a version that it has

    def take(self, key: bytes, row: bytes | None, event: AnyEvent, turn: Turn) -> None:
        device = Device() if row is None else decode_device(row)
        due, news_version = device.due, device.news_version
        take_device_event(device, event, turn)
        self._store(key, device, due, news_version, turn)
        if event["type"] == "internal.ask":
            self._add_member(key, event["member"].encode())
        elif event["type"] == "internal.leave":
            self._remove_member(key, event["member"].encode())

    def wake(self, key: bytes, turn: Turn) -> None:
        device = self._load(key)
        due, news_version = device.due, device.news_version
        if due <= turn.at:
            advance_device(device, turn)
            self._store(key, device, due, news_version, turn)

    @property
    def has_news(self) -> bool:
        return bool(self._untold)

    def tell_members(self, limit: int) -> None:
        """Send up to `limit` cards their device's news."""
        while self._untold and limit > 0:
            key = next(iter(self._untold))
            members = self._untold.pop(key)
            if members is None:
                members = sorted(self._members.get(key, ()), reverse=True)
            device = self._load(key)
            for _ in range(min(limit, len(members))):
                card_key = members.pop()
                self._outbox.events.append((card_key, encode_json(news(device, key.decode(), card_key.decode()))))
                limit -= 1
            if members:
                self._untold[key] = members
            else:
                device.untold = False
                self.rows[key] = encode(device)
                limit -= 1

    def _load(self, key: bytes) -> Device:
        row = self.rows.get(key)
        assert row is not None, "a device's row is never deleted"
        return decode_device(row)

    def _store(self, key: bytes, device: Device, due: float, news_version: int, turn: Turn) -> None:
        changes = encode_changes(key, "device_id", device, turn, lambda: views.device_state(turn.subject_id, device))
        messages = encode_messages(turn)
        if device.ever_arrived and not device.registered:
            device = device_stub(device)
        self.rows[key] = encode(device)
        self._outbox.changes += changes
        self._outbox.events += messages
        if device.due != due:
            self.timers.move(key, due, device.due)
        if device.news_version != news_version:
            self._untold[key] = None

    def _add_member(self, key: bytes, card_key: bytes) -> None:
        if card_key not in self._members[key]:
            self._members[key].add(card_key)
            self.rows[key + MEMBER_SEPARATOR + card_key] = _MEMBER

    def _remove_member(self, key: bytes, card_key: bytes) -> None:
        if card_key in self._members.get(key, ()):
            self._members[key].remove(card_key)
            del self.rows[key + MEMBER_SEPARATOR + card_key]
