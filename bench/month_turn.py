"""A month's turn that refills every package, and what it does to a top-up's start.

    python -m bench.month_turn

Every card was stopped last month for lack of data. While the refills run, other stopped cards are topped up
through the API, two a second. Channels have their default pace.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import Any

from bench import workload
from bench.controls import poll_only
from bench.figures import percentiles
from bench.installation import Installation, wait_until
from bench.options import parse_options
from bench.servers import scratch_sandbox, scratch_stack
from bench.stalls import PROBE_CARDS, Probe, Timing
from deploy.sandbox.client import SandboxClient

_TOP_UPS = 40


def stopped(number: int, reset: str, at: datetime) -> dict[str, Any]:
    spent = {"package_id": "spent", "limit_mb": 1024, "used_mb": 1024, "reset": reset}
    return workload.registration(number, at=at, network_status=0, stop_reason="traffic_exhausted", packages=[spent])


def top_up_delays_s(installation: Installation, sandbox: SandboxClient, numbers: range) -> list[float]:
    paid_at = {}
    for number in numbers:
        paid_at[workload.iccid(number)] = time.time()
        top_up = {"type": "package", "card_id": f"c{number}", "package_id": "top-up", "limit_mb": 100}
        installation.api.call("POST", "/api/events", top_up)
        time.sleep(0.5)
    wait_until(lambda: paid_at.keys() <= {call["iccids"][0] for call in sandbox.calls(kind="start")}, 0.5)
    starts = {call["iccids"][0]: call["started_at"] for call in reversed(sandbox.calls(kind="start"))}
    return [starts[iccid] - at for iccid, at in paid_at.items()]


def measure(cards: int) -> Timing:
    """The clock stops when every card's refill is in the changes topic."""
    last_month, paying = datetime.now(UTC) - timedelta(days=32), range(cards, cards + _TOP_UPS)
    with scratch_stack() as (_, folder), scratch_sandbox(folder) as sandbox, ExitStack() as running:
        installation = Installation(folder, sandbox)
        changes = installation.topics.changes
        with installation.whole_system() as api:
            poll_only(api)
            probe = Probe(installation)
        installation.publish(stopped(n, "none" if n in paying else "monthly", last_month) for n in range(paying.stop))
        registered = installation.ends()
        # No timer fires while a transaction hides the end of the events, so they all fire when it ends.
        with installation.transaction() as publish:
            publish([workload.registration(PROBE_CARDS[0])])
            running.enter_context(installation.whole_system())
            installation.wait_until_past(registered)
            installation.wait_until_listed(paying.stop)
            refilled = sum(installation.ends(changes)) + cards
        with ThreadPoolExecutor() as pool:
            top_ups = pool.submit(top_up_delays_s, installation, sandbox, paying)
            timing = probe.time_job(lambda: wait_until(lambda: sum(installation.ends(changes)) >= refilled))
            print(f"{cards:,} refills: {timing}. A top-up's start takes {percentiles(top_ups.result())}", flush=True)
    return timing


if __name__ == "__main__":
    measure(**vars(parse_options(__doc__, cards=200_000)))
