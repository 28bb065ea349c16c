"""The fleet of `simwarden up --demo`, and the customers who keep it busy.

It acts only as outsiders can: on the sandbox as the cards' owners, and on the API as an upstream system.
Every stop and start that follows is the product's own doing.
"""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count, cycle
from typing import Any

import structlog

from deploy.json_client import JsonClient, ReplyError
from deploy.sandbox.client import SandboxClient
from schemas.settings import HTTP_ADAPTER, PREFIX, SetupError

log = structlog.get_logger(__name__)

CARDS = range(1, 3001)
# What takes minutes or hours with a carrier takes seconds here. The adapter is ours, whatever the user set.
DEMO_VARIABLES = {
    f"{PREFIX}GATEWAY_ADAPTER": HTTP_ADAPTER,
    f"{PREFIX}RECHECK_INTERVAL_S": "2",
    f"{PREFIX}LOOK_AHEAD_FLOOR_S": "2",
    f"{PREFIX}STATUS_LAG_S": "10",
    # Its customers lose about 30 real names a channel in a window, and chance would now and then pass the usual 50.
    f"{PREFIX}GUARD_FLOOR": "150",
}

_CARRIERS = (("cmcc", "898600", 10), ("cucc", "898606", 50), ("ctcc", "898611", 1))
_POOLED_CARDS = 300
_DEVICE_SIZE = 5
_PACKAGE_MB = 1024
_CUSTOMERS = ("metering", "logistics", "vending", "wearables")
_INTERVALS = {"realname": 15, "carddata": 20, "card_status": 60, "package": 120, "protect": 10}
_STEP_S = 1
# Chances in each step. Together they stop a card every few seconds.
_LOSES_NAME = 0.15
_RECOVERS = 0.1
# These customers never come back, so there is always a stopped card to look into.
_LEAVING = ("traffic_exhausted", "not_realname", "no_package", "traffic_exhausted", "manual", "carrier_stopped")
_GONE = dict(zip(range(333, len(CARDS), 47), cycle(_LEAVING), strict=False))
_STOPPED_BEFORE = ("no_package", "manual", "carrier_stopped")


@contextmanager
def lively_fleet(api: JsonClient, sandbox: SandboxClient) -> Iterator[None]:
    try:
        customers = _Customers(api, sandbox)
    except (OSError, ReplyError) as error:
        raise SetupError(f"Could not load the demo's fleet: {error}") from None
    log.info("loaded the demo's fleet")
    stop = threading.Event()
    threading.Thread(target=customers.act_until, args=(stop,), daemon=True).start()
    try:
        yield
    finally:
        stop.set()


class _Customers:
    def __init__(self, api: JsonClient, sandbox: SandboxClient) -> None:
        self._api = api
        self._sandbox = sandbox
        self._rng = random.Random(1)
        self._returning = {_iccid(card) for card in CARDS if card not in _GONE}
        known = list(self._cards())
        self._sandbox.set_cards({"iccid": _iccid(card), "mb_per_s": _mb_per_s(card)} for card in CARDS)
        if known:
            self._sandbox.set_cards(map(_as_last_seen, known))
        else:
            self._set_up()
        for card in CARDS[-3:]:
            self._sandbox.set_card(_iccid(card), verified=False)

    def _set_up(self) -> None:
        for carrier, _, batch_size in _CARRIERS:
            self._api.call("PUT", f"/api/admin/channels/{carrier}", {"batch_size": batch_size})
        unverified = {"card_condition": "not_real_name", "intervals": _INTERVALS | {"realname": 5}}
        for priority, (name, config) in enumerate({"not verified": unverified, "every card": {}}.items(), 100):
            body = {"name": f"Demo: {name}", "priority": priority, "intervals": _INTERVALS} | config
            self._api.call("POST", "/api/admin/polling-configs", body)
        self._sandbox.set_cards(
            {"iccid": _iccid(card), "verified": why != "not_realname"}
            | ({"status": "stopped"} if why in _STOPPED_BEFORE else {})
            for card, why in _GONE.items()
        )
        self._api.call("POST", "/api/events", list(self._registrations()))

    def _registrations(self) -> Iterator[dict[str, Any]]:
        for device in range(_POOLED_CARDS // _DEVICE_SIZE):
            pool = self._package(_PACKAGE_MB * _DEVICE_SIZE, self._rng.random())
            yield {"type": "device", "device_id": f"router-{device + 1}", "packages": [pool]}
        for card in CARDS:
            # A few are about to run out, so that there is no wait for the first stops.
            used = 0.9999 if _is_running_out(card) else self._rng.uniform(0, 0.95)
            shared = {"device_id": f"router-{(card - 1) // _DEVICE_SIZE + 1}"}
            own = {"packages": [] if _GONE.get(card) == "no_package" else [self._package(_PACKAGE_MB, used)]}
            stopped = {"network_status": 0, "stop_reason": _GONE[card]} if _GONE.get(card) in _STOPPED_BEFORE else {}
            yield (
                {
                    "type": "card",
                    "card_id": card,
                    "iccid": _iccid(card),
                    "carrier": _CARRIERS[card % len(_CARRIERS)][0],
                    "msisdn": f"1440{card:09}",
                    "imei": f"8675{card:011}",
                    "labels": [_CUSTOMERS[card % len(_CUSTOMERS)]],
                    "category": "industry" if card % 20 == 1 else "normal",
                    "real_name_status": 1,
                    "network_status": 1,
                }
                | (shared if card <= _POOLED_CARDS else own)
                | stopped
            )
            # A card's first reading only sets the mark that usage is counted from.
            yield {"type": "carddata", "card_id": card, "used_mb": 0}

    def _package(self, limit_mb: int, used_share: float = 0) -> dict[str, Any]:
        expires_at = datetime.now(UTC) + timedelta(days=self._rng.uniform(2, 365))
        return {
            "package_id": f"order-{time.time_ns() // 10**6 % 10**9}",
            "limit_mb": limit_mb,
            "used_mb": limit_mb * used_share,
            "expires_at": expires_at.isoformat(timespec="seconds"),
        }

    def act_until(self, stop: threading.Event) -> None:
        while not stop.wait(_STEP_S):
            try:
                self._act()
            except (OSError, ReplyError) as error:
                if not stop.is_set():
                    log.warning("the demo's customers missed a turn", error=str(error))

    def _act(self) -> None:
        if self._rng.random() < _LOSES_NAME:
            self._sandbox.set_card(_iccid(self._rng.choice(CARDS)), verified=False)
        topped_up = set()
        for state in self._cards("network_status=0"):
            # A card that the user added stays as they left it.
            if state["iccid"] not in self._returning or self._rng.random() >= _RECOVERS:
                continue
            if "not_realname" in state["blockers"]:
                self._sandbox.set_card(state["iccid"], verified=True)
            owner = "device_id" if state["device_id"] else "card_id"
            if state["allowance"] in state["blockers"] and state[owner] not in topped_up:
                topped_up.add(state[owner])
                renewal = {"type": owner.removesuffix("_id"), "packages": [self._package(_PACKAGE_MB)]}
                self._api.call("POST", "/api/events", renewal | {owner: state[owner]})

    def _cards(self, query: str = "") -> Iterator[Any]:
        for page in count(1):
            items = self._api.call("GET", f"/api/cards?page={page}&page_size=1000&{query}")["data"]["items"]
            yield from items
            if len(items) < 1000:
                return


def _as_last_seen(state: Any) -> dict[str, Any]:
    """The sandbox forgets its cards when it stops, and the product does not."""
    return {
        "iccid": state["iccid"],
        "verified": state["real_name_status"] != 0,
        "used_mb": state["reading_mb"],
        "status": "stopped" if state["network_status"] == 0 else "active",
    }


def _iccid(card: int) -> str:
    return f"{_CARRIERS[card % len(_CARRIERS)][1]}{card:014}"


def _is_running_out(card: int) -> bool:
    return card % 500 == 0 or _GONE.get(card) == "traffic_exhausted"


def _mb_per_s(card: int) -> float:
    return 0.05 if _is_running_out(card) else random.Random(card).lognormvariate(-4.2, 1.2)
