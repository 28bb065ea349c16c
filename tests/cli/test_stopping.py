"""A role stops when it is told to, at whatever moment that comes."""

import asyncio
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from agents import heartbeat
from agents.cards import permits
from stores.budgets import GuardReports
from stores.redis import open_redis
from streams.bell import Bell
from streams.controls import LiveControls
from streams.looping import repeat

# Enough turns of the event loop to connect to Redis and send several commands.
TURNS = 150

ROLES = """
import asyncio, contextlib, os, signal
from cli import run

async def deaf(settings, ready):
    os.kill(os.getpid(), signal.SIGTERM)
    with contextlib.suppress(asyncio.CancelledError):
        await asyncio.Future()
    if {becomes_ready}:
        ready()
    await asyncio.Future()

async def prompt(settings, ready):
    await asyncio.Future()

run._STOP_WITHIN_S = 2
run.configure_logs()
asyncio.run(run._serve(None, {{"deaf": deaf, "prompt": prompt}}, {{"deaf", "prompt"}}, None))
"""


async def cancel_at_every_turn(new_work):
    for turns in range(TURNS):
        task = asyncio.create_task(new_work())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task], timeout=5)
        assert task.cancelled(), f"a cancellation after {turns} turns was lost"


async def test_a_heartbeat_stops_in_the_middle_of_any_command(settings):
    async def beat():
        async with heartbeat.beating(settings, "cards"):
            await asyncio.Future()

    await cancel_at_every_turn(beat)


async def test_fetching_permits_stops_in_the_middle_of_any_command(settings):
    async with open_redis(settings) as redis:
        arguments = GuardReports(redis, settings.topic_prefix), LiveControls(settings), dict, Bell()
        await cancel_at_every_turn(lambda: permits.fetch_permits(*arguments))


@pytest.mark.parametrize("outcome", [True, False, OSError()], ids=["more", "idle", "failure"])
async def test_a_loop_stops_though_its_step_swallows_the_cancellation(outcome):
    began = asyncio.Event()

    async def step():
        began.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    task = asyncio.create_task(repeat("test", step, 3600, outages=(OSError,)))
    await began.wait()
    task.cancel()
    await asyncio.wait([task], timeout=5)
    assert task.cancelled()


def run_roles(start_process, **choices):
    env = {"PYTHONPATH": str(Path(__file__).parents[2])}
    process = start_process([sys.executable, "-c", ROLES.format(**choices)], env)
    return process.wait(), process.log()


def test_a_role_that_misses_the_signal_while_it_starts_stops_all_the_same(start_process):
    assert run_roles(start_process, becomes_ready=True) == (0, "")


def test_a_role_that_never_stops_is_named_and_the_process_ends(start_process):
    status, log = run_roles(start_process, becomes_ready=False)
    assert (status, '"deaf"' in log, '"prompt"' in log) == (-signal.SIGALRM, True, False)
