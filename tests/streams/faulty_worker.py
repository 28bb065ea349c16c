"""`simwarden`, with the fault that FAULT names built into its card worker."""

import asyncio
import itertools
import os
import signal

from agents.rules import card_turns
from cli.main import main
from streams.worker import Worker


def unreliable_delivery():
    """Of every three batches one is dropped, as Faust does at a rebalance, and then comes late."""
    process, turns, held = Worker.process, itertools.cycle([True, False, False]), []

    def deliver(worker, batch):
        if next(turns):
            print(f"dropped {len(batch.records)} records", flush=True)
            held.append(batch)
            return
        process(worker, batch)
        process(worker, batch)
        while len(held) > 2:
            process(worker, held.pop(0))

    Worker.process = deliver


def freeze_with_work_in_hand():
    """Stop dead, as in a long pause, after processing a batch and before committing it."""
    process = Worker.process

    def freeze(worker, batch):
        process(worker, batch)
        if batch.records:
            Worker.process = process
            os.kill(os.getpid(), signal.SIGSTOP)

    Worker.process = freeze


def slow_handover():
    """The commit that begins a rebalance takes two sessions, as it can when Kafka is slow."""
    suspend = Worker.suspend

    async def dawdle(worker):
        if worker.positions():
            await asyncio.sleep(2 * float(os.environ["SIMWARDEN_SESSION_TIMEOUT_S"]))
        await suspend(worker)

    Worker.suspend = dawdle


def bug_in_a_rule():
    on_status = card_turns._RULES["card_status"]

    def broken(card, event, turn):
        on_status(card, event, turn)
        raise ZeroDivisionError("a bug")

    card_turns._RULES["card_status"] = broken


globals()[os.environ["FAULT"]]()
main()
