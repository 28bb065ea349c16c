"""A worker's /metrics and probes. They are served by its event loop, so a stuck worker stops answering."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from functools import partial

import structlog
from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from schemas.scraping import REFUSAL, may_scrape
from schemas.settings import PREFIX, Settings, SetupError

log = structlog.get_logger(__name__)


@asynccontextmanager
async def serving_metrics(settings: Settings, starting: Collection[str]) -> AsyncIterator[None]:
    """`starting` holds the roles that are not ready yet. The caller keeps it current."""
    host, port = settings.metrics_host, settings.metrics_port
    app = web.Application()
    app.router.add_get("/metrics", partial(_scrape, settings))
    app.router.add_get("/healthz", partial(_probe, ()))
    app.router.add_get("/readyz", partial(_probe, starting))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            advice = f"Check {PREFIX}METRICS_HOST, and give each worker on a machine its own {PREFIX}METRICS_PORT."
            raise SetupError(f"Cannot serve metrics on port {port} of {host}: {error.strerror}. {advice}") from None
        log.info("serving metrics", host=host, port=runner.addresses[0][1])
        yield
    finally:
        await runner.cleanup()


async def _scrape(settings: Settings, request: web.Request) -> web.StreamResponse:
    authorization = request.headers.get("Authorization", "").encode(errors="surrogateescape")
    if not may_scrape(settings, settings.metrics_host, authorization):
        raise web.HTTPUnauthorized(text=REFUSAL, headers={"WWW-Authenticate": "Bearer"})
    return await make_aiohttp_handler()(request)


async def _probe(awaited: Collection[str], _request: web.Request) -> web.Response:
    return web.json_response({"status": "starting" if awaited else "ok"}, status=503 if awaited else 200)
