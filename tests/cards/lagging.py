"""Two partitions that read their backlogs only when a test says so: one holds the cards, one the devices."""

from collections import deque

from agents.cards.fleet import Fleet
from schemas.parsing import subject
from schemas.settings import Policy
from tests.support.fleet import START, Driver


def is_device(key):
    return key.startswith(b"d")


class Partition:
    def __init__(self, cluster, owns, **options):
        self._cluster, self._options = cluster, {"owns": owns, **options}
        self.card_rows, self.device_rows = {}, {}
        self.backlog = deque()
        self.caught_up_to = cluster.now.timestamp()
        self.restore()

    def restore(self):
        self.fleet = Fleet(self.card_rows, self.device_rows, self._cluster.policy, **self._options)
        list(self.fleet.index())

    def read(self, count=None):
        """Take some records, or all, and tick. The partition does not yet know itself to be caught up."""
        for _ in range(len(self.backlog) if count is None else count):
            assert self._cluster.apply(self.fleet, self.backlog.popleft())
        self.tick()

    def tick(self):
        self._cluster.tick(self.fleet, self.caught_up_to)
        self._cluster.collect(self.fleet.outbox)
        self._cluster.forward(self.fleet, self._cluster.deliver)

    def catch_up(self):
        self.read()
        self.caught_up_to = self._cluster.now.timestamp()
        while self.fleet.next_due() <= self.caught_up_to:
            self.tick()


class Cluster(Driver):
    """A device's id starts with `d`. No command gets a result unless the test gives one."""

    def __init__(self, commands_in_flight=float("inf")):
        super().__init__(START)
        self.policy = Policy()
        self.cards = Partition(self, lambda key: not is_device(key), command_limit=lambda _: commands_in_flight)
        self.devices = Partition(self, is_device)

    def fleets(self):
        return [self.cards.fleet, self.devices.fleet]

    def deliver(self, event):
        (self.devices if is_device(subject(event).encode()) else self.cards).backlog.append(event)

    def catch_up(self):
        while True:
            self.devices.catch_up()
            self.cards.catch_up()
            if not self.devices.backlog:
                return
