"""Order and repeats: which events still count."""

from collections.abc import Iterable

from xxhash import xxh3_64_digest

from agents.rules.state import Holder
from schemas.poll_events import OWN_POLL_PREFIX

_REMEMBERED_IDS = 8
# The hashes can be a third of a row. At this size, one new id in 6 * 10**12 is taken for a repeat.
_ID_BYTES = 6
_OLDER_ID_BYTES = _ID_BYTES * (_REMEMBERED_IDS - 1)
_UNSEEN = (0.0, b"")

# The numbers and bits are stored, so add to the ends.
_TYPES = (
    *("realname", "carddata", "card_status", "poll_failed", "manual"),
    *("command_result", "package", "package_removed", "card", "card_removed", "device", "device_removed"),
    *("package_task", "protect_task", "request"),
)
_FIELDS = (
    *("type", "packages", "iccid", "carrier", "channel", "msisdn", "imei", "labels", "category"),
    *("realname_policy", "standalone", "device_id", "risk"),
)
SLOTS = {name: slot for slot, name in enumerate(_TYPES)}
_FIELD_BITS = {name: 1 << bit for bit, name in enumerate(_FIELDS)}
# The types after this one have finer rules of their own: per field, per package or per command.
_ORDERED_SLOTS = SLOTS["manual"]


def accept(holder: Holder, slot: int, event_id: str, at: float) -> bool:
    """Remember the event, unless it repeats a recent one or is older than the last of its type."""
    last_at, recent_ids = holder.seen.get(slot, _UNSEEN)
    if event_id.startswith(OWN_POLL_PREFIX) and slot <= _ORDERED_SLOTS:
        # A repeat would have the same time, so the id need not be kept.
        holder.seen[slot] = (max(at, last_at), recent_ids)
        return at > last_at
    digest = xxh3_64_digest(event_id.encode())[:_ID_BYTES]
    if digest in recent_ids or (at < last_at and slot <= _ORDERED_SLOTS):
        return False
    holder.seen[slot] = (at, digest + recent_ids[:_OLDER_ID_BYTES])
    return True


def outdate_answers(holder: Holder, at: float) -> None:
    """Make every answer dated before `at` too old to count."""
    for name in ("realname", "carddata", "card_status"):
        last_at, recent_ids = holder.seen.get(SLOTS[name], _UNSEEN)
        holder.seen[SLOTS[name]] = (max(last_at, at), recent_ids)


def claim_fields(holder: Holder, names: Iterable[str], at: float) -> set[str]:
    """Return those of a `card` or `device` event's fields that no later event has set."""
    bits = {name: _FIELD_BITS[name] for name in names if name in _FIELD_BITS}
    claimed = sum(bits.values())
    for edited_at, fields in holder.edits.items():
        if edited_at > at:
            claimed &= ~fields
    edits = {edited_at: left for edited_at, fields in holder.edits.items() if (left := fields & ~claimed)}
    if claimed:
        edits[at] = edits.get(at, 0) | claimed
    holder.edits = edits
    return {name for name, bit in bits.items() if bit & claimed}


def field_set_at(holder: Holder, name: str) -> float:
    bit = _FIELD_BITS[name]
    return next((edited_at for edited_at, fields in holder.edits.items() if fields & bit), 0)


def last_described_at(holder: Holder) -> float:
    """When the latest `card` or `device` event happened. Each of them has a `type`."""
    return field_set_at(holder, "type")
