"""Writes changes to the read model, each exactly once."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, NamedTuple

import asyncpg
import msgspec
from msgspec.structs import astuple

from schemas.api import Subject
from stores import trends
from stores.listings import LISTINGS, CardColumns
from stores.offsets import Moves, move_offsets
from stores.postgres import Connection, Database, sql

_NULL = msgspec.Raw(b"null")
# What a value can cause: a NUL, a number or a time out of range, a key too long.
_BAD_VALUES = (asyncpg.DataError, asyncpg.ProgramLimitExceededError, OverflowError)
_TRIAL_WRITER = -1


class UnusableRecordError(Exception):
    """A record that does not belong on its topic, or one that PostgreSQL cannot hold."""


class Row(NamedTuple):
    """A row of the timeline, then its subject's columns in the listing, and the action that succeeded if one did."""

    subject: Subject
    subject_id: str
    version: int
    kind: str
    at: datetime
    cause: str
    detail: str | None
    state: str
    columns: msgspec.Struct
    done: str | None


class _Record(msgspec.Struct, gc=False):
    """Less strict than `schemas.changes`, so that the kinds and fields of a later release pass through."""

    version: int
    kind: str
    at: Annotated[datetime, msgspec.Meta(tz=True)]
    cause: str
    state: msgspec.Raw
    detail: msgspec.Raw = _NULL
    card_id: str | None = None
    device_id: str | None = None


class _Command(msgspec.Struct, gc=False):
    action: str | None = None


_decode = msgspec.json.Decoder(_Record).decode
_decode_command = msgspec.json.Decoder(_Command).decode


def parse_change(value: bytes) -> Row:
    try:
        record = _decode(value)
        subject: Subject = "card" if record.card_id else "device"
        subject_id = record.card_id or record.device_id
        if not subject_id:
            raise UnusableRecordError("it has no card_id or device_id")
        detail = None if record.detail == _NULL else str(record.detail, "utf-8")
        state = str(record.state, "utf-8")
        columns = LISTINGS[subject].columns.decode(record.state)
        done = _decode_command(detail).action if detail and record.kind == "command_succeeded" else None
    except (ValueError, RecursionError) as error:
        raise UnusableRecordError(str(error)) from None
    return Row(subject, subject_id, record.version, record.kind, record.at, record.cause, detail, state, columns, done)


async def write_changes(database: Database, rows: Sequence[Row], moves: Moves) -> None:
    """Write `rows`, which are in log order, and move each partition's offset from one value to the other."""
    async with database.connection() as connection:
        try:
            async with connection.transaction():
                # First, while no row is locked: no time-out frees the locks of a writer that pauses in a COPY.
                await _append_to_timeline(connection, rows)
                await move_offsets(connection, "changes", moves)
                await _put_trends(connection, rows, min(moves, default=0))
                await put_latest(connection, rows)
        except _BAD_VALUES as error:
            raise UnusableRecordError(str(error)) from error


async def find_unusable(database: Database, rows: Sequence[Row]) -> dict[int, str]:
    """Try `rows` without keeping them. Returns the cause for each that PostgreSQL refuses, by its index."""
    unusable = {}
    suspects = [range(len(rows))]
    async with database.connection() as connection:
        while suspects:
            indexes = suspects.pop()
            some = rows[indexes.start : indexes.stop]
            trial = connection.transaction()
            await trial.start()
            try:
                await _append_to_timeline(connection, some)
                await _put_trends(connection, some, _TRIAL_WRITER)
                await put_latest(connection, some)
            except _BAD_VALUES as error:
                if len(some) > 1:
                    suspects += [indexes[: len(some) // 2], indexes[len(some) // 2 :]]
                else:
                    unusable[indexes.start] = str(error)
            await trial.rollback()
    return unusable


async def _append_to_timeline(connection: Connection, rows: Sequence[Row]) -> None:
    if rows:
        await connection.copy_records_to_table("timeline", columns=Row._fields[:-2], records=(row[:-2] for row in rows))


async def _put_trends(connection: Connection, rows: Sequence[Row], writer: int) -> None:
    readings = (
        (row.subject_id, card.reading_at, card.reading_mb, row.kind == "corrected")
        for row in rows
        if isinstance(card := row.columns, CardColumns) and card.reading_at and card.reading_mb is not None
    )
    await trends.put_readings(connection, readings)
    if done := [(row.at, row.done) for row in rows if row.done]:
        times, actions = zip(*done, strict=True)
        await sql.add_command_counts(connection, writer=writer, times=times, actions=actions)


async def put_latest(connection: Connection, rows: Sequence[Row]) -> None:
    for subject, listing in LISTINGS.items():
        latest = {row.subject_id: row for row in rows if row.subject == subject}.values()
        if removed := [row.subject_id for row in latest if row.kind == "removed"]:
            await sql.remove_states(connection, subject=subject, ids=removed)
            await listing.remove(connection, ids=removed)
        if present := [row for row in latest if row.kind != "removed"]:
            _, ids, versions, _, times, _, _, states, columns, _ = zip(*present, strict=True)
            await sql.put_states(connection, subject=subject, ids=ids, versions=versions, times=times, states=states)
            arrays = zip(*map(astuple, columns), strict=True)
            await listing.put(connection, ids=ids, **dict(zip(columns[0].__struct_fields__, arrays, strict=True)))
