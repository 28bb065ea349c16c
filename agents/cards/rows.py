"""The tables that a fleet keeps its state in, and how a row is encoded."""

from collections.abc import Callable, Iterable
from typing import Protocol

from msgspec import msgpack

from agents.rules.state import Card, Device

# For packing keys into one buffer. An id has no control characters.
END_OF_KEY = b"\0"
# About what a card's first polls add. Python keeps objects in pools by size, so rows that grow one at a time leave
# half-empty pools behind, which can take as much memory again.
ROOM_FOR_POLLS = bytes(112)

decode_card = msgpack.Decoder(Card).decode
decode_device = msgpack.Decoder(Device).decode


def tight(encode_into: Callable[[object, bytearray], None]) -> Callable[[object], bytes]:
    """msgspec's own `encode` never gives back the room that it did not need, which can be as much again."""
    buffer = bytearray()

    def encode_tightly(value: object) -> bytes:
        encode_into(value, buffer)
        return bytes(buffer)

    return encode_tightly


encode = tight(msgpack.Encoder().encode_into)


def encode_same_size(card: Card, before: bytes | None) -> bytes:
    """Pays for the row's growth out of its padding, for as long as that lasts."""
    row = encode(card)
    if before is None or len(row) <= len(before):
        return row
    card.spare = card.spare[len(row) - len(before) :]
    return encode(card)


def split_keys(packed: bytearray) -> list[bytes]:
    return bytes(packed).split(END_OF_KEY)[:-1]


class Rows(Protocol):
    """A Faust table in the live agent, and a dict in `replay`.

    Rows stay encoded and are decoded on each touch. That takes less memory than live objects, and a turn
    that fails has changed nothing.
    """

    def get(self, key: bytes, /) -> bytes | None: ...
    def __setitem__(self, key: bytes, value: bytes, /) -> None: ...
    def __delitem__(self, key: bytes, /) -> None: ...
    def keys(self) -> Iterable[bytes]: ...
    def items(self) -> Iterable[tuple[bytes, bytes]]: ...
