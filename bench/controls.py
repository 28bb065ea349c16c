"""What a benchmark sets as an operator would."""

from bench.workload import CARRIERS
from deploy.json_client import JsonClient
from schemas.controls import Intervals

_CONFIGS = "/api/admin/polling-configs"


def poll_only(api: JsonClient, **intervals: int) -> None:
    """Replace the polling configs with one that has these intervals, or with none."""
    for config in api.call("GET", _CONFIGS)["data"]["items"]:
        api.call("DELETE", f"{_CONFIGS}/{config['id']}")
    if intervals:
        api.call("POST", _CONFIGS, {"name": "all", "intervals": dict.fromkeys(Intervals.model_fields) | intervals})


def set_batch_size(api: JsonClient, batch_size: int) -> None:
    for channel in CARRIERS:
        api.call("PUT", f"/api/admin/channels/{channel}", {"batch_size": batch_size})
