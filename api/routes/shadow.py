"""Shadow mode, which is also the emergency brake, and the report of where we and the carriers disagree."""

from pydantic import TypeAdapter

from api.controls_relay import tell_workers
from api.operations import Call, Operation
from api.replies import ApiError, Failure
from schemas.api import CardQuery
from schemas.api_safety import (
    DisagreementQuery,
    Disagreements,
    Shadow,
    ShadowChoice,
    ShadowEntered,
    ShadowExit,
    ShadowLeft,
)
from stores import brakes, controls, fleet, mismatches


async def show(call: Call) -> Shadow:
    switches = await brakes.switches(call.services.database)
    everywhere = any(switch["channel"] is None for switch in switches)
    return Shadow(all=everywhere, switches=switches, workers_told=await controls.is_published(call.services.database))


async def enter(call: Call, body: ShadowChoice) -> ShadowEntered:
    database = call.services.database
    await brakes.enter_shadow(database, body.channel, call.caller.name)
    told = await tell_workers(call.services)
    covered = await fleet.search(database, "card", CardQuery(channel=body.channel, page_size=1))
    return {**await show(call), "workers_told": told, "cards": covered["total"]}


async def leave(call: Call, body: ShadowExit) -> ShadowLeft:
    database, shadow = call.services.database, await show(call)
    switched = {switch["channel"] for switch in shadow["switches"]}
    if body.channel not in switched:
        whose = "The whole fleet" if body.channel is None else f"The channel {body.channel!r}"
        others = " Other switches are on: list them, and leave each by itself." if switched else ""
        raise ApiError(Failure.CONFLICT, f"{whose} has no shadow switch on.{others}")
    staying = switched - {body.channel}
    shadowed = await mismatches.shadowed_commands(database, body.channel)
    commands = [count for count in shadowed if staying.isdisjoint({None, count["channel"]})]
    if not body.dry_run:
        await brakes.leave_shadow(database, body.channel)
        told = await tell_workers(call.services)
        shadow = {**await show(call), "workers_told": told}
    stops, starts = (sum(each["cards"] for each in commands if each["action"] == kind) for kind in ("stop", "start"))
    return {**shadow, "dry_run": body.dry_run, "stops": stops, "starts": starts, "commands": commands}


async def report(call: Call, query: DisagreementQuery) -> Disagreements:
    return await mismatches.disagreements(call.services.database, query)


_PATH = "/api/admin/shadow"

OPERATIONS = [
    Operation("GET", _PATH, show, "Show where shadow mode is on", Shadow),
    Operation(
        "POST", f"{_PATH}/enter", enter, "Send no commands, from now on", ShadowEntered, body=TypeAdapter(ShadowChoice)
    ),
    Operation(
        "POST", f"{_PATH}/leave", leave, "Send commands again, or count them", ShadowLeft, body=TypeAdapter(ShadowExit)
    ),
    Operation(
        "GET",
        f"{_PATH}/disagreements",
        report,
        "List shadowed commands, and cards to adopt",
        Disagreements,
        query=DisagreementQuery,
    ),
]
