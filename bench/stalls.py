"""Times a job, and how long decisions wait while it runs."""

import itertools
import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import TopicPartition
from msgspec.json import encode

from bench import workload
from bench.installation import Installation

# Far above any fleet's numbers, and enough to have one on each partition.
PROBE_CARDS = range(10**9, 10**9 + 32)
_BETWEEN_PROBES_S = 0.2
_GIVE_UP_S = 300


class Timing(NamedTuple):
    seconds: float
    longest_wait_s: float | None = None


class Probe:
    """Registers cards of its own, which it stops and starts in turn."""

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._orders = itertools.cycle((f"c{n}", action) for action in ("stop", "start") for n in PROBE_CARDS)
        installation.publish(map(workload.registration, PROBE_CARDS))
        installation.wait_until_processed()

    def time_job(self, job: Callable[[], object]) -> Timing:
        """A wait runs from publishing a manual stop or start of another card until its command can be read."""
        ended = threading.Event()
        with ThreadPoolExecutor() as pool:
            probing = pool.submit(self._longest_wait_s, ended)
            began = time.monotonic()
            try:
                job()
            finally:
                seconds = time.monotonic() - began
                ended.set()
            return Timing(seconds, probing.result())

    def _longest_wait_s(self, ended: threading.Event) -> float:
        installation, topics, longest_s = self._installation, self._installation.topics, 0.0
        producer = installation.new_producer({"linger.ms": 0})
        with closing(installation.new_consumer({})) as reader:
            reader.assign(
                [TopicPartition(topics.commands, *end) for end in enumerate(installation.ends(topics.commands))]
            )
            while True:
                card_id, action = next(self._orders)
                cause, began = f"probe-{time.time()}", time.monotonic()
                order = {"type": "manual", "event_id": cause, "card_id": card_id, "action": action}
                producer.produce(topics.events, encode(order), card_id)
                while not (record := reader.poll(1)) or json.loads(record.value() or b"")["cause"] != cause:
                    if time.monotonic() - began > _GIVE_UP_S:
                        raise SystemExit(f"No command came of {order}")
                longest_s = max(longest_s, time.monotonic() - began)
                if ended.wait(_BETWEEN_PROBES_S):
                    return longest_s
