"""The gateway consumer's loop. Each turn gathers the calls that are wanted, and begins those that the limits allow."""

import asyncio
import math
import time

from agents.gateway.calls import FinishedCall
from agents.gateway.carrier import Carrier
from agents.gateway.commands import CommandCalls
from agents.gateway.limiter import Limiter
from agents.gateway.outbox import Outbox
from agents.gateway.polls import PollCalls
from agents.gateway.tally import Tally
from stores.limits import Limits
from streams.bell import Listener
from streams.controls import LiveControls

# New work and finished calls start a turn at once. These are for what time alone changes.
_WAITING_TURN_S = 0.02
_IDLE_TURN_S = 0.25
# Enough for the usual time-out, and less than the command line gives a role to stop.
_DRAIN_S = 12


class Dispatcher:
    def __init__(self, carrier: Carrier, limits: Limits, live: LiveControls, outbox: Outbox) -> None:
        self._outbox = outbox
        self._limiter = Limiter(limits, live)
        self.commands = CommandCalls(carrier, live, outbox, self._finished)
        self.polls = PollCalls(carrier, live, self._limiter.slots, outbox, self._finished)
        self.tally = Tally()
        self._news = Listener()
        self._stop_by = math.inf

    def assign(self, partitions: set[int]) -> None:
        """What still waits from other partitions is given back."""
        if self._stop_by < math.inf:
            partitions = set()
        self.commands.assign(partitions)
        self.polls.partitions = partitions
        self._limiter.assign(partitions)
        self.wake()

    def wake(self) -> None:
        self._news.rung.set()

    def stop(self) -> None:
        """Give back all that waits. `run` returns once the calls in flight have ended and been reported."""
        self._stop_by = time.monotonic() + _DRAIN_S
        self.assign(set())

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            publishing = tasks.create_task(self._outbox.run())
            while await self._turn():
                pass
            abandoned = self._calls()
            for call in abandoned:
                call.cancel()
            await asyncio.gather(*abandoned, return_exceptions=True)
            await asyncio.gather(self._limiter.close(), self._outbox.flush())
            publishing.cancel()

    async def _turn(self) -> bool:
        """Whether to go on."""
        wants = self.commands.wants() + self.polls.wants()
        if self._stop_by < math.inf and not wants and (not self._calls() or time.monotonic() > self._stop_by):
            return False
        await self._limiter.admit(wants)
        await self._news.wait(_WAITING_TURN_S if wants or self.polls.any_waiting else _IDLE_TURN_S)
        return True

    def _calls(self) -> list[asyncio.Task[None]]:
        return [*self.commands.in_flight.values(), *self.polls.in_flight]

    def _finished(self, call: FinishedCall) -> None:
        """Every call passes here when it ends."""
        self.tally.add(call)
        if call.pause_s:
            self._limiter.pause(call.channel, call.pause_s)
        self.wake()
