"""The console's routes, and what surrounds each: the session, the CSRF check, the headers and the error page."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from api.auth import Caller
from api.console import cookies, pages
from api.console.dialogs import Dialog
from api.console.forms import read_form
from api.console.language import Words
from api.console.pages import PAGES, Page
from api.console.rendering import STATIC, address, render, render_to
from api.console.signing_in import sign_in, sign_out
from api.console.visit import Visit, attempt, has_failed
from api.files import spooled_body
from api.middleware import reported
from api.operations import Call, Operation
from api.replies import ApiError, Failure
from api.routes.transfer import TooManyStopsError
from api.services import NoAnswerError, Services, within
from stores.postgres import DatabaseUnavailableError

_SESSION_WITHIN_S = 5
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

Handler = Callable[[Request], Awaitable[Response]]


def console_routes(services: Services, operations: Sequence[Operation]) -> list[BaseRoute]:
    by_route = {f"{operation.method} {operation.path}": operation for operation in operations}

    def private(path: str, handler: Callable[[Visit], Awaitable[Response]], method: str = "GET") -> Route:
        return Route(path, _Endpoint(partial(_signed_in, services, by_route, handler)), methods=[method])

    return [
        *(private(page.path, partial(_show, page)) for page in PAGES),
        private("/banners", _banners),
        private("/export", _export),
        private("/upload", _upload, "POST"),
        private("/ask/{action}", partial(_converse, Dialog.open), "POST"),
        private("/do/{action}", partial(_converse, Dialog.submit), "POST"),
        Route("/sign-in", _Endpoint(partial(sign_in, services)), methods=["GET", "POST"]),
        Route("/sign-out", _Endpoint(partial(sign_out, services)), methods=["POST"]),
        Mount("/static", StaticFiles(directory=STATIC)),
    ]


def error_page(request: Request, error: ApiError) -> Response:
    status = error.failure.status
    if "x-csrf-token" in request.headers:  # our script asked, and shows this on the page that is open
        say = Words(cookies.language_of(request))
        detail = f" {say.message(error)}" if status < 500 and error.failure is not Failure.UNAUTHENTICATED else ""
        return PlainTextResponse(say(f"failure.{error.failure.name.lower()}") + detail, status, _HEADERS)
    if error.failure is Failure.UNAUTHENTICATED:
        wanted = f"{request.scope['path']}?{request.scope['query_string'].decode('latin-1')}".removesuffix("?")
        return RedirectResponse(address("/sign-in", next=None if wanted == "/" else wanted), 303, _HEADERS)
    response = render_to(request, "error.html", status, error=error)
    response.headers.update(_HEADERS)
    return response


@dataclass(frozen=True)
class _Endpoint:
    handler: Handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        async with AsyncExitStack() as request.state.until_sent:
            try:
                response = await self.handler(request)
            except Exception as error:  # noqa: BLE001 - a browser needs a page, not the API's envelope
                response = error_page(request, reported(error))
            response.headers.update(_HEADERS)
            cookies.keep_language(request, response)
            await response(scope, receive, send)


async def _signed_in(
    services: Services,
    operations: Mapping[str, Operation],
    handler: Callable[[Visit], Awaitable[Response]],
    request: Request,
) -> Response:
    try:
        identity = await within(_SESSION_WITHIN_S, services.sessions.holder(cookies.secret_of(request)))
    except NoAnswerError:
        raise DatabaseUnavailableError("a session could not be looked up") from None
    if identity is None:
        raise ApiError(Failure.UNAUTHENTICATED, "Sign in first.")
    if request.method == "POST":
        cookies.check_csrf(request, request.headers.get("x-csrf-token", ""))
    call = Call(services, Caller(**identity))
    return await handler(Visit(request, call, Words(cookies.language_of(request)), operations))


async def _show(page: Page, visit: Visit) -> Response:
    async def load() -> pages.Context | Response:
        visit.call.caller.require(visit.operations[page.needs].least_role)
        return await page.load(visit)

    loaded = await attempt(load())
    if isinstance(loaded, Response):
        return loaded
    frame = {"page": page, "menu": [each for each in PAGES if each.group and visit.may(each.needs)]}
    if not has_failed(loaded):
        return render(visit, page.template, **frame, **loaded, **await pages.brakes(visit))
    if "hx-request" in visit.request.headers:
        raise loaded
    return render(visit, "missing.html", loaded.failure.status, **frame, error=loaded, **await pages.brakes(visit))


async def _banners(visit: Visit) -> Response:
    return render(visit, "banners.html", **await pages.brakes(visit))


async def _converse(step: Callable[[Dialog], Awaitable[Response]], visit: Visit) -> Response:
    return await step(Dialog(visit, visit.request.path_params["action"], await read_form(visit.request)))


async def _export(visit: Visit) -> Response:
    route = "GET /api/export"
    download = await visit.read(route, **visit.operations[route].query_of(visit.request))
    response: Response = await visit.request.state.until_sent.enter_async_context(download.response())
    return response


async def _upload(visit: Visit) -> Response:
    """The file is the body, as in the API. The browser sends it once for the preview, and again to import it."""
    operation = visit.operations["POST /api/import"]
    visit.call.caller.require(operation.least_role)
    options = {name: value for name, value in visit.request.query_params.items() if value}

    async def import_it() -> object:
        inputs = operation.read_query(options)
        async with spooled_body(visit.request) as file:
            return await operation.invoke(visit.call, body=file, **inputs)

    outcome = await attempt(import_it())
    if isinstance(outcome, TooManyStopsError):
        return render(visit, "import_summary.html", summary=outcome.summary, has_grown=True)
    return render(visit, "import_summary.html", summary=outcome, has_grown=False)
