"""Channels: the batch size and the limits of each account at a carrier."""

from functools import partial

from pydantic import TypeAdapter

from api.operations import Call, Operation
from schemas.api import Page, Paging
from schemas.api_controls import ChannelChange, NamedChannel
from schemas.fields import Name
from schemas.settings import Channel
from stores import controls


async def search(call: Call, query: Paging) -> Page[NamedChannel]:
    channels = call.services.settings.channels | await controls.channels(call.services.database)
    return query.cut([_named(name, channels[name]) for name in sorted(channels)])


async def show(call: Call, name: str) -> NamedChannel:
    stored = await controls.channels(call.services.database)
    return _named(name, stored.get(name, call.services.settings.channel(name)))


async def change(call: Call, name: str, body: ChannelChange) -> NamedChannel:
    services = call.services
    given = body.model_dump(exclude_unset=True)
    channel = await controls.change_channel(services.database, name, given, if_unset=services.settings.channel(name))
    services.wake.controls.ring()
    return _named(name, channel)


def _named(name: str, channel: Channel) -> NamedChannel:
    return NamedChannel(name=name, **channel.model_dump())


_PATH = "/api/admin/channels"
_about_one = partial(Operation, reply=NamedChannel, parameters={"name": TypeAdapter(Name)})

OPERATIONS = [
    Operation("GET", _PATH, search, "List the channels that have been set", Page[NamedChannel], query=Paging),
    _about_one("GET", f"{_PATH}/{{name}}", show, "Show a channel"),
    _about_one("PUT", f"{_PATH}/{{name}}", change, "Change the fields given", body=TypeAdapter(ChannelChange)),
]
