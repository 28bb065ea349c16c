"""Declares a route once, for routing, validation and the OpenAPI document.

It is ours because spectree validates a body only under one content type, reads it whole with no limit, and
has its own shape of error. An `Operation` under /api always checks the token.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import parse_qs, unquote

from pydantic import TypeAdapter, ValidationError
from starlette.requests import Request
from starlette.responses import Response

from api.audit import Record, audited, summarise
from api.auth import Caller
from api.files import Download, read_body, spooled_body
from api.replies import ApiError, Failure, success
from api.services import Services
from schemas.api import Query, Role, RowId
from schemas.parsing import describe
from stores.audit import Change

BY_ID: Mapping[str, TypeAdapter[Any]] = {"id": TypeAdapter(RowId)}


@dataclass(frozen=True)
class Call:
    """What every handler gets first. It holds nothing of HTTP, so that other code can call a handler too."""

    services: Services
    caller: Caller

    def audited(self, route: str, changes: Sequence[Change]) -> AbstractAsyncContextManager[Record]:
        return audited(self.services.database, self.caller.name, route, changes)


@dataclass(frozen=True)
class Operation:
    """The handler gets a `Call`, the path's parameters in order, and `query` and `body` if they are declared.

    It returns the envelope's `data`, of the type `reply`, or raises `ApiError`. With `raw_body` it gets the
    body's bytes, and validates them itself. With `upload`, which lists media types, `body` is the `Path` of a
    temporary file that lasts until the reply has been sent. With `download`, likewise a list, a GET may return a
    `Download`, and `reply` is None if it always does.
    """

    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    summary: str
    reply: Any
    status: int = 200
    parameters: Mapping[str, TypeAdapter[Any]] = field(default_factory=dict)
    query: type[Query] = Query
    body: TypeAdapter[Any] | None = None
    raw_body: bool = False
    # The least role that may call it. Unless given, that is a viewer for a GET, and an operator for the rest.
    role: Role | None = None
    upload: tuple[str, ...] = ()
    download: tuple[str, ...] = ()
    # Anything but a GET gets an audit row, unless its handler decides that with `Call.audited`.
    audits_itself: bool = False

    @property
    def least_role(self) -> Role:
        return self.role or ("viewer" if self.method == "GET" else "operator")

    @property
    def tag(self) -> str:
        return self.path.replace("/admin/", "/").split("/")[2]

    async def invoke(self, call: Call, *values: Any, **inputs: Any) -> Any:
        """The one way to a handler, for HTTP and for any other front end: checks the role, and audits a change."""
        call.caller.require(self.least_role)
        if self.method == "GET" or self.audits_itself:
            return await self.handler(call, *values, **inputs)
        change = Change("/".join(map(str, values)) or None, summarise(*inputs.values()))
        async with call.audited(f"{self.method} {self.path}", [change]) as record:
            result = await self.handler(call, *values, **inputs)
            record.name_target(result)
            return result

    def read_path(self, given: Sequence[Any]) -> list[Any]:
        """With `read_query` and `read_body`, this validates what `invoke` takes. Each raises `ApiError`."""
        if len(given) != len(self.parameters):
            raise ApiError(Failure.INVALID, f"Give exactly these: {', '.join(self.parameters) or 'no id'}")
        named = zip(self.parameters.items(), given, strict=True)
        return [_validate(f"{name}: ", kind.validate_python, value) for (name, kind), value in named]

    def read_query(self, given: Mapping[str, Any]) -> dict[str, Any]:
        query = _validate("", self.query.model_validate, given)
        return {"query": query} if self.query.model_fields else {}

    def query_of(self, request: Request) -> dict[str, Any]:
        """What `read_query` takes."""
        try:
            given = parse_qs(request.scope["query_string"].decode(), keep_blank_values=True, errors="strict")
        except UnicodeError:
            raise ApiError(Failure.MALFORMED, "The query should be percent-encoded UTF-8.") from None
        for name, values in given.items():
            if len(values) > 1 and name not in self.query.repeatable:
                raise ApiError(Failure.INVALID, f"{name[:64]}: Input should be given once")
        return {name: values if name in self.query.repeatable else values[0] for name, values in given.items()}

    def read_body(self, given: bytes) -> dict[str, Any]:
        if self.body is None:
            return {}
        # Strict, or `true` would pass for an interval of one second.
        return {"body": given if self.raw_body else _validate("", partial(self.body.validate_json, strict=True), given)}

    async def respond(self, call: Call, request: Request, until_sent: AsyncExitStack) -> Response:
        # Also here, so that a caller who may not do this cannot make us read a body.
        call.caller.require(self.least_role)
        values = self.read_path([_decoded(name, request.path_params[name]) for name in self.parameters])
        inputs = self.read_query(self.query_of(request))
        if self.upload:
            inputs["body"] = await until_sent.enter_async_context(spooled_body(request))
        elif self.body is not None:
            inputs |= self.read_body(await read_body(request))
        result = await self.invoke(call, *values, **inputs)
        if isinstance(result, Download):
            return await until_sent.enter_async_context(result.response())
        return success(result, self.status)


@dataclass(frozen=True)
class PublicRoute:
    """A GET outside /api, with no token and no envelope. A route module lists them as `PUBLIC_ROUTES`.

    The handler gets the services and the request, and may raise `ApiError`.
    """

    path: str
    handler: Callable[[Services, Request], Awaitable[Response]]
    summary: str
    media_type: str = "application/json"
    parameters: Mapping[str, TypeAdapter[Any]] = field(default_factory=dict)


def _validate(label: str, validate: Callable[[Any], Any], value: Any) -> Any:
    try:
        return validate(value)
    except ValidationError as error:
        not_json = error.error_count() == 1 and error.errors()[0]["type"] == "json_invalid"
        raise ApiError(Failure.MALFORMED if not_json else Failure.INVALID, label + describe(error)) from None


def _decoded(name: str, encoded: str) -> str:
    try:
        return unquote(encoded, errors="strict")
    except UnicodeError:
        raise ApiError(Failure.MALFORMED, f"{name}: Input should be percent-encoded UTF-8") from None
