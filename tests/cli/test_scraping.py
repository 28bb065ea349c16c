"""No metrics leave the machine without a token, and the probes never need one."""

import json
import re

import pytest
from aiohttp import ClientSession

from cli.metrics_server import serving_metrics
from deploy.stack.ports import free_port
from schemas.scraping import may_scrape
from schemas.settings import Settings
from tests.support.api import Api, api_of


@pytest.mark.parametrize(
    ("host", "token", "sent", "allowed"),
    [
        ("127.0.0.1", None, b"", True),
        ("0.0.0.0", None, b"", False),
        ("::", None, b"Bearer ", False),
        ("127.0.0.1", "right", b"", False),
        ("0.0.0.0", "right", b"Bearer wrong\xff", False),
        ("0.0.0.0", "right", b"Basic right", False),
        ("0.0.0.0", "right", b"bearer right", True),
    ],
)
def test_who_may_scrape(host, token, sent, allowed):
    assert may_scrape(Settings(metrics_token=token), host, sent) is allowed


def test_both_ports_ask_for_the_token(env, spawn):
    process = spawn("api", "projector", api_port=0, metrics_port=0, metrics_token="scr4pe")
    api = api_of(process, env)
    port = json.loads(re.search(r'^.*"serving metrics".*$', process.log(), re.MULTILINE)[0])["port"]
    for url in (api.url, f"http://127.0.0.1:{port}"):
        stranger = Api(url, "wrong")
        assert [stranger.get(path).status for path in ("/healthz", "/readyz", "/metrics")] == [200, 200, 401]
        assert "SIMWARDEN_METRICS_TOKEN" in stranger.get("/metrics").text
        assert "simwarden_projector_records_total" in Api(url, "scr4pe").get("/metrics").text


async def test_a_worker_that_restores_is_alive_and_not_ready():
    port, starting = free_port(), {"cards"}
    async with (
        serving_metrics(Settings(metrics_port=port), starting),
        ClientSession(f"http://127.0.0.1:{port}") as http,
    ):
        assert [(await http.get(path)).status for path in ("/healthz", "/readyz")] == [200, 503]
        starting.clear()
        assert (await http.get("/readyz")).status == 200
