"""From publishing a card's third false answer to the carrier's stop call, under load.

    python -m bench.stop_delay

The first load is polls at 100 cards a call, through the whole system. The second is answers that upstream
publishes, with no projector, as in `bench.events`.
"""

import time
from collections.abc import Iterator
from itertools import count

from msgspec.json import encode

from bench import workload
from bench.controls import poll_only, set_batch_size
from bench.figures import percentile, percentiles
from bench.installation import Installation, wait_until
from bench.options import parse_options
from bench.servers import scratch_sandbox, scratch_stack
from deploy.sandbox.client import SandboxClient

_STOPS = 300
_STOPS_PER_S = 10
_WARM_UP_S = 10
_STEP_S = 0.005


def false_answer(number: int, turn: int) -> dict[str, object]:
    return {"type": "realname", "event_id": f"false-{turn}", "card_id": f"c{number}", "verified": False}


def time_stops(
    installation: Installation, sandbox: SandboxClient, doomed: range, load: Iterator[tuple[str, bytes]], per_s: int
) -> list[float]:
    """One loop publishes the load and the third answers, so that neither waits for the other."""
    installation.publish(false_answer(number, turn) for turn in (1, 2) for number in doomed)
    producer, prompt = installation.new_producer({"linger.ms": 50}), installation.new_producer({"linger.ms": 0})
    topic = installation.topics.events
    began, loaded = time.time(), 0
    published_at: dict[str, float] = {}
    while len(published_at) < len(doomed):
        elapsed_s = time.time() - began
        if elapsed_s - _WARM_UP_S > len(published_at) / _STOPS_PER_S:
            number = doomed[len(published_at)]
            published_at[workload.iccid(number)] = time.time()
            prompt.produce(topic, encode(false_answer(number, 3)), f"c{number}")
        for _ in range(loaded, loaded := min(int(elapsed_s * per_s), loaded + per_s // 20)):
            key, value = next(load)
            producer.produce(topic, value, key)
        producer.poll(0)
        time.sleep(_STEP_S if loaded >= int(elapsed_s * per_s) else 0)
    producer.flush()
    prompt.flush()
    if loaded < 0.95 * per_s * elapsed_s:
        raise SystemExit(f"Only {loaded / elapsed_s:,.0f} answers a second could be published")
    wait_until(lambda: published_at.keys() <= {call["iccids"][0] for call in sandbox.calls(kind="stop")}, 0.5)
    called_at = {call["iccids"][0]: call["started_at"] for call in reversed(sandbox.calls(kind="stop"))}
    return [called_at[iccid] - at for iccid, at in published_at.items()]


def upstream_answers(cards: int, per_s: int) -> Iterator[tuple[str, bytes]]:
    """Each card's usage rises once a minute, at a moment of its own, so that the load is even."""
    for turn in count():
        for number in range(cards):
            minutes = (turn * cards / per_s + number // 3 % 60) // 60
            yield f"c{number}", encode(workload.healthy_answer(number, turn, minutes, "upstream-"))


def time_beside_polls(installation: Installation, sandbox: SandboxClient, doomed: range, per_s: int) -> float:
    installation.wait_until_listed(doomed.stop)
    poll_only(installation.api, card_status=max(1, round(doomed.start / per_s)))
    time.sleep(_WARM_UP_S)
    began, polled = time.monotonic(), sandbox.stats()["total"]["cards"]
    delays_s = time_stops(installation, sandbox, doomed, iter(()), 0)
    rate = (sandbox.stats()["total"]["cards"] - polled) / (time.monotonic() - began)
    print(f"a stop beside {rate:,.0f} polls/s takes {percentiles(delays_s)}", flush=True)
    poll_only(installation.api)
    return percentile(delays_s, 0.99)


def measure(cards: int, polls_per_s: int, events_per_s: int) -> tuple[float, float]:
    """The p99 in seconds, beside polls and beside events."""
    doomed = range(cards, cards + 2 * _STOPS)
    with scratch_stack() as (_, folder), scratch_sandbox(folder) as sandbox:
        installation = Installation(folder, sandbox)
        with installation.running("api"), installation.running("gateway"), installation.running("cards"):
            poll_only(installation.api)
            set_batch_size(installation.api, 100)
            installation.publish(map(workload.registration, range(doomed.stop)))
            with installation.running("projector"):
                beside_polls_s = time_beside_polls(installation, sandbox, doomed[:_STOPS], polls_per_s)
            delays_s = time_stops(
                installation, sandbox, doomed[_STOPS:], upstream_answers(cards, events_per_s), events_per_s
            )
    print(f"a stop beside {events_per_s:,} events/s takes {percentiles(delays_s)}", flush=True)
    return beside_polls_s, percentile(delays_s, 0.99)


if __name__ == "__main__":
    measure(**vars(parse_options(__doc__, cards=200_000, polls_per_s=30_000, events_per_s=60_000)))
