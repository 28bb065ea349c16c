"""What can be done while the card agents go on deciding: a backup, a rebuild, and a restore of the database."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from confluent_kafka import TopicPartition

from agents.recovery.archive import open_archive
from agents.recovery.backup import back_up
from agents.recovery.rebuild import rebuild
from agents.recovery.repartition import repartition
from agents.recovery.restore import restore_all, restore_database
from schemas.settings import SetupError
from stores.postgres import schema_name
from streams.controls import follow_controls
from tests.recovery.installation import CARDS, PLAIN, POOLS, installation, pool_used
from tests.support.kafka import card, event
from tests.support.stack import fresh_installation, run_async
from tests.support.waiting import wait_for

MEMBERS = [member for members in POOLS.values() for member in members]


@pytest.fixture(scope="module")
def live(stack, tmp_path_factory):
    with fresh_installation(stack) as env, installation(env, tmp_path_factory) as running:
        running.set(usage_change_interval_s=0)
        running.worker = running.start("cards", "projector", "api")
        running.seed()
        running.rounds = itertools.count(1)
        yield running


@contextmanager
def traffic(live):
    """Readings rise by 1/1024 MB, and cards are registered. Yields the rounds that Kafka has acknowledged."""
    done, acknowledged, producer = threading.Event(), [], live.kafka.producer()

    def publish():
        while not done.wait(0.01) and (number := next(live.rounds)) < 20_000:
            readings = [event("carddata", member, used_mb=number / 1024) for member in MEMBERS]
            live.kafka.publish(*readings, card(f"new{number}"), producer=producer)
            acknowledged.append(number)

    with ThreadPoolExecutor(1) as pool:
        publishing = pool.submit(publish)
        try:
            wait_for(lambda: len(acknowledged) > 10)
            yield acknowledged
        finally:
            done.set()
            publishing.result()


def test_a_rebuild_repairs_lost_and_damaged_rows_with_no_changes_left_to_read(live):
    def seen():
        queries = [{}, {"label": "batch=3"}, {"device_id": "d2"}, {"channel": "risky"}, {"q": "c7"}]
        pages = [live.api.get("/api/cards", page_size=100, **each).expect(200) for each in queries]
        return pages, live.api.get("/api/devices").expect(200), live.listings(), live.api.timeline("c3")

    kafka, before = live.kafka, seen()
    ends = kafka.ends(kafka.topics.changes), kafka.ends(kafka.topics.commands)
    expired = [TopicPartition(kafka.topics.changes, number, end) for number, end in enumerate(ends[0])]
    for deleted in kafka.admin.delete_records(expired).values():
        deleted.result()
    for damage in (
        "DELETE FROM cards WHERE card_id LIKE 'c1%'",
        "UPDATE cards SET channel = 'wrong', card_id = 'ghost' WHERE card_id = 'c3'",
        "UPDATE states SET version = 999, state = '{}' WHERE subject_id LIKE 'r%'",
        "UPDATE card_counts SET cards = 7",
        "TRUNCATE devices",
    ):
        live.query(damage)

    assert live.run("rebuild") == f"Rebuilt {CARDS} cards and {len(POOLS)} devices.\n"
    assert seen() == before
    assert (kafka.ends(kafka.topics.changes), kafka.ends(kafka.topics.commands)) == ends
    assert live.worker.poll() is None


def test_a_rebuild_under_traffic_ends_where_the_projector_would(live):
    with traffic(live) as rounds:
        live.query("TRUNCATE states, cards")
        run_async(rebuild(live.settings))
        seen = len(rounds)
        wait_for(lambda: len(rounds) > seen + 5)
    live.settle()
    assert live.api.get("/api/cards").expect(200)["total"] == live.query("SELECT count(*) FROM cards")[0][0]
    assert live.query(
        "SELECT DISTINCT ON (subject_id, subject) subject_id, version, state FROM timeline "
        "WHERE subject_id <> 'gone' ORDER BY subject_id, subject, id DESC"
    ) == live.query("SELECT subject_id, version, state FROM states ORDER BY subject_id, subject")
    assert live.query("SELECT FROM timeline GROUP BY subject, subject_id HAVING count(*) <> max(version)") == []
    assert live.worker.poll() is None


def test_a_backup_under_traffic_has_all_that_came_before_it_and_counts_nothing_twice(live, site, tmp_path):
    with traffic(live) as rounds:
        before = list(rounds)
        run_async(back_up(live.settings, tmp_path / "live.zip"))
    assert live.worker.poll() is None
    site.set(usage_change_interval_s=0)
    with open_archive(tmp_path / "live.zip") as archive:
        run_async(restore_all(site.settings, archive, replace=False))
    site.start("cards", "projector", "api")
    site.settle()
    assert {f"new{number}" for number in before} <= {each for (each,) in site.query("SELECT card_id FROM cards")}
    for device_id, members in POOLS.items():
        readings = [site.api.card(member)["reading_mb"] for member in members]
        assert min(readings) >= before[-1] / 1024 - 1e-4
        assert 0 < pool_used(site, device_id) <= sum(readings) + 1e-4


def test_a_repartition_is_refused_while_roles_run(live):
    with pytest.raises(SetupError, match="Stop these roles first: cards, projector, api"):
        run_async(repartition(live.settings, 8))
    assert live.worker.poll() is None


def test_a_lost_database_comes_back_with_its_history_and_its_brakes(live, tmp_path):
    async def brakes():
        async with follow_controls(live.settings) as told:
            return told.controls.safety.shadow, told.controls.safety.shadow_channels

    run_async(back_up(live.settings, tmp_path / "backup.zip"))
    live.api.post("/api/admin/shadow/enter", {"channel": "since"}).expect(200)
    live.api.publish(event("card", PLAIN[0], labels=["since"]))
    live.settle()
    history = "SELECT subject, subject_id, version, kind FROM timeline ORDER BY 1, 2, 3"
    before = live.listings(), live.query(history)
    live.stop()

    with open_archive(tmp_path / "backup.zip") as archive, pytest.raises(SetupError, match="holds data"):
        run_async(restore_database(live.settings, archive, replace=False))
    live.query(f'DROP SCHEMA "{schema_name(live.settings)}" CASCADE')
    live.query("DROP TABLE public._pogo_migration, public._pogo_version")
    live.run("restore", tmp_path / "backup.zip", "--database-only")
    assert (live.listings(), live.query(history)) == before
    assert run_async(brakes()) == (True, {"quiet", "since"})


def test_lost_state_is_not_passed_off_as_whole_and_a_backup_replaces_it(live, tmp_path):
    live.stop()
    run_async(back_up(live.settings, whole := tmp_path / "whole.zip"))
    before, home = live.listings(), live.kafka.home(PLAIN[0])
    live.kafka.publish(None, topic=live.kafka.topics.changelogs["cards"], key=PLAIN[0], partition=home)
    for command in (back_up(live.settings, tmp_path / "b.zip"), rebuild(live.settings), repartition(live.settings, 8)):
        with pytest.raises(SetupError, match=f"accept-loss {home}"):
            run_async(command)
    assert (live.listings(), list(tmp_path.iterdir())) == (before, [whole])

    with open_archive(whole) as archive:
        run_async(restore_all(live.settings, archive, replace=True))
    live.set()
    assert (live.listings(), live.kafka.committed()) == (before, [0] * live.kafka.partitions)
    assert run_async(rebuild(live.settings))["card"] == len(before["cards"])
