"""What an operator must see before a change that can stop cards. The API does the counting."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from api.console.visit import Visit
from schemas.api import Subject

Body = dict[str, Any]


@dataclass(frozen=True)
class Review:
    """`count` is what the operator agrees to."""

    count: int
    text: str
    can_stop: bool = True


async def card_stop(visit: Visit, path: Sequence[str], _body: Body) -> Review:
    card = await visit.read("GET /api/cards/{card_id}", *path)
    if card["network_status"] == 0:
        return Review(0, visit.say("review.stop_stopped"))
    return Review(1, visit.say("review.stop", n=1))


async def device_stop(visit: Visit, path: Sequence[str], _body: Body) -> Review:
    members = (await visit.read("GET /api/cards", device_id=path[0], page_size=1))["total"]
    return Review(members, visit.say("review.device_stop", n=members))


async def limit(subject: Subject, visit: Visit, path: Sequence[str], body: Body) -> Review | None:
    if body["limit_mb"] is None:
        return None
    return await _forecast(subject, visit, path[0], package_id=path[1], limit_mb=body["limit_mb"])


async def correction(subject: Subject, visit: Visit, path: Sequence[str], body: Body) -> Review | None:
    ((package_id, used_mb),) = body["used_mb"].items()
    return await _forecast(subject, visit, path[0], package_id=package_id, used_mb=used_mb)


async def exemption_end(subject: Subject, visit: Visit, path: Sequence[str], _body: Body) -> Review | None:
    return await _forecast(subject, visit, path[0], end_exemption=True)


async def _forecast(subject: Subject, visit: Visit, subject_id: str, **supposed: Any) -> Review | None:
    stops = (await visit.read(f"GET /api/{subject}s/{{{subject}_id}}/forecast", subject_id, **supposed))["stops"]
    return Review(stops, visit.say("review.no_data", n=stops)) if stops else None


async def release(visit: Visit, path: Sequence[str], body: Body) -> Review:
    counted = await visit.send("POST /api/admin/guard/release", path, body | {"dry_run": True})
    partly = "" if counted["coverage"]["complete"] else f" {visit.say('safety.incomplete')}"
    return Review(counted["stops"], visit.say("review.release", n=counted["stops"]) + partly)


async def budget_raise(visit: Visit, _path: Sequence[str], body: Body) -> Review:
    return Review(body["stops"], visit.say("review.raise", n=body["stops"]))


async def shadow_exit(visit: Visit, path: Sequence[str], body: Body) -> Review:
    counted = await visit.send("POST /api/admin/shadow/leave", path, body | {"dry_run": True})
    return Review(counted["stops"], visit.say("review.leave_shadow", n=counted["stops"], starts=counted["starts"]))


async def bulk(visit: Visit, path: Sequence[str], _body: Body) -> Review:
    operation = await visit.read("GET /api/admin/bulk/{id}", *path, now=False)
    outlook = operation["preview"]
    text = visit.say(f"review.bulk_{operation['kind']}", n=outlook["change"], starts=outlook["starts"])
    return Review(outlook["change"], text, can_stop=operation["kind"] == "stop")


async def polls(visit: Visit, path: Sequence[str], body: Body) -> Review:
    route = "POST /api/admin/polling-manual-trigger/by-condition"
    total = (await visit.send(route, path, body | {"dry_run": True}))["total"]
    return Review(total, visit.say("review.poll", n=total), can_stop=False)


async def redrive(visit: Visit, path: Sequence[str], body: Body) -> Review:
    counted = await visit.send("POST /api/admin/dead-letters/redrive", path, body | {"dry_run": True})
    return Review(counted["redriven"], visit.say("review.redrive", n=counted["redriven"], skipped=counted["skipped"]))
