"""The tables that a fleet keeps its state in, and how a row is encoded."""

from collections.abc import Iterable
from typing import Protocol

from msgspec import msgpack

from agents.rules.state import Card, Device

_encode_into = msgpack.Encoder().encode_into
_buffer = bytearray()
decode_card = msgpack.Decoder(Card).decode
decode_device = msgpack.Decoder(Device).decode


def encode(stored: object) -> bytes:
    """msgspec's own `encode` never gives back the room that it did not need, which can be a third of a row."""
    _encode_into(stored, _buffer)
    return bytes(_buffer)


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
