"""Cuts a request's body into records, one event at a time.

Parsing a long list in one call would hold up every other request. Each record keeps the text that its
sender wrote, so no number is rounded, and what is validated is what is published.
"""

import json
import re
import secrets
from collections.abc import Iterator

_SPACE = re.compile(r"[ \t\r\n]*")
_AFTER_ITEM = re.compile(r"[ \t\r\n]*([,\]])[ \t\r\n]*")
# Numbers stay text here. A huge one, or NaN, is left to validation, which names the field.
_scan = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode


class BrokenBodyError(Exception):
    """The body is not JSON from here on."""


def split_events(body: bytes) -> Iterator[bytes]:
    """The body's one event, or each in its list, with an `event_id` added where there is none."""
    try:
        yield from _split(body.decode("utf-8-sig"))
    except UnicodeError as error:
        raise BrokenBodyError(f"Invalid JSON: the body is not UTF-8 ({error})") from None
    except json.JSONDecodeError as error:
        raise BrokenBodyError(f"Invalid JSON: {error}") from None
    except RecursionError:
        raise BrokenBodyError("Invalid JSON: it is nested too deeply") from None


def _split(text: str) -> Iterator[bytes]:
    position = _skip_space(text, 0)
    if not text.startswith("[", position):
        record, position = _cut(text, position)
        _expect_end(text, position)
        yield record
        return
    position = _skip_space(text, position + 1)
    if text.startswith("]", position):
        _expect_end(text, position + 1)
        return
    while True:
        record, position = _cut(text, position)
        separator = _AFTER_ITEM.match(text, position)
        if separator is None:
            raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
        position = separator.end()
        if separator[1] == "]":
            _expect_end(text, position)
            yield record
            return
        yield record


def _cut(text: str, start: int) -> tuple[bytes, int]:
    item, end = _scan(text, start)
    if item and isinstance(item, dict) and "event_id" not in item:
        return f'{{"event_id":"{secrets.token_hex(16)}",{text[start + 1 : end]}'.encode(), end
    return text[start:end].encode(), end


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _expect_end(text: str, position: int) -> None:
    if (position := _skip_space(text, position)) < len(text):
        raise json.JSONDecodeError("Extra data", text, position)
