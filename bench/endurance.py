"""Runs the whole system for a long time or on a large fleet, and prints its memory, Redis and queues each minute.

    python -m bench.endurance --cards 100000 --minutes 60 --haste 10
    python -m bench.endurance --cards 10000000 --minutes 10

The fleet is registered, the card agent is restarted, and then the default configs poll it at 100 cards a call.
`--haste` divides their intervals. Some of the cards use data, one in 500 loses its real name, and one poll in 200
fails.
"""

import os
import time
from collections.abc import Iterator
from typing import Any

from redis import Redis

from bench import workload
from bench.controls import poll_only, set_batch_size
from bench.figures import cpu_s, memory_mb, peak_memory_mb
from bench.installation import Installation
from bench.options import parse_options
from bench.servers import scratch_sandbox, scratch_stack
from deploy.sandbox.client import SandboxClient
from schemas.controls import Intervals
from schemas.settings import PREFIX

_STATS = "/api/admin/polling-stats"
_MINUTE_S = 60
_LIVELY_CARDS = 100_000


def liven(sandbox: SandboxClient, cards: int) -> None:
    sandbox.set_cards(
        {"iccid": workload.iccid(n), "mb_per_s": n % 100 / 5000, "verified": n % 500 != 1, "known": n % 200 != 2}
        for n in range(cards)[-_LIVELY_CARDS:]
    )


def look_each_minute(installation: Installation, sandbox: SandboxClient) -> Iterator[dict[str, Any]]:
    redis, roles = Redis.from_url(os.environ[f"{PREFIX}REDIS_URL"]), installation.processes

    def totals() -> list[float]:
        return [time.monotonic(), sandbox.stats()["total"]["cards"], *map(cpu_s, roles.values())]

    before = totals()
    while True:
        time.sleep(_MINUTE_S)
        after = totals()
        elapsed_s, answered, *busy_s = (now - then for now, then in zip(after, before, strict=True))
        before = after
        queues = installation.api.call("GET", f"{_STATS}/queues")["data"]["items"]
        needed = sum(queue["needed_polls_per_s"] or 0 for queue in queues if queue["task_type"] != "package")
        lag = installation.api.call("GET", _STATS)["data"]["consumer_lag"]
        yield {
            "carrier polls/s": f"{answered / elapsed_s:,.0f} of {needed:,.0f} needed",
            "overdue": sum(queue["overdue_at_most"] for queue in queues),
            "latest": f"{max(queue['oldest_delay_s'] or 0 for queue in queues):.1f} s",
            "lag": lag and lag["roles"],
            "Redis": f"{redis.info('memory')['used_memory'] >> 10:,} KB in {redis.dbsize()} keys",
        } | {
            role: f"{memory_mb(process):,} MB {seconds / elapsed_s:.0%}"
            for (role, process), seconds in zip(roles.items(), busy_s, strict=True)
        }


def measure(cards: int, minutes: int, haste: int) -> None:
    with scratch_stack() as (_, folder), scratch_sandbox(folder) as sandbox:
        installation = Installation(folder, sandbox)
        liven(sandbox, cards)
        with installation.running("api"):
            set_batch_size(installation.api, 100)
            if haste > 1:
                poll_only(installation.api, **{name: max(1, seconds // haste) for name, seconds in Intervals()})
            with installation.running("cards") as worker:
                began = time.monotonic()
                installation.publish(workload.registrations(cards))
                installation.wait_until_processed()
                print(f"registered in {time.monotonic() - began:.0f} s, peak {peak_memory_mb(worker):,} MB", flush=True)
        began = time.monotonic()
        with installation.whole_system():
            worker = installation.processes["cards"]
            print(f"restored in {time.monotonic() - began:.0f} s, peak {peak_memory_mb(worker):,} MB", flush=True)
            for minute, look in zip(range(1, minutes + 1), look_each_minute(installation, sandbox), strict=False):
                print(f"minute {minute}:", "; ".join(f"{name} {value}" for name, value in look.items()), flush=True)


if __name__ == "__main__":
    measure(**vars(parse_options(__doc__, cards=100_000, minutes=60, haste=1)))
