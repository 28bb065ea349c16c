"""Manual tasks: creating, cancelling and reading them. A task's cards are chosen once, when it is created."""

import hashlib
from collections.abc import Iterable
from typing import Any

import msgspec

from schemas.api import Page, Paging
from schemas.api_tasks import Condition, FailedCard, Task, TaskDetail, TaskQuery, Trigger
from schemas.fields import TaskType
from stores.controls import changing_controls
from stores.postgres import Connection, Database, shaped, sql
from stores.refusals import ConflictError, FullError, NotFoundError

MAX_ACTIVE_TASKS = 10_000


async def add_listed(
    database: Database, task_type: TaskType, trigger: Trigger, card_ids: Iterable[str], actor: str
) -> Task:
    chosen = sorted(set(card_ids))
    async with database.transaction() as connection:
        task_id = await _add(connection, task_type, trigger, chosen, actor)
        await sql.choose_listed_cards(connection, task_id=task_id, card_ids=chosen)
        return _task(await sql.set_task_total(connection, id=task_id, total=len(chosen)))


async def add_matching(database: Database, task_type: TaskType, condition: Condition, actor: str) -> Task:
    async with database.transaction() as connection:
        task_id = await _add(connection, task_type, "by_condition", condition.model_dump(exclude_none=True), actor)
        total = await sql.choose_matching_cards(connection, task_id=task_id, task_type=task_type, **dict(condition))
        return _task(await sql.set_task_total(connection, id=task_id, total=total))


async def count_matching(database: Database, task_type: TaskType, condition: Condition) -> int:
    async with database.connection() as connection:
        return int(await sql.choose_matching_cards(connection, task_id=None, task_type=task_type, **dict(condition)))


async def cancel(database: Database, task_id: int, actor: str) -> Task:
    # Workers learn of it from the controls.
    async with changing_controls(database) as connection:
        await sql.cancel_task(connection, id=task_id, actor=actor)
        task = await _find(connection, task_id)
        if task["status"] == "completed":
            raise ConflictError("The task is completed, so there is nothing to cancel.", task_id)
        return task


async def detail(database: Database, task_id: int, paging: Paging) -> TaskDetail:
    async with database.snapshot() as connection:
        task = await _find(connection, task_id)
        failures = sql.failed_cards(connection, task_id=task_id, **paging.bounds())
        return {**task, "failed_cards": [FailedCard(card_id=card, cause=cause) async for card, cause in failures]}


async def active(database: Database, paging: Paging) -> Page[Task]:
    """Oldest first, which is the order in which they start."""
    async with database.snapshot() as connection:
        tasks = [_task(row) async for row in sql.active_tasks(connection, **paging.bounds())]
        return paging.page_of(tasks, await sql.count_active_tasks(connection))


async def history(database: Database, query: TaskQuery) -> Page[Task]:
    """Newest first."""
    async with database.snapshot() as connection:
        total, ids = await sql.page_of_tasks(connection, **query.bounds(), **query.filters())
        return query.page_of([_task(row) async for row in sql.tasks_of(connection, ids=ids)], total)


async def _add(
    connection: Connection, task_type: TaskType, trigger: Trigger, selection: list[str] | dict[str, Any], actor: str
) -> int:
    encoded = msgspec.json.encode(selection, order="sorted")
    fingerprint = f"{task_type} {hashlib.sha256(encoded).hexdigest()}"
    await sql.lock(connection, name=f"task {fingerprint}")
    if twin := await sql.active_task_like(connection, fingerprint=fingerprint):
        raise ConflictError(f"Task {twin} has the same task type and selection, and is still active.", twin)
    if await sql.count_active_tasks(connection) >= MAX_ACTIVE_TASKS:
        raise FullError("active tasks", MAX_ACTIVE_TASKS)
    condition = encoded.decode() if trigger == "by_condition" else None
    task_id: int = await sql.add_task(
        connection, task_type=task_type, trigger=trigger, condition=condition, fingerprint=fingerprint, actor=actor
    )
    return task_id


async def _find(connection: Connection, task_id: int) -> Task:
    row = await sql.task(connection, id=task_id)
    if row is None:
        raise NotFoundError("manual task", task_id)
    return _task(row)


def _task(row: Any) -> Task:
    return shaped(Task, row, condition=msgspec.json.decode(row["condition"] or "null"))
