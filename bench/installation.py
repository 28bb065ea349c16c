"""Fills and watches an installation's topics from outside, with confluent-kafka."""

import os
import secrets
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil
import stamina
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from msgspec.json import encode

from cli.subcommands import SIMWARDEN
from deploy.json_client import JsonClient
from deploy.sandbox.client import SandboxClient
from deploy.stack.ports import LOOPBACK, free_port
from schemas.parsing import subject
from schemas.settings import PREFIX, Settings
from streams.topics import Topics

_LIMIT_S = 1800
# Kafka's own limit.
_TRANSACTION_S = 900
_PRODUCER = {
    "partitioner": "murmur2_random",
    "enable.idempotence": True,
    "linger.ms": 20,
    "queue.buffering.max.messages": 0,
    "queue.buffering.max.kbytes": 2**31 - 1,
}


def wait_until(condition: Callable[[], object], every_s: float = 0.05) -> None:
    deadline = time.monotonic() + _LIMIT_S
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"Gave up after {_LIMIT_S} s")
        time.sleep(every_s)


@stamina.retry(on=KafkaException)
def log_ends(consumer: Consumer, partitions: list[TopicPartition]) -> list[int]:
    """On a busy machine, the client can lose track of a partition for a moment."""
    return [consumer.get_watermark_offsets(partition, 30)[1] for partition in partitions]


class Installation:
    """Fresh topics on the scratch stack, and roles that run on them."""

    def __init__(self, folder: Path, sandbox: SandboxClient | None = None, **variables: object) -> None:
        self.topics = Topics(f"bench-{secrets.token_hex(4)}")
        own = {"topic_prefix": self.topics.prefix, "admin_token": secrets.token_hex(), "api_port": free_port(0, set())}
        chosen = own | ({"gateway_url": sandbox.url, "gateway_token": sandbox.token} if sandbox else {}) | variables
        self.env = os.environ | {PREFIX + name.upper(): str(value) for name, value in chosen.items()}
        self.api = JsonClient(f"http://{LOOPBACK}:{chosen['api_port']}", str(chosen["admin_token"]))
        self.env[f"{PREFIX}API_URL"] = self.api.url
        self.processes: dict[str, psutil.Process] = {}
        self.folder = folder
        self._config: dict[str, Any] = {"bootstrap.servers": self.env[f"{PREFIX}KAFKA_BOOTSTRAP"], "log_level": 2}
        self.partitions = Settings().partitions
        subprocess.run([*SIMWARDEN, "migrate"], env=self.env, cwd=folder, check=True, capture_output=True)
        self._offsets = self.new_consumer({"isolation.level": "read_uncommitted"})
        self._producer = self.new_producer({})

    def new_consumer(self, options: dict[str, Any]) -> Consumer:
        """It may read the card agent's offsets, and never joins its group."""
        group = {"group.id": self.topics.group("cards"), "enable.auto.commit": False}
        return Consumer(self._config | group | options)

    def new_producer(self, options: dict[str, Any]) -> Producer:
        return Producer(self._config | _PRODUCER | options)

    def partitions_of(self, topic: str) -> list[TopicPartition]:
        return [TopicPartition(topic, number) for number in range(self.partitions)]

    def publish(self, events: Iterable[dict[str, Any]], producer: Producer | None = None) -> int:
        producer = self._producer if producer is None else producer
        count = 0
        for event in events:
            producer.produce(self.topics.events, encode(event), subject(event))
            producer.poll(0)
            count += 1
        producer.flush()
        return count

    @contextmanager
    def transaction(self) -> Iterator[Callable[[Iterable[dict[str, Any]]], int]]:
        """Yields a `publish` whose events all show at once, at the end."""
        options = {"transactional.id": self.topics.prefix, "transaction.timeout.ms": _TRANSACTION_S * 1000}
        producer = self.new_producer(options)
        producer.init_transactions(30)
        producer.begin_transaction()
        yield lambda events: self.publish(events, producer)
        producer.commit_transaction(30)

    def ends(self, topic: str | None = None) -> list[int]:
        return log_ends(self._offsets, self.partitions_of(topic or self.topics.events))

    def committed(self) -> list[int]:
        return [max(0, each.offset) for each in self._offsets.committed(self.partitions_of(self.topics.events), 30)]

    def wait_until_processed(self) -> None:
        wait_until(lambda: self.committed() == self.ends())

    def wait_until_past(self, ends: list[int]) -> None:
        """For when events keep coming."""
        wait_until(lambda: all(map(int.__ge__, self.committed(), ends)))

    def count_listed(self, filters: str = "") -> int:
        return int(self.api.call("GET", f"/api/cards?page_size=1&{filters}")["data"]["total"])

    def wait_until_listed(self, cards: int, filters: str = "") -> None:
        wait_until(lambda: self.count_listed(filters) >= cards, every_s=0.5)

    @contextmanager
    def whole_system(self) -> Iterator[JsonClient]:
        """Every role in a process of its own, as `up` runs them. Yields a client for the API."""
        with ExitStack() as roles:
            for role in ("api", "projector", "gateway", "cards"):
                self.processes[role] = roles.enter_context(self.running(role))
            yield self.api

    @contextmanager
    def running(self, *roles: str) -> Iterator[psutil.Process]:
        """Yields once the roles are ready. Their log goes to a file in the scratch folder."""
        ours, theirs = os.pipe()
        command = [*SIMWARDEN, "run", *roles, f"--ready-fd={theirs}"]
        log = self.folder / f"{self.topics.prefix}-{'-'.join(roles)}.log"
        with log.open("ab") as output:
            process = subprocess.Popen(command, env=self.env, cwd=self.folder, stderr=output, pass_fds=[theirs])
        os.close(theirs)
        try:
            if not os.read(ours, 64):
                raise SystemExit(log.read_text())
            yield psutil.Process(process.pid)
            if process.poll() is not None:
                raise SystemExit(log.read_text())
        finally:
            os.close(ours)
            process.terminate()
            process.wait()
