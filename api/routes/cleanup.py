"""Data cleanup: how long each history table keeps its rows, and the runs that delete the rest."""

from functools import partial

from pydantic import TypeAdapter

from api.operations import BY_ID, Call, Operation
from schemas.api import Page, Paging
from schemas.api_cleanup import (
    CleanupChange,
    CleanupConfig,
    CleanupTrigger,
    NewCleanupConfig,
    Preview,
    Run,
    RunQuery,
    StartedRuns,
    TableQuery,
)
from stores import cleanup


async def search(call: Call, query: Paging) -> Page[CleanupConfig]:
    return query.cut(await cleanup.configs(call.services.database))


async def show(call: Call, config_id: int) -> CleanupConfig:
    return await cleanup.find_config(call.services.database, config_id)


async def create(call: Call, body: NewCleanupConfig) -> CleanupConfig:
    return await cleanup.add_config(call.services.database, body)


async def change(call: Call, config_id: int, body: CleanupChange) -> CleanupConfig:
    return await cleanup.change_config(call.services.database, config_id, body.model_dump(exclude_unset=True))


async def delete(call: Call, config_id: int) -> CleanupConfig:
    return await cleanup.remove_config(call.services.database, config_id)


async def preview(call: Call, query: TableQuery) -> Page[Preview]:
    database = call.services.database
    configs = await cleanup.configs(database, query.table_name)
    return query.cut([await cleanup.preview(database, config) for config in configs])


async def trigger(call: Call, body: CleanupTrigger) -> StartedRuns:
    runs = await cleanup.start(call.services.database, body.table_name, call.caller.name)
    call.services.wake.cleanup.ring()
    return {"items": runs, "total": len(runs)}


async def progress(call: Call, query: TableQuery) -> Page[Run]:
    runs = await cleanup.latest_runs(call.services.database)
    return query.cut([run for run in runs if query.table_name in (None, run["table_name"])])


async def logs(call: Call, query: RunQuery) -> Page[Run]:
    return await cleanup.runs(call.services.database, query)


_PATH = "/api/admin/data-cleanup"
_CONFIGS = f"{_PATH}-configs"
# Whoever sets a retention can erase the audit log.
_for_admins = partial(Operation, reply=CleanupConfig, role="admin")

OPERATIONS = [
    Operation("GET", _CONFIGS, search, "List cleanup configs", Page[CleanupConfig], query=Paging),
    Operation("GET", f"{_CONFIGS}/{{id}}", show, "Show a cleanup config", CleanupConfig, parameters=BY_ID),
    _for_admins("POST", _CONFIGS, create, "Create a table's cleanup config", body=TypeAdapter(NewCleanupConfig)),
    _for_admins(
        "PUT",
        f"{_CONFIGS}/{{id}}",
        change,
        "Change the fields given",
        parameters=BY_ID,
        body=TypeAdapter(CleanupChange),
    ),
    _for_admins("DELETE", f"{_CONFIGS}/{{id}}", delete, "Delete a cleanup config", parameters=BY_ID),
    Operation("GET", f"{_PATH}/preview", preview, "Count what a run would delete", Page[Preview], query=TableQuery),
    Operation("POST", f"{_PATH}/trigger", trigger, "Start cleaning now", StartedRuns, body=TypeAdapter(CleanupTrigger)),
    Operation("GET", f"{_PATH}/progress", progress, "Show each table's latest run", Page[Run], query=TableQuery),
    Operation("GET", f"{_PATH}-logs", logs, "List runs, newest first", Page[Run], query=RunQuery),
]
