"""Polling configs: which cards are polled for what, and how often."""

from functools import partial

from pydantic import TypeAdapter

from api.operations import BY_ID, Call, Operation
from schemas.api import Page, Paging
from schemas.api_controls import Config, ConfigChange, ConfigQuery, ConfigStatus
from schemas.controls import PollConfig
from stores import controls


async def search(call: Call, query: ConfigQuery) -> Page[Config]:
    configs = await controls.configs(call.services.database)
    return query.cut([config for config in configs if query.enabled in (None, config.enabled)])


async def enabled(call: Call, query: Paging) -> Page[Config]:
    return await search(call, ConfigQuery(enabled=True, **query.model_dump()))


async def show(call: Call, config_id: int) -> Config:
    return await controls.find_config(call.services.database, config_id)


async def create(call: Call, body: PollConfig) -> Config:
    config = await controls.add_config(call.services.database, body)
    call.services.wake.controls.ring()
    return config


async def change(call: Call, config_id: int, body: ConfigChange | ConfigStatus) -> Config:
    config = await controls.change_config(call.services.database, config_id, body.model_dump(exclude_unset=True))
    call.services.wake.controls.ring()
    return config


async def delete(call: Call, config_id: int) -> Config:
    config = await controls.remove_config(call.services.database, config_id)
    call.services.wake.controls.ring()
    return config


_PATH = "/api/admin/polling-configs"
_about_one = partial(Operation, reply=Config, parameters=BY_ID)

OPERATIONS = [
    Operation(
        "GET", _PATH, search, "List configs, in the order in which they are tried", Page[Config], query=ConfigQuery
    ),
    Operation("GET", f"{_PATH}/enabled", enabled, "List the enabled configs", Page[Config], query=Paging),
    Operation("POST", _PATH, create, "Create a config", Config, body=TypeAdapter(PollConfig)),
    _about_one("GET", f"{_PATH}/{{id}}", show, "Show a config"),
    _about_one("PUT", f"{_PATH}/{{id}}", change, "Change the fields given", body=TypeAdapter(ConfigChange)),
    _about_one("PUT", f"{_PATH}/{{id}}/status", change, "Enable or disable a config", body=TypeAdapter(ConfigStatus)),
    _about_one("DELETE", f"{_PATH}/{{id}}", delete, "Delete a config"),
]
