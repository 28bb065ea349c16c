"""Events a second through one `simwarden run cards` process, alone or beside its peers.

    python -m bench.events [--peers DIR]

DIR holds the peers and `measure.py`, which times every contender on its own workload. The product also runs a mix
of ours, which has devices, failed polls and many commands.
"""

import json
import statistics
import time
from collections import defaultdict
from pathlib import Path

from bench import workload
from bench.figures import cpu_s, peak_memory_mb
from bench.installation import Installation
from bench.options import parse_options
from bench.peers import quix_command, streams_command, time_worker
from bench.servers import scratch_stack
from cli.subcommands import SIMWARDEN

OURS, MIX, STREAMS, QUIX = "simwarden", "simwarden, our mix", "Kafka Streams", "Quix Streams"


def time_our_mix(folder: Path, cards: int, rounds: int, seed: int) -> dict[str, int]:
    """The clock runs from when the worker may read a backlog of answers until it has committed them."""
    installation = Installation(folder)
    installation.publish(workload.registrations(cards))
    with installation.running("cards") as worker:
        installation.wait_until_processed()
        # An open transaction keeps the answers from it until they are all there.
        with installation.transaction() as publish:
            count = publish(workload.answers(cards, rounds, seed))
            began, cpu_before_s = time.monotonic(), cpu_s(worker)
        installation.wait_until_processed()
        return {
            "per_s": round(count / (time.monotonic() - began)),
            "per_cpu_s": round(count / (cpu_s(worker) - cpu_before_s)),
            "rss_mb": peak_memory_mb(worker),
        }


def measure(peers: Path | None, cards: int, rounds: int, seeds: range) -> dict[str, float]:
    """Each contender's median rate. They take turns, so that a slow minute falls on all of them."""
    rates = defaultdict(list)
    with scratch_stack() as (stack, folder):
        # A new broker has yet to create its internal topics and to compile its hot paths.
        time_our_mix(folder, cards=20_000, rounds=5, seed=0)
        for seed in seeds:
            results = {}
            if peers:
                options = [f"--cards={cards}", f"--rounds={rounds}", f"--seed={seed}"]
                ours = ["env", "SIMWARDEN_TOPIC_PREFIX={prefix}", *SIMWARDEN, "run", "cards"]
                results[OURS] = time_worker(peers, stack, folder, [*options, "--group={prefix}.cards"], ours)
                results[STREAMS] = time_worker(peers, stack, folder, options, streams_command(peers))
                results[QUIX] = time_worker(peers, stack, folder, options, quix_command(peers))
            if not peers or seed == seeds[-1]:
                results[MIX] = time_our_mix(folder, cards, rounds, seed)
            for name, result in results.items():
                print(f"seed {seed}  {name:20} {json.dumps(result)}", flush=True)
                rates[name].append(result["per_s"])
    return {name: statistics.median(each) for name, each in rates.items()}


def main() -> None:
    options = parse_options(__doc__, peers=True, cards=200_000, rounds=10, seed=1, runs=1)
    seeds = range(options.seed, options.seed + options.runs)
    for name, rate in measure(options.peers, options.cards, options.rounds, seeds).items():
        print(f"median  {name:20} {rate:9,.0f} events/s")


if __name__ == "__main__":
    main()
