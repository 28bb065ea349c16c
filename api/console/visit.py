"""One request of a signed-in browser, and its only way to the product: the API's operations."""

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from pydantic import BaseModel
from starlette.requests import Request

from api.console.language import Words
from api.operations import Call, Operation
from api.replies import ApiError, Failure, explain


@dataclass(frozen=True)
class Visit:
    """A `route` is a method and a path, as in the audit log."""

    request: Request
    call: Call
    say: Words
    operations: Mapping[str, Operation]

    def may(self, route: str) -> bool:
        return self.call.caller.may(self.operations[route].least_role)

    def given(self, name: str, default: str = "") -> str:
        return self.request.query_params.get(name) or default

    async def read(self, route: str, /, *path: Any, **query: Any) -> Any:
        operation = self.operations[route]
        return _plain(await operation.invoke(self.call, *operation.read_path(path), **operation.read_query(query)))

    async def send(self, route: str, path: Sequence[str], body: Mapping[str, Any]) -> Any:
        operation = self.operations[route]
        inputs = operation.read_body(msgspec.json.encode(body))
        return _plain(await operation.invoke(self.call, *operation.read_path(path), **inputs))


async def attempt(question: Awaitable[Any]) -> Any:
    """The answer, or the `ApiError` to show in its place, so that one part's failure spares the rest of a page."""
    try:
        return await question
    except Exception as error:
        if (told := explain(error)).failure is Failure.INTERNAL:
            raise
        return told


def has_failed(answer: Any) -> bool:
    return isinstance(answer, ApiError)


def _plain(reply: Any) -> Any:
    if isinstance(reply, dict) and "items" in reply:
        return reply | {"items": [_plain(item) for item in reply["items"]]}
    return reply.model_dump() if isinstance(reply, BaseModel) else reply
