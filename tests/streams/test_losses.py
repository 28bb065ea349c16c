"""Lost events or state halt their partition until an operator accepts the loss. The others go on."""

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from schemas.settings import SetupError
from streams.topics import ensure_topics
from tests.support.kafka import card, unverified
from tests.support.processes import simwarden
from tests.support.stack import run_async, settings_from
from tests.support.waiting import wait_for


@pytest.fixture
def accept_loss(env):
    return lambda number: simwarden(env, "accept-loss", number)


@pytest.fixture
def home(kafka, spawn):
    """The partition of the card `a`, which has had two false answers from a worker that has since stopped."""
    worker = spawn("cards")
    kafka.publish(card("a"), *unverified("a", 2), partition=kafka.home("a"))
    kafka.wait_until_processed()
    assert worker.terminate() == 0
    return kafka.home("a")


def delete_topic(kafka, name):
    kafka.admin.delete_topics([name])[name].result()
    wait_for(lambda: name not in kafka.admin.list_topics(timeout=10).topics)


def test_events_deleted_before_they_were_read(kafka, spawn, home, accept_loss):
    kafka.publish(*unverified("a"), partition=home)
    unread = TopicPartition(kafka.topics.events, home, kafka.ends(kafka.topics.events)[home])
    for deleted in kafka.admin.delete_records([unread]).values():
        deleted.result()
    worker = spawn("cards").wait_ready()
    assert f"Partition {home} has halted: events 3 to 3 were deleted before they were read" in worker.log()

    other = next(f"b{n}" for n in range(100) if kafka.home(f"b{n}") != home)
    kafka.publish(card(other), partition=kafka.home(other))
    kafka.publish(last := unverified("a")[0], partition=home)
    wait_for(lambda: kafka.changes(other))
    assert kafka.state("a")["real_name_gate"] == "passed"
    refused = accept_loss(kafka.home(other))
    assert (refused.returncode, "has lost nothing" in refused.stderr) == (1, True)

    assert "were deleted" in accept_loss(home).stdout
    assert [command["cause"] for command in wait_for(kafka.commands)] == [last["event_id"]]
    assert worker.poll() is None


def test_the_changelog_is_gone(kafka, spawn, home, accept_loss):
    delete_topic(kafka, kafka.topics.changelogs["cards"])
    worker = spawn("cards").wait_ready()
    assert f"Partition {home} has halted: events have been processed, but the changelog" in worker.log()
    assert accept_loss(home).returncode == 0
    kafka.publish(*unverified("a"), partition=home)
    assert "not registered" in wait_for(kafka.dead_letters)[0]["cause"]


def test_a_row_is_missing_from_the_changelog(kafka, spawn, home):
    kafka.publish(None, key="a", topic=kafka.topics.changelogs["cards"], partition=home)
    assert "the cards changelog has 0 rows, and should have 1" in spawn("cards").wait_ready().log()


def test_the_events_topic_was_made_again(kafka, spawn, home):
    delete_topic(kafka, kafka.topics.events)
    assert "the state is at offset 3, but the events end at 0" in spawn("cards").wait_ready().log()


def test_state_from_a_later_version_is_refused(kafka, spawn):
    checkpoint = b'{"state_format":999,"partitions":4,"offset":0,"rows":{}}'
    kafka.publish(checkpoint, key=b"\0checkpoint", topic=kafka.topics.changelogs["cards"], partition=0)
    worker = spawn("cards")
    assert worker.wait() == 1
    assert "A later version of simwarden has written this state" in worker.log()


def test_a_changed_partition_count_is_refused(kafka, spawn, home, env):
    with pytest.raises(SetupError, match="has 4 partitions, and should have 6"):
        run_async(ensure_topics(settings_from(env, partitions=6)))
    grown = kafka.admin.create_partitions(
        [NewPartitions(name, 6) for name in kafka.topics.configs() if name != kafka.topics.settings]
    )
    for each in grown.values():
        each.result()
    worker = spawn("cards", partitions=6)
    assert worker.wait() == 1
    assert "This state was written for 4 partitions" in worker.log()


def test_a_changelog_that_is_not_compacted_is_refused(kafka, settings):
    name = kafka.topics.changelogs["devices"]
    delete_topic(kafka, name)
    kafka.admin.create_topics([NewTopic(name, kafka.partitions, 1)])[name].result()
    with pytest.raises(SetupError, match=r"cleanup\.policy=delete, which is unsafe"):
        run_async(ensure_topics(settings))
