"""Dead letters: the projection of their topic, and the record of which have been redriven."""

import base64
import re
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from schemas.api import Page
from schemas.api_letters import Letter, LetterQuery, Redrive, WholeLetter
from stores.offsets import Moves, move_offsets
from stores.postgres import Database, shaped, sql
from stores.refusals import NotFoundError

_PREVIEW_BYTES = 2048


class NewLetter(NamedTuple):
    refused_at: datetime
    published_at: datetime | None
    origin_partition: int
    origin_offset: int | None
    size: int | None
    card_id: str | None
    device_id: str | None
    cause: str
    key: bytes | None
    value: bytes | None


class HeldLetter(NamedTuple):
    id: int
    published_at: datetime | None
    redriven_at: datetime | None
    size: int | None
    value: bytes | None


async def write_letters(database: Database, letters: Sequence[NewLetter], moves: Moves) -> None:
    async with database.transaction() as connection:
        # First, while no row is locked: no time-out frees the locks of a writer that pauses in a COPY.
        if letters:
            await connection.copy_records_to_table("dead_letters", columns=NewLetter._fields, records=letters)
        await move_offsets(connection, "letters", moves)


async def search(database: Database, query: LetterQuery) -> Page[Letter]:
    """Newest first, with only the beginning of a long key or value."""
    filters = query.filters() | {"cause": _containing(query.cause)}
    async with database.snapshot() as connection:
        total, ids = await sql.page_of_letters(connection, **query.bounds(), **filters)
        rows = sql.previews_of_letters(connection, ids=ids, bytes=_PREVIEW_BYTES)
        return query.page_of([_letter(row) async for row in rows], total)


async def find(database: Database, letter_id: int) -> WholeLetter:
    async with database.connection() as connection:
        row = await sql.letter(connection, id=letter_id)
    if row is None:
        raise NotFoundError("dead letter", letter_id)
    return {**_letter(row), "key_base64": _base64(row["key"]), "value_base64": _base64(row["value"])}


async def pin(database: Database, selection: Redrive) -> Redrive:
    """Close a selection to letters that come later. Among them will be its own, when they are refused again."""
    async with database.connection() as connection:
        if selection.ids and (unknown := await sql.first_unknown_letter(connection, ids=selection.ids)) is not None:
            raise NotFoundError("dead letter", unknown)
        if selection.through_id is not None:
            return selection
        return selection.model_copy(update={"through_id": await sql.last_letter_id(connection)})


async def redrive_next(
    database: Database,
    selection: Redrive,
    limit: int,
    actor: str,
    send: Callable[[list[HeldLetter]], Awaitable[list[int]]],
) -> list[int]:
    """Give `send` the oldest letters of a pinned selection, and mark those whose ids it returns.

    They are locked meanwhile, so two redrives never both send one. Returns the ids of all that `send` was given.
    """
    conditions = selection.model_dump(exclude={"all", "dry_run"}) | {"cause": _containing(selection.cause)}
    async with database.transaction() as connection:
        letters = [HeldLetter(*row) async for row in sql.lock_letters(connection, limit=limit, **conditions)]
        if sent := await send(letters):
            await sql.mark_redriven(connection, ids=sent, actor=actor)
    return [letter.id for letter in letters]


def _containing(text: str | None) -> str | None:
    """A pattern for LIKE, which is quicker than strpos on short texts."""
    return None if text is None else "%" + re.sub(r"[\\%_]", r"\\\g<0>", text) + "%"


def _letter(row: Any) -> Letter:
    return shaped(Letter, row, key=_text(row["key"]), value=_text(row["value"]))


def _text(raw: bytes | None) -> str | None:
    return None if raw is None else raw.decode(errors="backslashreplace")


def _base64(raw: bytes | None) -> str | None:
    return None if raw is None else base64.b64encode(raw).decode()
