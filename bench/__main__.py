"""The headline figures, from one run, beside their targets. It takes about 20 minutes.

    python -m bench [--peers DIR]

DIR holds the peers. Without it, the rows that compare with one are left out. Exits with 1 if a "must" is missed.
"""

import sys
from typing import NamedTuple

from rich.console import Console
from rich.table import Table

from bench import events, footprint, polls, stop_delay
from bench.options import parse_options


class Row(NamedTuple):
    """A ratio to a peer is to be high, and everything else low."""

    work: str
    figures: str
    value: float
    shown_as: str
    must: float
    aim: float
    higher_is_better: bool = False

    def reaches(self, target: float) -> bool:
        return self.value >= target if self.higher_is_better else self.value <= target

    def cells(self) -> list[str]:
        verdict = "aim" if self.reaches(self.aim) else "must" if self.reaches(self.must) else "MISSED"
        return [self.work, self.figures, *map(self.shown_as.format, (self.value, self.must, self.aim)), verdict]


def beside(work: str, ours: float, theirs: float, must: float, aim: float) -> Row:
    return Row(work, f"{ours:,.0f} and {theirs:,.0f}", ours / theirs, "{:.2f}×", must, aim, higher_is_better=True)


def main() -> None:
    options = parse_options(__doc__, peers=True, seed=1, runs=2, cards=200_000, fleet=1_000_000)
    event_rates = events.measure(options.peers, options.cards, 10, range(options.seed, options.seed + options.runs))
    poll_rates = polls.measure(options.peers, options.cards, seconds=15, priority_polls=200)
    ours = event_rates.get(events.OURS, event_rates[events.MIX])
    polled_s, fed_s = stop_delay.measure(options.cards, poll_rates[polls.IN_BATCHES] // 2, int(ours / 2))
    fleet = footprint.measure(options.fleet, rounds=12)

    rows = []
    if options.peers:
        asynq = poll_rates[polls.ASYNQ]
        rows += [
            beside("Events a second, beside Kafka Streams", ours, event_rates[events.STREAMS], 1, 2),
            beside("Events a second, beside Quix Streams", ours, event_rates[events.QUIX], 2.5, 2.5),
            beside("Polls a second at 1 a call, beside Asynq", poll_rates[polls.SINGLY], asynq, 1.5, 2),
            beside("Polls a second at 100 a call, beside Asynq", poll_rates[polls.IN_BATCHES], asynq, 10, 15),
        ]
    size, times = f"{options.fleet:,} cards", f"{fleet.restore_s:.1f} and {fleet.register_s:.1f} s"
    rows += [
        Row(f"Peak memory of cards, {size}", "", fleet.peak_mb, "{:,.0f} MB", 1000, 600),
        Row(f"Restoring {size}, beside registering", times, fleet.restore_s / fleet.register_s, "{:.2f}×", 1, 0.5),
        Row("Third false answer to the stop call, p99", "half the polls", polled_s * 1000, "{:,.0f} ms", 500, 150),
        Row("The same", "half the events", fed_s * 1000, "{:,.0f} ms", 500, 150),
        Row(f"Idle share of a core, {size}", "", fleet.idle_share, "{:.1%}", 0.03, 0.01),
    ]
    table = Table("Work", "Figures", "Result", "Must", "Aim", "Reached")
    for row in rows:
        table.add_row(*row.cells())
    Console(width=120).print(table)
    sys.exit(not all(row.reaches(row.must) for row in rows))


if __name__ == "__main__":
    main()
