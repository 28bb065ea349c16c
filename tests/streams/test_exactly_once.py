"""No answer is lost or counted twice, and no command is written twice, whatever happens to the workers.

Here a stop takes 40 false answers, all with the same `at`. So neither the order of events nor the memory of
the last eight ids can hide a repeat, and each answer shows in `changes` with the count that it reached.
"""

import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
from confluent_kafka import KafkaException

from tests.support.kafka import card, moment, unverified
from tests.support.waiting import wait_for

THRESHOLD = 40
WORKER = {"reversal_threshold": THRESHOLD, "session_timeout_s": 2, "command_timeout_s": 3600, "guard_floor": 10_000}


class Stream:
    """Waves of new cards. Every other card gets enough answers to stop it, and the rest get one too few."""

    def __init__(self, kafka):
        self.kafka = kafka
        self.answers = {}
        self._producer = kafka.producer(**{"linger.ms": 20})

    def wave(self, cards=10):
        at, first = moment(time.time()), len(self.answers)
        wave = {f"c{n}": unverified(f"c{n}", THRESHOLD - n % 2, at=at) for n in range(first, first + cards)}
        self.answers |= wave
        self.kafka.publish(*map(card, wave), producer=self._producer)
        for first in range(0, THRESHOLD, 10):
            answers = [answer for each in wave.values() for answer in each[first : first + 10]]
            self.kafka.publish(*answers, producer=self._producer)

    @contextmanager
    def flowing(self):
        stop = threading.Event()

        def flow():
            while not stop.wait(0.05) and len(self.answers) < 5000:
                self.wave()

        with ThreadPoolExecutor(1) as pool:
            flowed = pool.submit(flow)
            try:
                yield
            finally:
                stop.set()
                flowed.result()

    def wait_for_progress(self):
        """Until every partition has committed events that are published after this call."""
        ends = self.kafka.ends(self.kafka.topics.events)
        wait_for(lambda: all(now > end for now, end in zip(self.kafka.committed(), ends, strict=True)), 60)

    def check(self):
        stops = {card_id: each[-1]["event_id"] for card_id, each in self.answers.items() if len(each) == THRESHOLD}
        wait_for(lambda: len(self.kafka.commands()) >= len(stops), 60)
        self.kafka.wait_until_processed()
        written = [(c["command_id"], c["attempt"], c["cause"]) for c in self.kafka.commands()]
        assert sorted(written) == sorted((f"{card_id}:1", 1, cause) for card_id, cause in stops.items())
        counted = defaultdict(list)
        for change in self.kafka.changes():
            if change["kind"] == "real_name":
                counted[change["card_id"]].append((change["cause"], change["state"]["reversal_count"]))
        for card_id, answers in self.answers.items():
            assert counted[card_id] == [(each["event_id"], n % THRESHOLD) for n, each in enumerate(answers, 1)]
        assert self.kafka.dead_letters() == []


def test_a_killed_worker_and_one_paused_past_its_session(kafka, spawn):
    stream = Stream(kafka)
    killed, paused, survivor = workers = [spawn("cards", **WORKER) for _ in range(3)]
    for worker in workers:
        worker.wait_ready()
    with stream.flowing():
        wait_for(lambda: kafka.members("cards") == 3)
        stream.wait_for_progress()
        killed.kill()
        stream.wait_for_progress()
        wait_for(lambda: kafka.members("cards") == 2)
        stream.wait_for_progress()
        paused.pause()
        wait_for(lambda: kafka.members("cards") == 1)
        stream.wait_for_progress()
        paused.resume()
        # It is fenced and exits, unless it had nothing left to write. Then it joins again.
        wait_for(lambda: paused.poll() is not None or kafka.members("cards") == 2)
        spawn("cards", **WORKER).wait_ready()
        stream.wait_for_progress()
    stream.check()
    assert survivor.poll() is None


def test_a_worker_that_wakes_after_losing_its_partitions_writes_nothing(kafka, spawn_faulty, spawn):
    stream = Stream(kafka)
    zombie = spawn_faulty("freeze_with_work_in_hand", **WORKER).wait_ready()
    stream.wave()
    wait_for(lambda: psutil.Process(zombie.pid).status() == psutil.STATUS_STOPPED)
    successor = spawn("cards", **WORKER).wait_ready()
    kafka.wait_until_processed()
    zombie.resume()
    assert zombie.wait() == 1
    assert "Another worker has taken over" in zombie.log()
    assert "Traceback" not in zombie.log()
    stream.wave()
    stream.check()
    assert successor.poll() is None


def test_a_worker_that_is_slow_to_hand_over_keeps_its_place(kafka, spawn_faulty, spawn):
    stream = Stream(kafka)
    slow = spawn_faulty("slow_handover", **WORKER).wait_ready()
    stream.wave()
    kafka.wait_until_processed()
    spawn("cards", **WORKER).wait_ready()
    stream.wave()
    stream.check()
    assert slow.poll() is None
    assert "member_id was not recognized" not in slow.log()


def test_batches_that_are_dropped_repeated_or_late(kafka, spawn_faulty):
    stream = Stream(kafka)
    worker = spawn_faulty("unreliable_delivery", **WORKER).wait_ready()
    with stream.flowing():
        wait_for(lambda: sum("dropped" in line and " 0 " not in line for line in worker.log().splitlines()) >= 30)
    stream.check()


def test_the_groups_offsets_are_deleted(kafka, spawn):
    stream = Stream(kafka)
    worker = spawn("cards", **WORKER).wait_ready()
    with stream.flowing():
        stream.wait_for_progress()
        stream.wait_for_progress()
        worker.kill()
        wait_for(lambda: delete_group(kafka))
        assert not any(kafka.committed())
        spawn("cards", **WORKER).wait_ready()
        stream.wait_for_progress()
    stream.check()


def delete_group(kafka):
    group = kafka.topics.group("cards")
    try:
        kafka.admin.delete_consumer_groups([group])[group].result()
    except KafkaException as error:
        raise AssertionError(error) from error
    return True


def test_workers_join_and_leave_cleanly(kafka, spawn):
    stream = Stream(kafka)
    first = spawn("cards", **WORKER).wait_ready()
    with stream.flowing():
        stream.wait_for_progress()
        second = spawn("cards", **WORKER).wait_ready()
        stream.wait_for_progress()
        assert first.log().count('"restored"') == kafka.partitions, "a partition that stays is not restored again"
        assert first.terminate() == 0
        stream.wait_for_progress()
    stream.check()
    assert second.terminate() == 0
    assert "Traceback" not in first.log() + second.log()


def test_each_partition_remembers_its_own_spend_of_the_stop_budget(kafka, spawn):
    def stop_one_on_each_partition(name):
        names = {kafka.home(f"{name}{n}"): f"{name}{n}" for n in range(200)}.values()
        kafka.publish(*(card(each, risk=True) for each in names))

        def settled():
            statuses = {kafka.state(each)["pending_command"]["status"] for each in names}
            return "waiting" not in statuses and statuses

        return wait_for(settled)

    worker = spawn("cards", guard_floor=kafka.partitions)
    assert stop_one_on_each_partition("first") == {"in_flight"}
    worker.terminate()
    spawn("cards", guard_floor=kafka.partitions)
    assert stop_one_on_each_partition("second") == {"held"}
