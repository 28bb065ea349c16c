"""Times a job, and how long decisions wait while it runs."""

import itertools
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from confluent_kafka import Message
from msgspec.json import encode

from bench import workload
from bench.installation import Installation, wait_until

# Far above any fleet's numbers, and enough to have one on each partition.
PROBE_CARDS = range(10**9, 10**9 + 32)
_BETWEEN_PROBES_S = 0.1


class Timing(NamedTuple):
    seconds: float
    longest_wait_s: float | None = None


def register_probes(installation: Installation) -> None:
    installation.publish(map(workload.registration, PROBE_CARDS))
    installation.wait_until_processed()


def time_job(installation: Installation, job: Callable[[], object]) -> Timing:
    """A wait runs from publishing an answer about another card until the card agent has committed it."""
    ended = threading.Event()
    with ThreadPoolExecutor() as pool:
        probing = pool.submit(_longest_wait_s, installation, ended)
        began = time.monotonic()
        try:
            job()
        finally:
            seconds = time.monotonic() - began
            ended.set()
        return Timing(seconds, probing.result())


def _longest_wait_s(installation: Installation, ended: threading.Event) -> float:
    producer, longest_s = installation.new_producer({"linger.ms": 0}), 0.0
    delivered: list[Message] = []

    def is_committed() -> bool:
        return installation.committed()[delivered[-1].partition() or 0] > (delivered[-1].offset() or 0)

    for number in itertools.cycle(PROBE_CARDS):
        began = time.monotonic()
        answer = {"type": "realname", "event_id": f"probe-{began}", "card_id": f"c{number}", "verified": True}
        topic, key = installation.topics.events, f"c{number}"
        producer.produce(topic, encode(answer), key, on_delivery=lambda _, record: delivered.append(record))
        producer.flush()
        wait_until(is_committed, every_s=0.02)
        longest_s = max(longest_s, time.monotonic() - began)
        if ended.wait(_BETWEEN_PROBES_S):
            break
    return longest_s
