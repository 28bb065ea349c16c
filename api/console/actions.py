"""Every button that changes something, as the operation that it calls and the fields that it asks for."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import get_args

from api.console import reviews
from api.console.forms import Field
from api.console.reviews import Body, Review
from api.console.visit import Visit
from schemas.api import Subject
from schemas.fields import MAX_MB

# The field that carries the values in an operation's path.
TARGET = "target"


@dataclass(frozen=True)
class Action:
    """Its words are `do.NAME` and `about.NAME`. The button supplies the target, and any field that is not `asked`."""

    route: str
    asked: str = ""
    # Fills the form with what a GET of the same path gives.
    edits: bool = False
    # Fields that the operation's body lacks or has in another form, and what makes the body of them.
    own_fields: tuple[Field, ...] = ()
    shape: Callable[[Body], Body] = dict
    review: Callable[[Visit, Sequence[str], Body], Awaitable[Review | None]] | None = None
    is_grave: bool = False
    # It changes nothing that matters, so it opens no dialog.
    at_once: bool = False
    # The page of what it made.
    leads_to: str | None = None
    shows_result: bool = False


def _selection(body: Body) -> Body:
    """Ticked cards win over the list's filters. With neither, the preview is of every card."""
    if "card_ids" in body:
        return {name: value for name, value in body.items() if name != "filters"}
    return body if "filters" in body else body | {"all": True}


def _of_devices(body: Body) -> Body:
    """With no device ticked the API refuses it, so this never means every card."""
    return {"filters": {"device_ids": body.get("device_ids", [])}}


def _correction(body: Body) -> Body:
    rest = {name: value for name, value in body.items() if name != "package_id"}
    return rest | {"used_mb": {body.get("package_id", ""): body.get("used_mb")}}


def _about(subject: Subject) -> dict[str, Action]:
    one = f"{subject}s/{{{subject}_id}}"
    usage = Field("package_id"), Field("used_mb", "number", required=True, least=0, most=MAX_MB)
    stop = reviews.card_stop if subject == "card" else reviews.device_stop
    return {
        f"stop_{subject}": Action(f"POST /api/{one}/stop", review=stop, is_grave=True),
        f"start_{subject}": Action(f"POST /api/{one}/start"),
        f"exempt_{subject}": Action(f"PUT /api/admin/exemptions/{one}", "until"),
        f"unexempt_{subject}": Action(
            f"DELETE /api/admin/exemptions/{one}", review=partial(reviews.exemption_end, subject)
        ),
        f"limit_{subject}": Action(
            f"PUT /api/{one}/packages/{{package_id}}", "limit_mb", review=partial(reviews.limit, subject)
        ),
        f"correct_{subject}": Action(
            f"POST /api/admin/corrections/{one}",
            "used_mb reading_mb" if subject == "card" else "used_mb",
            own_fields=usage,
            shape=_correction,
            review=partial(reviews.correction, subject),
        ),
    }


def _managed(name: str, path: str, asked: str, editable: str | None = None) -> dict[str, Action]:
    return {
        f"add_{name}": Action(f"POST {path}", asked),
        f"edit_{name}": Action(f"PUT {path}/{{id}}", editable or asked, edits=True),
        f"delete_{name}": Action(f"DELETE {path}/{{id}}", is_grave=True),
    }


_CHANNEL = "batch_size requests_per_s commands_per_s min_command_interval_s cycle_day timeout_s"
_INTERVALS = "intervals.realname intervals.carddata intervals.card_status intervals.package intervals.protect"
_CONFIG = f"name priority carrier channel category card_condition {_INTERVALS} look_ahead enabled"
_RULE = "name level metric operator threshold for_s task_type channel window_s min_calls cooldown_s receivers enabled"
_RETENTION = "retention_days batch_size enabled"
_TRIGGER, _ITEMS = "/api/admin/polling-manual-trigger", "/api/admin/polling-priority-items"
_RECEIVERS, _GUARD, _BULK = "/api/admin/polling-alert-receivers", "/api/admin/guard", "/api/admin/bulk"
_preview = partial(Action, shape=_selection, leads_to="/bulk-operation")
_preview_of_devices = partial(_preview, own_fields=(Field("device_ids", "lines"),), shape=_of_devices, at_once=True)
_redrive = partial(Action, "POST /api/admin/dead-letters/redrive", review=reviews.redrive, shows_result=True)
_release = Action(f"POST {_GUARD}/release", review=reviews.release, is_grave=True)

ACTIONS: dict[str, Action] = {
    **{name: action for subject in get_args(Subject) for name, action in _about(subject).items()},
    "poll_card": Action(f"POST {_ITEMS}", "task_type"),
    "recount_card": Action("POST /api/admin/corrections/cards/{card_id}/recount", "since until"),
    "release": _release,
    "release_all": _release,
    "add_raise": Action(f"POST {_GUARD}/raises", "channel kind starts_at ends_at stops", review=reviews.budget_raise),
    "end_raise": Action(f"DELETE {_GUARD}/raises/{{id}}"),
    "enter_shadow": Action("POST /api/admin/shadow/enter", "channel", shows_result=True),
    "leave_shadow": Action("POST /api/admin/shadow/leave", review=reviews.shadow_exit, is_grave=True),
    "bulk_stop": _preview(f"POST {_BULK}/stop/preview", at_once=True),
    "bulk_start": _preview(f"POST {_BULK}/start/preview", at_once=True),
    "bulk_stop_devices": _preview_of_devices(f"POST {_BULK}/stop/preview"),
    "bulk_start_devices": _preview_of_devices(f"POST {_BULK}/start/preview"),
    "bulk_adopt": _preview(
        f"POST {_BULK}/adopt/preview", "reason filters.channel filters.allowance filters.real_name_status"
    ),
    "bulk_recount": _preview(f"POST {_BULK}/recount/preview", "since until filters.channel filters.label"),
    "confirm_bulk": Action(f"POST {_BULK}/{{id}}/confirm", review=reviews.bulk),
    "cancel_bulk": Action(f"POST {_BULK}/{{id}}/cancel"),
    "undo_bulk": Action(f"POST {_BULK}/{{id}}/undo"),
    **_managed("config", "/api/admin/polling-configs", _CONFIG),
    "add_channel": Action(
        "PUT /api/admin/channels/{name}", f"{TARGET} {_CHANNEL}", own_fields=(Field(TARGET, required=True),)
    ),
    "edit_channel": Action("PUT /api/admin/channels/{name}", _CHANNEL, edits=True),
    "edit_concurrency": Action("PUT /api/admin/polling-concurrency/{task_type}", "max_concurrency", edits=True),
    "reset_concurrency": Action("POST /api/admin/polling-concurrency/reset"),
    "poll_listed": Action(f"POST {_TRIGGER}/batch", "task_type card_ids", leads_to="/task"),
    "poll_matching": Action(
        f"POST {_TRIGGER}/by-condition",
        "task_type carrier channel category card_condition stop_reason limit all",
        review=reviews.polls,
        leads_to="/task",
    ),
    "cancel_task": Action(f"POST {_TRIGGER}/cancel"),
    "add_item": Action(f"POST {_ITEMS}", "card_id task_type"),
    "close_item": Action(f"POST {_ITEMS}/{{id}}/close"),
    "retry_item": Action(f"POST {_ITEMS}/{{id}}/retrigger", at_once=True),
    **_managed("rule", "/api/admin/polling-alert-rules", _RULE),
    **_managed("receiver", _RECEIVERS, "name kind url secret enabled", "name url secret enabled"),
    "test_receiver": Action(f"POST {_RECEIVERS}/{{id}}/test", shows_result=True),
    **_managed("retention", "/api/admin/data-cleanup-configs", f"table_name {_RETENTION}", _RETENTION),
    "clean": Action("POST /api/admin/data-cleanup/trigger", "table_name", is_grave=True),
    "redrive": _redrive(),
    "redrive_matching": _redrive("cause card_id all"),
    "add_token": Action("POST /api/admin/tokens", "name role", shows_result=True),
    "revoke_token": Action("DELETE /api/admin/tokens/{name}", is_grave=True),
}
