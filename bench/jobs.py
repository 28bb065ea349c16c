"""Times each large job on a fleet and on one a tenth of its size, and how long decisions wait meanwhile.

    python -m bench.jobs

Exits with 1 if a decision waits over a second, or a job grows faster than its input.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from msgspec.json import encode
from rich.console import Console
from rich.table import Table

from bench import month_turn, routes, sheets, workload
from bench.controls import poll_only, set_batch_size
from bench.installation import Installation, wait_until
from bench.options import parse_options
from bench.servers import scratch_sandbox, scratch_stack
from bench.stalls import PROBE_CARDS, Probe, Timing
from cli.subcommands import SIMWARDEN

_LONGEST_WAIT_S = 1
# Ten times the input, and a fifth for the difference between two runs.
_MOST_GROWTH = 12
_EVENTS_PER_POST = 1000
_TASKS = "/api/admin/polling-manual-trigger"


def command(installation: Installation, *arguments: str) -> None:
    done = subprocess.run(
        [*SIMWARDEN, *arguments], env=installation.env, cwd=installation.folder, capture_output=True, check=False
    )
    if done.returncode:
        sys.exit(done.stderr[-3000:].decode())


def post_events(installation: Installation, cards: int) -> None:
    for start in range(0, cards, _EVENTS_PER_POST):
        numbers = range(start, min(cards, start + _EVENTS_PER_POST))
        answers = [{"type": "realname", "card_id": f"c{number}", "verified": True} for number in numbers]
        installation.api.call("POST", "/api/events", answers)
    installation.wait_until_past(installation.ends())


def change_config(installation: Installation) -> None:
    """A partition asks for its first poll by the new config once it has moved all its cards."""
    before = installation.ends(installation.topics.polls)
    poll_only(installation.api, carddata=600)
    wait_until(lambda: all(map(int.__gt__, installation.ends(installation.topics.polls), before)))


def trigger(installation: Installation, cards: int) -> None:
    call = installation.api.call
    task = call("POST", f"{_TASKS}/by-condition", {"task_type": "realname", "all": True, "limit": cards})["data"]
    wait_until(lambda: call("GET", f"{_TASKS}/status?id={task['id']}")["data"]["succeeded"] == cards, every_s=0.2)


def tell_a_device(installation: Installation, members: int) -> None:
    """Cards join a device that is yet to arrive, and then each hears of its pool."""
    numbers = range(PROBE_CARDS.stop, PROBE_CARDS.stop + members)
    installation.publish(workload.registration(number, device_id="large", packages=[]) for number in numbers)
    pool = [{"package_id": "pool", "limit_mb": 1024}]
    installation.publish([{"type": "device", "event_id": "large", "device_id": "large", "packages": pool}])
    # Members are told in the order of their ids.
    path = f"/api/cards/c{numbers[-1]}"
    wait_until(lambda: (installation.api.send("GET", path).json()["data"] or {}).get("allowance") == "ok")


def import_until_listed(installation: Installation, cards: int) -> None:
    command(installation, "import", "cards.csv")
    installation.wait_until_listed(cards + len(PROBE_CARDS))


def time_live_jobs(installation: Installation, cards: int) -> Iterator[tuple[str, Timing]]:
    api, probe = installation.api, Probe(installation)
    poll_only(api)
    set_batch_size(api, 100)
    devices = range(cards // 5 // workload.DEVICE_SIZE + 1)
    installation.publish({"type": "device", "event_id": "d", "device_id": f"d{number}"} for number in devices)
    jobs: dict[str, Callable[[], object]] = {
        "import of CSV, until all are listed": partial(import_until_listed, installation, cards),
        "export to CSV": partial(command, installation, "export", "export.csv"),
        "import of a tenth again, as xlsx": partial(command, installation, "import", "cards.xlsx"),
        "POST /api/events, one for each card": partial(post_events, installation, cards),
        "a trigger on a tenth": partial(trigger, installation, cards // 10),
        "a device with a hundredth": partial(tell_a_device, installation, cards // 100),
        "a config change that moves all": partial(change_config, installation),
    }
    for name, job in jobs.items():
        yield name, probe.time_job(job)
    yield "the slowest API route (p95)", Timing(routes.slowest_p95_s(api, cards, routes.routes(cards)))
    yield "the slowest console page (p95)", Timing(routes.slowest_p95_s(api, cards, routes.pages()))


def time_commands(installation: Installation, cards: int) -> Iterator[tuple[str, Timing]]:
    events = chain(workload.registrations(cards // 10), workload.answers(cards // 10, rounds=9, seed=1))
    with (installation.folder / "events.jsonl").open("wb") as file:
        file.writelines(encode(event) + b"\n" for event in events)
    commands = {"replay of as many events as cards": ("replay", "events.jsonl"), "simwarden --help": ("--help",)}
    for name, arguments in commands.items():
        began = time.monotonic()
        command(installation, *arguments)
        yield name, Timing(time.monotonic() - began)


def measure(cards: int) -> dict[str, Timing]:
    timings = {}
    with scratch_stack() as (_, folder), scratch_sandbox(folder) as sandbox:
        sheets.write_csv(folder, cards)
        sheets.write_xlsx(folder, cards // 10)
        installation = Installation(folder, sandbox)
        with installation.whole_system():
            for name, timings[name] in time_live_jobs(installation, cards):
                print(f"{cards:,} cards, {name}: {timings[name]}", flush=True)
        timings.update(time_commands(installation, cards))
    return timings | {"a month's turn that refills all": month_turn.measure(cards)}


def main() -> None:
    cards = parse_options(__doc__, cards=1_000_000).cards
    small, large = measure(cards // 10), measure(cards)
    table, missed = Table("Job", f"{cards // 10:,} cards", f"{cards:,} cards", "Growth", "Longest wait"), False
    for name, timing in large.items():
        growth = timing.seconds / small[name].seconds
        wait_s = max(timing.longest_wait_s or 0, small[name].longest_wait_s or 0)
        times = (f"{each.seconds:,.2f} s" for each in (small[name], timing))
        table.add_row(name, *times, f"{growth:.1f}×", f"{wait_s:.2f} s" if wait_s else "")
        missed |= growth > _MOST_GROWTH or wait_s > _LONGEST_WAIT_S
    Console(width=120).print(table)
    sys.exit(missed)


if __name__ == "__main__":
    main()
