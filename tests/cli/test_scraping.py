"""No metrics leave the machine without a token, and the probes never need one."""

import json
import re

import pytest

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
        assert (stranger.get("/healthz").status, stranger.get("/metrics").status) == (200, 401)
        assert "SIMWARDEN_METRICS_TOKEN" in stranger.get("/metrics").text
        assert "simwarden_projector_records_total" in Api(url, "scr4pe").get("/metrics").text
    assert Api(api.url, "wrong").get("/readyz").status == 200
