"""Concurrency: each task type's limit, from PostgreSQL, and its calls in flight, from the gateways' counter."""

from functools import partial

from pydantic import TypeAdapter

from api.operations import Call, Operation
from api.replies import ApiError, Failure
from api.services import Services, ask_redis
from schemas.api import Page, Paging
from schemas.api_controls import Concurrency, ConcurrencyLimit, ConcurrencyReset, TaskTypeName
from schemas.controls import TASK_NAMES
from schemas.fields import TaskType
from stores import controls
from stores.limits import reset_slots, slots_in_use


async def search(call: Call, query: Paging) -> Page[Concurrency]:
    return query.cut(list((await _entries(call.services)).values()))


async def show(call: Call, name: str) -> Concurrency:
    task_type = _task_type(name)
    return (await _entries(call.services))[task_type]


async def change(call: Call, name: str, body: ConcurrencyLimit) -> Concurrency:
    await controls.set_limit(call.services.database, _task_type(name), body.max_concurrency)
    call.services.wake.controls.ring()
    try:
        return await show(call, name)
    except ApiError as error:
        raise ApiError(error.failure, f"The limit is saved. {error}") from None


async def reset(call: Call, body: ConcurrencyReset) -> Concurrency:
    await ask_redis(call.services, partial(reset_slots, task_type=_task_type(body.task_type)))
    return await show(call, body.task_type)


def _task_type(name: str) -> TaskType:
    for task_type in TASK_NAMES:
        if task_type == name:
            return task_type
    raise ApiError(Failure.NOT_FOUND, f"There is no task type {name[:64]!r}. They are {', '.join(TASK_NAMES)}.")


async def _entries(services: Services) -> dict[TaskType, Concurrency]:
    in_use = await ask_redis(services, slots_in_use)
    return {
        task_type: Concurrency(
            task_type=task_type,
            task_type_name=TASK_NAMES[task_type],
            max_concurrency=limit,
            current=in_use[task_type],
            available=max(0, limit - in_use[task_type]),
            utilization=round(100 * in_use[task_type] / limit, 2),
        )
        for task_type, limit in (await controls.limits(services.database)).items()
    }


_PATH = "/api/admin/polling-concurrency"
_about_one = partial(Operation, reply=Concurrency, parameters={"task_type": TypeAdapter(TaskTypeName)})

OPERATIONS = [
    Operation("GET", _PATH, search, "List each task type's limit and use", Page[Concurrency], query=Paging),
    Operation(
        "POST", f"{_PATH}/reset", reset, "Zero a task type's count", Concurrency, body=TypeAdapter(ConcurrencyReset)
    ),
    _about_one("GET", f"{_PATH}/{{task_type}}", show, "Show a task type's limit and use"),
    _about_one("PUT", f"{_PATH}/{{task_type}}", change, "Set a task type's limit", body=TypeAdapter(ConcurrencyLimit)),
]
