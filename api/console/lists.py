"""Every table in the console."""

from api.console.actions import TARGET
from api.console.tables import RowButton, Table

_ADMIN = "GET /api/admin"


def _managed(name: str, named_by: str = "name") -> tuple[RowButton, ...]:
    return RowButton(f"edit_{name}", named_by=named_by), RowButton(f"delete_{name}", named_by=named_by)


CARDS = Table(
    "cards",
    "GET /api/cards",
    "card_id:card iccid:code msisdn:code channel network_status:network stop_reason:word "
    "real_name_status:real_name packages:usage device_id:device",
    "q network_status stop_reason real_name_status allowance channel carrier category label device_id risk",
    key="card_id",
    page_size=50,
    ticked_as="card_ids",
)
MEMBERS = Table(
    "members",
    "GET /api/cards",
    "card_id:card iccid:code channel network_status:network stop_reason:word standalone:word",
    key="card_id",
)
DEVICES = Table(
    "devices",
    "GET /api/devices",
    "device_id:device allowance:badge packages:usage realname_policy:word exempt_until:time "
    "protect.until:time:protect updated_at:time",
    "allowance realname_policy",
    key="device_id",
    page_size=50,
    ticked_as="device_ids",
)
EXPIRING = Table(
    "expiring",
    "GET /api/expiring-packages",
    "id:subject:subject package.package_id:text:package_id package:package:used "
    "package.expires_at:minute:expires_at renewed:renewal",
    "within_days",
    key="subject id",
)
BULK = Table(
    "bulk",
    f"{_ADMIN}/bulk",
    "id:bulk kind:word:operation request:pairs status:badge total:number sent:progress previewed_by created_at:time",
    "kind status",
)
BULK_CARDS = Table(
    "bulk_cards", f"{_ADMIN}/bulk/{{id}}/cards", "card_id:card verdict:badge note:word", "verdict", key="card_id"
)

HELD = Table(
    "held",
    f"{_ADMIN}/guard/held",
    "card_id:card state.iccid:code:iccid channel kind:word:reason state:evidence:evidence "
    "state.updated_at:time:updated_at",
    "channel kind",
    key="card_id",
    page_size=10,
)
RAISES = Table(
    "raises",
    f"{_ADMIN}/guard/raises",
    "channel:any kind:any_word:reason stops:number starts_at:minute ends_at:minute actor",
    buttons="add_raise",
    row_buttons=(RowButton("end_raise"),),
)
DISAGREEMENTS = Table(
    "disagreements",
    f"{_ADMIN}/shadow/disagreements",
    "card_id:card channel state.network_status:network:network_status action:word:remedy "
    "reason:word state:evidence:evidence",
    buttons="bulk_adopt",
    key="card_id",
    page_size=10,
)
EXEMPTIONS = Table(
    "exemptions",
    f"{_ADMIN}/exemptions",
    "id:subject:subject until:minute:exempt_until",
    row_buttons=(
        RowButton("unexempt_card", when=lambda row: row["subject"] == "card"),
        RowButton("unexempt_device", when=lambda row: row["subject"] == "device"),
    ),
    key="subject id",
    page_size=10,
)
RECOUNTS = Table(
    "recounts",
    f"{_ADMIN}/bulk",
    "id:bulk request:pairs status:badge total:number created_at:time",
    buttons="bulk_recount",
    page_size=5,
)

CONFIGS = Table(
    "configs",
    f"{_ADMIN}/polling-configs",
    "priority:number name:shipped id:conditions:conditions intervals.realname:seconds:realname "
    "intervals.carddata:seconds:carddata intervals.card_status:seconds:card_status intervals.package:seconds:package "
    "intervals.protect:seconds:protect_check matches:number cards:number:following enabled:switch",
    buttons="add_config",
    row_buttons=_managed("config"),
    page_size=200,
)
CHANNELS = Table(
    "channels",
    f"{_ADMIN}/channels",
    "name:strong:channel batch_size:number requests_per_s:limit commands_per_s:number "
    "min_command_interval_s:seconds:command_gap cycle_day:number timeout_s:seconds:timeout",
    buttons="add_channel",
    row_buttons=(RowButton("edit_channel", {TARGET: "name"}, "name"),),
    key="name",
)
CONCURRENCY = Table(
    "concurrency",
    f"{_ADMIN}/polling-concurrency",
    "task_type:task_type max_concurrency:number current:number available:number utilization:share",
    row_buttons=(
        RowButton("edit_concurrency", {TARGET: "task_type"}, "task_type"),
        RowButton("reset_concurrency", {"task_type": "task_type"}, "task_type"),
    ),
    key="task_type",
)
QUEUES = Table(
    "queues",
    f"{_ADMIN}/polling-stats/queues",
    "channel task_type:task_type scheduled:number overdue_at_most:number outstanding:number oldest_delay_s:seconds "
    "needed_calls_per_s:number allowed_calls_per_s:number",
    key="channel task_type",
)
CHANNEL_STATS = Table(
    "channel_stats",
    f"{_ADMIN}/polling-stats/channels",
    "channel:channel cards:number polls_per_minute:whole success_rate:success latency_ms.p95:milliseconds:latency "
    "oldest_delay_s:seconds",
    key="channel",
    page_size=10,
)
TASKS = Table(
    "tasks",
    f"{_ADMIN}/polling-manual-trigger/history",
    "id:task task_type:task_type condition:pairs:request status:badge succeeded:progress:sent "
    "failed:number actor created_at:time",
    "status task_type actor",
    "poll_listed poll_matching",
    (RowButton("cancel_task", {"id": "id"}, when=lambda row: not row["finished_at"]),),
)
_ITEM_BUTTONS = (
    RowButton("close_item", when=lambda row: not row["finished_at"]),
    RowButton("retry_item", when=lambda row: row["status"] in ("failed", "expired")),
)
ITEMS = Table(
    "items",
    f"{_ADMIN}/polling-priority-items",
    "id card_id:card task_type:task_type status:badge result:result attempts:number source:source created_at:time",
    "card_id status task_type",
    "add_item",
    _ITEM_BUTTONS,
)
CARD_ITEMS = Table(
    "card_items",
    ITEMS.route,
    "task_type:task_type status:badge result:result created_at:time",
    row_buttons=_ITEM_BUTTONS,
    page_size=5,
)

ALERTS = Table(
    "alerts",
    f"{_ADMIN}/polling-alert-history",
    "name:shipped level:badge status:badge threshold:rule:rule value:number fired_at:time "
    "resolved_at:time deliveries:deliveries",
    "status level",
    page_size=10,
)
RULES = Table(
    "rules",
    f"{_ADMIN}/polling-alert-rules",
    "name:shipped threshold:rule:rule for_s:seconds:lasting level:word state:badge:status value:number",
    buttons="add_rule",
    row_buttons=_managed("rule"),
)
RECEIVERS = Table(
    "receivers",
    f"{_ADMIN}/polling-alert-receivers",
    "id name:strong kind:word host:code signed:word enabled:switch",
    buttons="add_receiver",
    row_buttons=(RowButton("test_receiver", named_by="name"), *_managed("receiver")),
)
RETENTION = Table(
    "retention",
    f"{_ADMIN}/data-cleanup-configs",
    "table_name:word retention_days:number count:number:due batch_size:number:rows_at_once "
    "enabled:switch next_run_at:minute",
    buttons="add_retention clean",
    row_buttons=_managed("retention", "table_name"),
)
CLEANUP_RUNS = Table(
    "cleanup_runs",
    f"{_ADMIN}/data-cleanup-logs",
    "table_name:word status:badge deleted:number kept:number cutoff:minute actor started_at:time error",
    "table_name status",
    page_size=10,
)
LETTERS = Table(
    "letters",
    f"{_ADMIN}/dead-letters",
    "id cause:long card_id:card value:record:record refused_at:time redriven_at:time",
    "cause card_id redriven",
    "redrive_matching",
    (RowButton("redrive", {"ids": "id"}, when=lambda row: not row["redriven_at"]),),
)
AUDIT = Table(
    "audit",
    f"{_ADMIN}/audit-log",
    "at:time actor route:code target:text:subject summary:raw_pairs outcome:outcome",
    "actor target route outcome since until",
    page_size=50,
)
TOKENS = Table(
    "tokens",
    f"{_ADMIN}/tokens",
    "name:strong role:word created_by created_at:time revoked_at:time",
    buttons="add_token",
    row_buttons=(RowButton("revoke_token", {TARGET: "name"}, "name", lambda row: not row["revoked_at"]),),
)
