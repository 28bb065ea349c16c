"""A seeded mix of events: a fifth of the cards share devices, and some of each kind end up stopped."""

import random
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

CARRIERS = ("cmcc", "cucc", "ctcc")
DEVICE_SIZE = 20
_LIMIT_MB = 1024


def iccid(number: int) -> str:
    return f"898604{number:014d}"


def registration(number: int, **fields: Any) -> dict[str, Any]:
    return {
        "type": "card",
        "event_id": f"card-{number}",
        "card_id": f"c{number}",
        "iccid": iccid(number),
        "carrier": CARRIERS[number % 3],
        "msisdn": f"144{number:010d}",
        "real_name_status": 1,
        "network_status": 1,
        "packages": [{"package_id": "monthly", "limit_mb": _LIMIT_MB, "used_mb": 0, "reset": "monthly"}],
        **fields,
    }


def registrations(cards: int) -> Iterator[dict[str, Any]]:
    pool = [{"package_id": "pool", "limit_mb": _LIMIT_MB * DEVICE_SIZE, "used_mb": 0}]
    pooled = cards // 5
    for number in range(0, pooled, DEVICE_SIZE):
        yield {"type": "device", "event_id": "device", "device_id": f"d{number // DEVICE_SIZE}", "packages": pool}
    for number in range(cards):
        shared = {"device_id": f"d{number // DEVICE_SIZE}", "packages": []} if number < pooled else {}
        yield registration(number, **shared)


def answers(cards: int, rounds: int, seed: int) -> Iterator[dict[str, Any]]:
    """One answer for each card in each round. One poll in fifty fails."""
    rng = random.Random(seed)
    unverified = set(rng.sample(range(cards), cards // 50))
    rates = [rng.lognormvariate(2, 1.5) for _ in range(cards)]
    for turn in range(rounds):
        for number in rng.sample(range(cards), cards):
            task_type = ("realname", "carddata", "realname", "carddata", "card_status")[(turn + number) % 5]
            facts: dict[str, Any]
            if rng.random() < 0.02:
                facts = {"type": "poll_failed", "task_type": task_type, "error": "timed out"}
            elif task_type == "realname":
                facts = {"type": task_type, "verified": number not in unverified}
            elif task_type == "carddata":
                facts = {"type": task_type, "used_mb": round(rates[number] * turn, 2)}
            else:
                facts = {"type": task_type, "status": "正常"}
            at = datetime.now(UTC)
            yield {"event_id": f"{seed}-{turn}-{number}", "at": at, "card_id": f"c{number}", **facts}


def healthy_answer(number: int, turn: int, used_mb: float, id_prefix: str) -> dict[str, Any]:
    """The three kinds take turns."""
    facts = (
        {"type": "realname", "verified": True},
        {"type": "carddata", "used_mb": used_mb},
        {"type": "card_status", "status": "active"},
    )[(number + turn) % 3]
    return {"event_id": f"{id_prefix}{turn}", "at": datetime.now(UTC), "card_id": f"c{number}", **facts}
