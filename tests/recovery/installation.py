"""An installation for the recovery tests, and a small fleet that has one of everything worth keeping."""

from contextlib import closing, contextmanager

from tests.support.api import api_of
from tests.support.kafka import Kafka, card, event, unverified
from tests.support.processes import Roles, simwarden
from tests.support.sql import query
from tests.support.stack import settings_from, variables
from tests.support.waiting import wait_for

PLAIN = [f"c{number}" for number in range(24)]
POOLS = {f"d{number}": [f"d{number}m{member}" for member in range(3)] for number in range(6)}
# The guard lets two of these stop, and holds the rest.
RISKY = [f"r{number}" for number in range(8)]
CARDS = len(PLAIN) + 3 * len(POOLS) + len(RISKY) + 1


class Installation:
    def __init__(self, env, logs):
        self.env = env | variables(session_timeout_s=2, guard_floor=2, api_port=0)
        self.api = None
        self._logs = logs
        self._processes = {}
        self._kafka = None

    @property
    def settings(self):
        return settings_from(self.env)

    @property
    def kafka(self):
        """Using it creates the topics."""
        self._kafka = self._kafka or Kafka(self.settings)
        return self._kafka

    def set(self, **values):
        """Also forgets what has been read from Kafka."""
        self.env = self.env | variables(**values)
        if self._kafka:
            self._kafka.close()
        self._kafka = None

    def start(self, *roles):
        """The roles share a process."""
        log = self._logs / f"{len(list(self._logs.iterdir()))}.log"
        process = self._processes[roles] = Roles(roles, self.env, log)
        process.wait_ready()
        if "api" in roles:
            self.api = api_of(process, self.env)
        return process

    def stop(self):
        while self._processes:
            process = self._processes.popitem()[1]
            assert process.terminate() == 0, process.log()
            process.close()

    def kill(self):
        while self._processes:
            self._processes.popitem()[1].close()

    def close(self):
        self.kill()
        self.set()

    def run(self, *arguments):
        """Returns what the command printed."""
        done = simwarden(self.env, *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def refusal(self, *arguments):
        done = simwarden(self.env, *arguments)
        assert done.returncode == 1, done.stdout
        (line,) = done.stderr.splitlines()
        return line

    def query(self, statement):
        return query(self.env, statement)

    def settle(self):
        """Wait until every event has been processed and projected."""
        self.kafka.wait_until_processed()
        for source, topic in (("changes", self.kafka.topics.changes), ("letters", self.kafka.topics.dead_letters)):
            stored = f"SELECT coalesce(sum(next_offset), 0) FROM projector_offsets WHERE source = '{source}'"
            wait_for(lambda stored=stored, topic=topic: self.query(stored)[0][0] == sum(self.kafka.ends(topic)))

    def budget(self):
        """The risky cards' (spent, held), once every partition has reported."""

        def reported():
            guard = self.api.get("/api/admin/guard", channel="risky").expect(200)
            return not guard["coverage"]["missing_partitions"] and [
                (each["spent"], each["held"]) for each in guard["budgets"] if each["kind"] == "risk"
            ]

        return wait_for(reported)[0]

    def seed(self):
        """Needs cards, projector and api."""
        self.api.post("/api/admin/shadow/enter", {"channel": "quiet"}).expect(200)
        self.kafka.publish(
            *(card(card_id, labels={"batch": card_id[-1]}) for card_id in PLAIN),
            *(event("device", device_id=device_id, packages=[package("pool", 100)]) for device_id in POOLS),
            *(card(member, device_id=device_id, packages=[]) for device_id in POOLS for member in POOLS[device_id]),
            *(event("carddata", member, used_mb=0) for members in POOLS.values() for member in members),
            *(card(card_id, channel="risky", risk=True) for card_id in RISKY),
            card("shadowed", channel="quiet", risk=True),
            card("gone"),
            event("card_removed", "gone"),
            *unverified("stranger"),
        )
        wait_for(lambda: self.budget() == (2, len(RISKY) - 2))
        wait_for(lambda: self.api.card("shadowed")["pending_command"]["status"] == "shadowed")
        self.settle()

    def listings(self):
        """All that lists, counts and searches are made from."""
        counts = "SELECT to_jsonb(each) - 'cards', sum(cards) FROM card_counts AS each GROUP BY 1 ORDER BY 1"
        return {
            "cards": self.query("SELECT * FROM cards ORDER BY 1"),
            "devices": self.query("SELECT * FROM devices ORDER BY 1"),
            "states": self.query("SELECT * FROM states ORDER BY subject, subject_id"),
            "counts": [row for row in self.query(counts) if row[1]],
        }


@contextmanager
def installation(env, tmp_path_factory):
    with closing(Installation(env, tmp_path_factory.mktemp("roles"))) as site:
        yield site


def package(package_id, limit_mb):
    return {"package_id": package_id, "limit_mb": limit_mb, "used_mb": 0}


def result(command):
    return event("command_result", command["card_id"], sequence=command["sequence"], ok=True)


def pool_used(site, device_id):
    return sum(each["used_mb"] for each in site.api.device(device_id)["packages"])
