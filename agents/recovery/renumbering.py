"""Moves a backup's sequences and versions past those that were given out after it was taken.

Nothing says how many those were, so the numbers skip more than a card can have used in the time.
"""

from datetime import datetime

from msgspec.structs import replace

from agents.cards.devices import MEMBER_SEPARATOR
from agents.cards.rows import decode_card, decode_device, encode
from agents.rules.state import NEVER, Card
from streams.snapshot import Row

_LEAST_SKIP = 1000
_SKIP_PER_S = 10


def numbers_to_skip(taken_at: datetime, now: datetime) -> int:
    """It grows with time, so a second restore of one backup also passes the first."""
    return _LEAST_SKIP + _SKIP_PER_S * max(0, int((now - taken_at).total_seconds()))


def renumber(table: str, row: Row, skip: int) -> Row:
    key, value = row
    if table == "cards":
        card = decode_card(value)
        card.version += skip
        card.sequence += skip
        _withdraw_command(card)
        return key, encode(card)
    if table == "devices" and MEMBER_SEPARATOR not in key:
        device = decode_device(value)
        device.version += skip
        return key, encode(device)
    return row


def _withdraw_command(card: Card) -> None:
    """A retry would repeat an attempt or follow a newer command. So it may have worked, and is wanted afresh."""
    if (command := card.command) and command.attempt:
        card.unresolved = replace(command, times_out_at=NEVER)
        card.command = replace(card.unresolved, sequence=0, attempt=0, sent_at=0, checked_with_device=False, error=None)
