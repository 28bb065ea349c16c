"""What a large fleet costs one `cards` process: memory, time to restore, and an idle core. Then two share it.

    python -m bench.footprint

The scheduler is on, with the default configs. The answers are as the gateway consumer writes them. A day brings
each card 120, but its row has stopped growing by the sixth, and Kafka compacts the rest away.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import psutil

from bench import workload
from bench.figures import cpu_s, memory_mb, peak_memory_mb
from bench.installation import Installation
from bench.options import parse_options
from bench.servers import scratch_sandbox, scratch_stack
from schemas.poll_events import OWN_POLL_PREFIX
from schemas.settings import Policy

_IDLE_S = 20


@dataclass
class Footprint:
    register_s: float
    restore_s: float
    peak_mb: int
    idle_share: float


def answer_every_card(installation: Installation, cards: int, turn: int) -> None:
    """Each uses too little data to be polled early."""
    installation.publish(workload.healthy_answer(number, turn, turn / 1000, OWN_POLL_PREFIX) for number in range(cards))


def poll_for_a_day(installation: Installation, cards: int, rounds: int) -> None:
    for turn in range(rounds):
        before = installation.ends()
        answer_every_card(installation, cards, turn)
        installation.wait_until_past(before)
    check = {"type": "internal.check", "event_id": "check", "task_type": "package"}
    installation.publish(check | {"card_id": f"c{number}"} for number in range(cards))
    installation.wait_until_processed()


def wait_for_held_back_usage(installation: Installation) -> None:
    time.sleep(Policy().usage_change_interval_s)
    before = None
    while before != (before := installation.ends(installation.topics.changes)):
        time.sleep(2)


def idle_share(worker: psutil.Process) -> float:
    before_s = cpu_s(worker)
    time.sleep(_IDLE_S)
    return (cpu_s(worker) - before_s) / _IDLE_S


def share_between_two(installation: Installation, cards: int, turn: int) -> None:
    with ExitStack() as running, ThreadPoolExecutor() as pool:
        workers = list(pool.map(running.enter_context, [installation.running("cards") for _ in range(2)]))
        answer_every_card(installation, cards, turn)  # by its end, the partitions have found their workers
        installation.wait_until_processed()
        before_s = list(map(cpu_s, workers))
        answer_every_card(installation, cards, turn + 1)
        installation.wait_until_processed()
        for worker, earlier_s in zip(workers, before_s, strict=True):
            print(f"one of two workers: {memory_mb(worker):,} MB, {cpu_s(worker) - earlier_s:.1f} s of CPU for a round")


def measure(cards: int, rounds: int) -> Footprint:
    """Registering and restoring are both timed from the start of the process."""
    with scratch_stack() as (_, folder), scratch_sandbox(folder) as sandbox:
        installation = Installation(folder, sandbox)
        installation.publish(workload.registrations(cards))
        began = time.monotonic()
        with installation.running("cards") as worker:
            installation.wait_until_processed()
            register_s = time.monotonic() - began
            print(f"{cards:,} cards registered in {register_s:.1f} s, {memory_mb(worker):,} MB", flush=True)
            poll_for_a_day(installation, cards, rounds)
            wait_for_held_back_usage(installation)
            idle, peak_mb = idle_share(worker), peak_memory_mb(worker)
            print(f"after {rounds} answers each: peak {peak_mb:,} MB, then idle at {idle:.1%} of a core", flush=True)
        began = time.monotonic()
        with installation.running("cards") as worker:
            restore_s = time.monotonic() - began
            print(f"restored in {restore_s:.1f} s, peak {peak_memory_mb(worker):,} MB", flush=True)
            peak_mb = max(peak_mb, peak_memory_mb(worker))
        share_between_two(installation, cards, rounds)
    return Footprint(register_s, restore_s, peak_mb, idle)


if __name__ == "__main__":
    measure(**vars(parse_options(__doc__, cards=1_000_000, rounds=12)))
