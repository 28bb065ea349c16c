"""Puts the routes together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import Receive, Scope, Send

from api import health
from api.auth import authenticate
from api.console.site import console_routes, error_page
from api.middleware import RequestFrame
from api.openapi import describe_api
from api.operations import Call, Operation, PublicRoute
from api.replies import ApiError, Failure, Json
from api.routes import (
    access,
    alerts,
    bulk,
    channels,
    cleanup,
    concurrency,
    configs,
    contracts,
    events,
    fleet,
    guard,
    items,
    letters,
    overrides,
    packages,
    plans,
    shadow,
    stats,
    tasks,
    transfer,
)
from api.services import Services

_RESOURCES = (
    *(events, fleet, packages, transfer, letters, contracts, access),
    *(configs, plans, channels, concurrency, items, tasks, stats, alerts, cleanup),
    *(guard, shadow, overrides, bulk),
)
OPERATIONS: list[Operation] = [operation for routes in _RESOURCES for operation in routes.OPERATIONS]
PUBLIC_ROUTES: list[PublicRoute] = [route for routes in _RESOURCES for route in getattr(routes, "PUBLIC_ROUTES", ())]


class _Resource(Route):
    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        """Claims its path for every method, or `PUT …/enabled` would go on to the route that takes an id."""
        match, found = super().matches(scope)
        return Match.FULL if match is Match.PARTIAL else match, found


def build_app(services: Services, operations: Sequence[Operation] = OPERATIONS) -> Starlette:
    document = describe_api(operations, PUBLIC_ROUTES)

    async def openapi(_request: Request) -> Response:
        return Json(document)

    by_path: dict[str, dict[str, Operation]] = defaultdict(dict)
    # Fixed paths go first, so that the last part of one is never taken for an id.
    for operation in sorted(operations, key=lambda operation: len(operation.parameters)):
        by_path[operation.path][operation.method] = operation
    app = Starlette(
        routes=[
            *(_Resource(path, _Endpoint(services, methods), methods=methods) for path, methods in by_path.items()),
            *(Route(route.path, partial(route.handler, services)) for route in PUBLIC_ROUTES),
            Route("/healthz", health.alive),
            Route("/readyz", partial(health.ready, services)),
            Route("/metrics", partial(health.scrape, services)),
            Route("/openapi.json", openapi),
            *console_routes(services, operations),
        ],
        middleware=[Middleware(RequestFrame)],
        exception_handlers={HTTPException: partial(_unrouted, services)},
    )
    app.router.redirect_slashes = False
    return app


@dataclass(frozen=True)
class _Endpoint:
    services: Services
    methods: Mapping[str, Operation]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        operation = self.methods["GET" if request.method == "HEAD" else request.method]
        call = Call(self.services, await authenticate(request, self.services))
        async with AsyncExitStack() as until_sent:
            response = await operation.respond(call, request, until_sent)
            await response(scope, receive, send)


async def _unrouted(services: Services, request: Request, error: HTTPException) -> Response:
    if f"{request.scope['path']}/".startswith("/api/"):
        await authenticate(request, services)
    elif "text/html" in request.headers.get("accept", ""):
        return error_page(request, ApiError(Failure.NO_ROUTE, "Check the address."))
    if error.status_code == Failure.WRONG_METHOD.status:
        raise ApiError(Failure.WRONG_METHOD, f"This route does not take {request.method}.", headers=error.headers)
    raise ApiError(Failure.NO_ROUTE, "There is no such route. /openapi.json lists them.")
