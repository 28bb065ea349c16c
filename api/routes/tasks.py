"""Manual triggers: tasks that poll chosen cards once."""

from pydantic import TypeAdapter

from api.operations import Call, Operation
from schemas.api import CardPoll, Page
from schemas.api_tasks import (
    BatchTrigger,
    ConditionTrigger,
    DryRun,
    StatusQuery,
    Task,
    TaskChoice,
    TaskDetail,
    TaskQuery,
)
from stores import tasks


async def single(call: Call, body: CardPoll) -> Task:
    task = await tasks.add_listed(call.services.database, body.task_type, "single", [body.card_id], call.caller.name)
    call.services.wake.tasks.ring()
    return task


async def batch(call: Call, body: BatchTrigger) -> Task:
    task = await tasks.add_listed(call.services.database, body.task_type, "batch", body.card_ids, call.caller.name)
    call.services.wake.tasks.ring()
    return task


async def by_condition(call: Call, body: ConditionTrigger) -> Task | DryRun:
    database = call.services.database
    if body.dry_run:
        return DryRun(dry_run=True, total=await tasks.count_matching(database, body.task_type, body.condition()))
    task = await tasks.add_matching(database, body.task_type, body.condition(), call.caller.name)
    call.services.wake.tasks.ring()
    return task


async def cancel(call: Call, body: TaskChoice) -> Task:
    task = await tasks.cancel(call.services.database, body.id, call.caller.name)
    call.services.wake.controls.ring()
    call.services.wake.tasks.ring()
    return task


async def status(call: Call, query: StatusQuery) -> TaskDetail | Page[Task]:
    if query.id is None:
        return await tasks.active(call.services.database, query)
    return await tasks.detail(call.services.database, query.id, query)


async def history(call: Call, query: TaskQuery) -> Page[Task]:
    return await tasks.history(call.services.database, query)


_PATH = "/api/admin/polling-manual-trigger"

OPERATIONS = [
    Operation("POST", f"{_PATH}/single", single, "Poll one card", Task, body=TypeAdapter(CardPoll)),
    Operation("POST", f"{_PATH}/batch", batch, "Poll the cards listed", Task, body=TypeAdapter(BatchTrigger)),
    Operation(
        "POST",
        f"{_PATH}/by-condition",
        by_condition,
        "Poll the cards that match, or count them",
        Task | DryRun,
        body=TypeAdapter(ConditionTrigger),
    ),
    Operation("POST", f"{_PATH}/cancel", cancel, "Cancel a task", Task, body=TypeAdapter(TaskChoice)),
    Operation(
        "GET",
        f"{_PATH}/status",
        status,
        "Show a task, or list the active ones",
        TaskDetail | Page[Task],
        query=StatusQuery,
    ),
    Operation("GET", f"{_PATH}/history", history, "List tasks, newest first", Page[Task], query=TaskQuery),
]
