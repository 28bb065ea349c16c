"""What surrounds every request: its id, its metrics, and the reply when it fails."""

import re
import time
import uuid
from http import HTTPMethod

import structlog
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api.replies import ApiError, Failure, explain
from schemas import metrics
from stores.postgres import DatabaseUnavailableError

log = structlog.get_logger(__name__)

_USABLE_ID = re.compile(r"[!-~]{1,128}")


class RequestFrame:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()
        given = Headers(scope=scope).get("x-request-id", "")
        request_id = given if _USABLE_ID.fullmatch(given) else uuid.uuid4().hex
        # Routes match the path as it was sent, so that an encoded slash stays inside an id.
        scope["path"] = scope["raw_path"].decode("latin-1")

        started = False

        async def send_marked(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                MutableHeaders(scope=message)["X-Request-ID"] = request_id
                _count(scope, message["status"], time.perf_counter() - began)
            await send(message)

        with structlog.contextvars.bound_contextvars(request_id=request_id):
            try:
                await self._app(scope, receive, send_marked)
            except Exception as error:  # noqa: BLE001
                told = reported(error)
                # Left unfinished, a reply makes the server break the connection, which is how a client can tell.
                if not started:
                    await told.response()(scope, receive, send_marked)


def reported(error: Exception) -> ApiError:
    """What the caller is told, once the log has what they are not."""
    told = explain(error)
    if isinstance(error, DatabaseUnavailableError):
        log.warning("PostgreSQL is unavailable", cause=str(error))
    elif told.failure is Failure.INTERNAL:
        log.error("a request failed", exc_info=error)
    return told


def _count(scope: Scope, status: int, seconds: float) -> None:
    method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
    route = scope["route"].path if "route" in scope else "unmatched"
    metrics.REQUESTS.labels(method, route, status).inc()
    metrics.REQUEST_SECONDS.labels(method, route).observe(seconds)
