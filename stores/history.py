"""The history tables: how many of their rows are old, and how to delete a batch of those."""

import json
from datetime import datetime
from typing import Any, NamedTuple

from schemas.api_cleanup import HistoryTable
from stores.postgres import Connection, sql

MAX_COUNTED = 10_000

_DELETE_BY_IDS: dict[HistoryTable, Any] = {
    "priority_items": sql.delete_old_items,
    "manual_tasks": sql.delete_old_tasks,
    "bulk_operations": sql.delete_old_bulk_operations,
    "dead_letters": sql.delete_old_letters,
    "alert_history": sql.delete_old_alerts,
    "audit_log": sql.delete_old_audit,
    "cleanup_logs": sql.delete_old_cleanup_runs,
}
# These have no index on the id alone.
_DELETE_BY_PLACE: dict[HistoryTable, Any] = {
    "usage_days": sql.delete_old_usage_days,
    "command_counts": sql.delete_old_command_counts,
}
# These keep some old rows, and count the ones that they delete.
_DELETE_SOME: dict[HistoryTable, Any] = {"timeline": sql.delete_changes, "usage_changes": sql.delete_usage_changes}
_COUNT_KEPT: dict[HistoryTable, Any] = {
    "timeline": sql.count_kept_changes,
    "usage_changes": sql.count_kept_usage_changes,
}
_DELETE_CARDS: dict[HistoryTable, Any] = {
    "manual_tasks": sql.delete_cards_of_tasks,
    "bulk_operations": sql.delete_bulk_cards,
}


class Place(NamedTuple):
    """The last row dealt with. A batch begins after it, so a row that is kept is not met again."""

    reached: datetime | None = None
    reached_id: int = 0


class Batch(NamedTuple):
    place: Place
    deleted: int
    kept: int


async def count_old(connection: Connection, table: HistoryTable, cutoff: datetime) -> int:
    """Exact up to `MAX_COUNTED`. Beyond that it is PostgreSQL's estimate, which reads no rows."""
    ids, _ = await sql.old_rows(connection, table_name=table, cutoff=cutoff, **Place()._asdict(), limit=MAX_COUNTED + 1)
    if len(ids) <= MAX_COUNTED:
        return len(ids)
    plans = json.loads(await sql.plan_of_old_rows(connection, table_name=table, cutoff=cutoff))
    return max(len(ids), int(plans[0]["Plan"]["Plan Rows"]))


async def count_kept(connection: Connection, table: HistoryTable, cutoff: datetime) -> int:
    """How many of the old rows a run would keep. It reads them all."""
    return await _COUNT_KEPT[table](connection, cutoff=cutoff) if table in _COUNT_KEPT else 0


async def delete_batch(
    connection: Connection, table: HistoryTable, cutoff: datetime, after: Place, size: int
) -> Batch | None:
    """None when no old row is left."""
    ids, last_at = await sql.old_rows(connection, table_name=table, cutoff=cutoff, **after._asdict(), limit=size)
    if not ids:
        return None
    last = Place(last_at, ids[-1])
    if table == "timeline" and after.reached is None:
        await sql.forget_troubles(connection)
    if table in _DELETE_SOME:
        deleted = await _DELETE_SOME[table](connection, **after._asdict(), last_at=last_at, last_id=ids[-1])
        return Batch(last, deleted, len(ids) - deleted)
    if table in _DELETE_BY_PLACE:
        await _DELETE_BY_PLACE[table](connection, **after._asdict(), last_at=last_at, last_id=ids[-1])
        return Batch(last, len(ids), 0)
    # One task can have a million cards. They go first, so that none is ever left without its task.
    if table in _DELETE_CARDS and await _DELETE_CARDS[table](connection, ids=ids, limit=size) == size:
        return Batch(after, 0, 0)
    await _DELETE_BY_IDS[table](connection, ids=ids)
    return Batch(last, len(ids), 0)
