"""Times every list, search and stats route, and every page of the console, on the fleet of `bench.sheets`."""

import random
import re
import time
from collections.abc import Callable, Iterator
from http.cookiejar import CookieJar
from typing import Any
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, OpenerDirector, ProxyHandler, build_opener

from api.app import OPERATIONS
from api.console.pages import PAGES
from bench.figures import percentile, percentiles
from bench.workload import CARRIERS, DEVICE_SIZE, iccid
from deploy.json_client import JsonClient

_REQUESTS = 20
# These show one thing, and the fleet has none of that kind.
_UNFILLED_PAGES = ("/bulk-operation", "/task")

Search = Callable[[int], dict[str, Any]]


def searches(cards: int) -> dict[str, Search]:
    """Each gets the number of a random card."""
    return {
        "iccid": lambda n: {"iccid": iccid(n)},
        "iccid, last 4": lambda n: {"iccid": iccid(n)[-4:]},
        "msisdn": lambda n: {"msisdn": f"144{n:010d}"},
        "imei": lambda n: {"imei": f"86{n:013d}"},
        "q, an id": lambda n: {"q": f"c{n}"},
        "q, last 6 of an ICCID": lambda n: {"q": iccid(n)[-6:]},
        "device_id": lambda n: {"device_id": device_of(n)},
        "label, rare": lambda n: {"label": f"customer{n % 1000}"},
        "label, on half": lambda n: {"label": f"half{n % 2}"},
        "label, carrier and status": lambda n: {"label": "half1", "carrier": CARRIERS[n % 3], "network_status": 1},
        "carrier": lambda n: {"carrier": CARRIERS[n % 3]},
        "channel and status": lambda n: {"channel": CARRIERS[n % 3], "network_status": n % 2},
        "stop_reason": lambda _: {"stop_reason": "manual"},
        "stop_reason, none match": lambda _: {"stop_reason": "risk"},
        "unknown status": lambda _: {"network_status": "unknown"},
        "1,000 to a page": lambda _: {"page_size": 1000},
        "last page": lambda _: {"page": max(1, cards // 100)},
    }


def device_of(number: int) -> str:
    return f"d{number // 5 // DEVICE_SIZE}"


def routes(cards: int) -> Iterator[tuple[str, str, Search]]:
    for operation in OPERATIONS:
        needs_more = set(operation.parameters) - {"card_id", "device_id"} or any(
            field.is_required() for field in operation.query.model_fields.values()
        )
        if operation.method == "GET" and not operation.download and not needs_more:
            yield "", operation.path, lambda _: {}
    yield "a day", "/api/admin/polling-stats/tasks", lambda _: {"window_s": 86400}
    for name, search in searches(cards).items():
        yield name, "/api/cards", search


def pages() -> Iterator[tuple[str, str, Search]]:
    queries: dict[str, Search] = {
        "/card": lambda n: {"id": f"c{n}"},
        "/device": lambda n: {"id": device_of(n)},
        "/search": lambda n: {"q": iccid(n)},
    }
    for page in PAGES:
        if page.path not in _UNFILLED_PAGES:
            yield "", page.path, queries.get(page.path, lambda _: {})


def signed_in(api: JsonClient) -> OpenerDirector:
    """It has a session for the console, and the token for the API."""
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
    csrf = re.findall(r'name="csrf" value="(\w+)"', browser.open(f"{api.url}/sign-in").read().decode())[0]
    browser.open(f"{api.url}/sign-in", urlencode({"csrf": csrf, "token": api.token}).encode()).read()
    browser.addheaders = [("Authorization", f"Bearer {api.token}")]
    return browser


def slowest_p95_s(api: JsonClient, cards: int, targets: Iterator[tuple[str, str, Search]]) -> float:
    browser, slowest_s = signed_in(api), 0.0
    for name, path, search in targets:
        delays_s = []
        for number in random.Random(1).choices(range(cards), k=_REQUESTS):
            target = path.format(card_id=f"c{number}", device_id=device_of(number))
            began = time.perf_counter()
            browser.open(f"{api.url}{target}?{urlencode(search(number))}").read()
            delays_s.append(time.perf_counter() - began)
        print(f"  {path + ' ' + name:58} {percentiles(delays_s)}", flush=True)
        slowest_s = max(slowest_s, percentile(delays_s, 0.95))
    return slowest_s
