"""Partitions behind one stop guard, with a dict in place of Redis."""

import zlib
from collections import Counter

from agents.cards.fleet import Fleet
from agents.rules.budgets import share_out
from schemas.controls import Controls
from schemas.parsing import subject
from schemas.safety import Safety
from schemas.settings import Settings
from tests.support.fleet import START, Driver


class GuardedFleet(Driver):
    def __init__(self, partitions=2, *, ack=True, **settings):
        super().__init__(START)
        self.settings = Settings(_env_file=None, partitions=partitions, **settings)
        self.redis, self.silent = {}, set()
        self._rows, self._ack, self._epoch = [({}, {}, {}) for _ in range(partitions)], ack, 0
        self.restore()

    def restore(self):
        self._epoch += 1
        self._fleets = []
        for cards, devices, spend in self._rows:
            self._fleets.append(fleet := Fleet(cards, devices, self.settings, assume_success=self._ack))
            fleet.start_guarding(spend)
            list(fleet.index())

    def fleets(self):
        return self._fleets

    def safety(self, **changes):
        safety = Safety(**self.settings.safety.model_dump() | changes)
        self.settings = self.settings.model_copy(update={"safety": safety})
        for fleet in self._fleets:
            fleet.configure(self.settings, Controls(), self.now.timestamp())
        self.work()

    def deliver(self, event):
        self.apply(self._fleets[zlib.crc32(subject(event).encode()) % len(self._fleets)], event)

    def wait(self, duration):
        self.work()
        self.now += duration
        self.work()

    def work(self):
        """Let the partitions report and act, in turn, until nothing more happens."""
        now, quiet = self.now.timestamp(), 0
        while quiet < 3:
            quiet += 1
            for number, fleet in enumerate(self._fleets):
                if number not in self.silent:
                    own = [fleet.guard_report(number, self._epoch, now)]
                    accepted, closed = share_out(own, self.redis, len(self._fleets), self.settings, now)
                    self.redis[number] = accepted[0]
                    fleet.hear_guard(accepted[0], closed)
                if self.has_work(fleet):
                    quiet = 0
                self.settle(fleet, self.deliver)

    def new_commands(self):
        self.work()
        return super().new_commands()

    def states(self):
        self.work()
        return super().states()

    def pending(self):
        return Counter(s["pending_command"]["status"] for s in self.states().values() if s["pending_command"])
