"""The routes for probes and for Prometheus. Anyone may call the probes, so they name no card and no server."""

import asyncio
from collections.abc import Awaitable
from typing import Literal

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import Response

from api.gauges import read_gauges
from api.replies import Json
from api.services import NoAnswerError, Services, within
from schemas.api import Health, Readiness
from schemas.scraping import REFUSAL, may_scrape

_LIMIT_S = 2


async def alive(_request: Request) -> Response:
    return Json(Health(status="ok"))


async def ready(services: Services, _request: Request) -> Response:
    probes: dict[str, Awaitable[object]] = {
        "kafka": services.offsets.ends(services.offsets.partitions_of(services.topics.events)),
        "postgres": services.database.ping(),
    }
    if services.redis is not None:
        probes["redis"] = services.redis.ping()
    checks = dict(zip(probes, await asyncio.gather(*map(_check, probes.values())), strict=True))
    # Redis holds nothing lasting, and taking the API out of service would not bring it back.
    usable = checks["kafka"] == checks["postgres"] == "ok"
    return Json(Readiness(status="ok" if usable else "unavailable", checks=checks), 200 if usable else 503)


async def scrape(services: Services, request: Request) -> Response:
    authorization = request.headers.get("authorization", "").encode("latin-1")
    if not may_scrape(services.settings, services.settings.api_host, authorization):
        return Response(REFUSAL, 401, {"WWW-Authenticate": "Bearer"}, "text/plain")
    return Response(generate_latest() + generate_latest(await read_gauges(services)), media_type=CONTENT_TYPE_LATEST)


async def _check(probe: Awaitable[object]) -> Literal["ok", "unavailable"]:
    try:
        await within(_LIMIT_S, probe)
    except NoAnswerError:
        return "unavailable"
    return "ok"
