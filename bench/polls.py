"""Completed polls a second through the whole system, and a priority poll's delay under that load.

    python -m bench.polls [--peers DIR]

Every card's real name is always overdue. A poll is complete once the card agent has committed its answer. DIR
holds the Go and Asynq peer, which then polls the same sandbox.
"""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import workload
from bench.controls import poll_only, set_batch_size
from bench.figures import percentiles
from bench.installation import Installation, wait_until
from bench.options import parse_options
from bench.peers import asynq_polls_per_s
from bench.servers import scratch_sandbox, scratch_stack
from deploy.json_client import JsonClient
from deploy.sandbox.client import SandboxClient

SINGLY, IN_BATCHES, ASYNQ = "simwarden, 1 a call", "simwarden, 100 a call", "Go and Asynq, 1 a call"
_WARM_UP_S = 8
_OPERATORS = 4


def polls_per_s(installation: Installation, sandbox: SandboxClient, seconds: int) -> int:
    def look() -> tuple[float, int, int]:
        return time.monotonic(), sum(installation.committed()), sandbox.stats()["total"]["cards"]

    time.sleep(_WARM_UP_S)
    before = look()
    time.sleep(seconds)
    elapsed_s, committed, called = (after - earlier for after, earlier in zip(look(), before, strict=True))
    total = sandbox.stats()["total"]
    if total["abandoned"] or total["statuses"].keys() != {"200"}:
        raise SystemExit(f"Some calls failed: {total}")
    # Polls that are given back unmade are events too, and calls whose answers pile up are not complete.
    return round(min(committed, called) / elapsed_s)


def priority_delays_s(api: JsonClient, cards: int, count: int) -> list[float]:
    """From sending each request until the API shows the item completed."""

    def delay_s(number: int) -> float:
        began = time.monotonic()
        item = api.call("POST", "/api/admin/polling-priority-items", {"card_id": f"c{number}", "task_type": "realname"})
        path = f"/api/admin/polling-priority-items/{item['data']['id']}"
        wait_until(lambda: api.call("GET", path)["data"]["status"] == "completed", 0.04)
        return time.monotonic() - began

    with ThreadPoolExecutor(_OPERATORS) as pool:
        return list(pool.map(delay_s, random.Random(1).sample(range(cards), count)))


def measure_ours(folder: Path, sandbox: SandboxClient, cards: int, seconds: int, priority_polls: int) -> dict[str, int]:
    installation = Installation(folder, sandbox)
    rates = {}
    with installation.whole_system() as api:
        poll_only(api)
        installation.publish(map(workload.registration, range(cards)))
        installation.wait_until_listed(cards)
        poll_only(api, realname=1)
        for name, batch_size in ((SINGLY, 1), (IN_BATCHES, 100)):
            set_batch_size(api, batch_size)
            rates[name] = polls_per_s(installation, sandbox, seconds)
            print(f"{name:26} {rates[name]:9,} polls/s", flush=True)
            if priority_polls:
                print(
                    f"  a priority poll takes {percentiles(priority_delays_s(api, cards, priority_polls))}", flush=True
                )
    return rates


def measure(peers: Path | None, cards: int, seconds: int, priority_polls: int) -> dict[str, int]:
    with scratch_stack() as (stack, folder), scratch_sandbox(folder) as sandbox:
        rates = measure_ours(folder, sandbox, cards, seconds, priority_polls)
        if peers:
            rates[ASYNQ] = asynq_polls_per_s(peers, stack, folder, sandbox, cards, seconds)
            print(f"{ASYNQ:26} {rates[ASYNQ]:9,} polls/s", flush=True)
    return rates


if __name__ == "__main__":
    measure(**vars(parse_options(__doc__, peers=True, cards=200_000, seconds=15, priority_polls=200)))
