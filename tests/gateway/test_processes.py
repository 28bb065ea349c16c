"""Gateway consumer processes on the real Kafka and Redis, judged by the sandbox's own record."""

import asyncio

import pytest
from aiokafka import AIOKafkaConsumer
from msgspec.json import encode
from redis import Redis

from agents.gateway import role
from schemas.controls import DEFAULT_CONCURRENCY, Controls
from tests.gateway.rig import command, ids, in_flight, most_within, parse, polls
from tests.support.stack import settings_from
from tests.support.waiting import wait_for


def ask(kafka, partition, *arguments, **fields):
    kafka.publish(encode(polls(*arguments, **fields)), topic=kafka.topics.polls, partition=partition)


def ask_everywhere(kafka, prefix, count):
    for partition in range(kafka.partitions):
        ask(kafka, partition, ids(f"{partition}{prefix}", count))


def set_controls(kafka, version, realname, **channels):
    controls = Controls(version=version, concurrency=DEFAULT_CONCURRENCY | {"realname": realname}, channels=channels)
    kafka.publish(controls.model_dump_json(), topic=kafka.topics.settings, key="controls")


def events(kafka, count):
    wait_for(lambda: len(kafka.records(kafka.topics.events)) >= count)
    return [parse(record.value()) for record in kafka.records(kafka.topics.events)]


def members(kafka):
    group = kafka.topics.group("gateway")
    found = kafka.admin.describe_consumer_groups([group])[group].result().members
    return [{(each.topic, each.partition) for each in member.assignment.topic_partitions} for member in found]


@pytest.fixture
def pair(kafka, spawn, sandbox):
    processes = [spawn("gateway", **sandbox.env, slot_lease_s=2, session_timeout_s=3) for _ in range(2)]
    for process in processes:
        process.wait_ready()
    wait_for(lambda: [len(each) for each in members(kafka)] == [4, 4])
    return processes


def test_answers_go_to_the_partition_that_asked_and_a_stop_gives_back_the_rest(kafka, spawn, sandbox):
    set_controls(kafka, 1, 1, east={"batch_size": 100})
    gateway = spawn("gateway", **sandbox.env)
    kafka.publish(b"not polls", topic=kafka.topics.polls, partition=3)
    ask(kafka, 3, ids("a", 300))
    ask(kafka, 1, ["b"], "package", lane="recheck")
    kafka.publish(encode(command(card_id="c")), topic=kafka.topics.commands, partition=2)
    assert {each["type"] for each in events(kafka, 302)} == {"realname", "internal.check", "command_result"}
    places = {record.key().decode(): record.partition() for record in kafka.records(kafka.topics.events)}
    assert places == dict.fromkeys(ids("a", 300), 3) | {"b": 1, "c": 2}
    assert [len(call["iccids"]) for call in sandbox.calls(kind="realname")] == [100] * 3

    hang = sandbox.add_fault(hang=True)
    ask(kafka, 0, ids("d", 250))
    wait_for(lambda: in_flight(sandbox))
    gateway.send_signal(15)
    assert [each["type"] for each in events(kafka, 452)[302:]] == ["internal.unpolled"] * 150
    sandbox.remove_fault(hang)
    assert gateway.wait() == 0
    assert [each["type"] for each in events(kafka, 552)[452:]] == ["realname"] * 100


async def test_a_stop_loses_nothing_that_was_being_taken(kafka, env, sandbox, monkeypatch):
    commit = AIOKafkaConsumer.commit

    async def stop_before_the_reply(consumer):
        await commit(consumer)
        if any(kafka.committed("gateway", kafka.topics.polls)):
            serving.cancel()
            await asyncio.to_thread(kafka.ends, kafka.topics.polls)  # a round trip, for the stop to overtake

    monkeypatch.setattr(AIOKafkaConsumer, "commit", stop_before_the_reply)
    monkeypatch.setattr(role, "collect_seldom", lambda: None)
    ask(kafka, 0, ids("a", 5))
    serving = asyncio.create_task(role.run(settings_from(env | sandbox.env), lambda: None))
    await asyncio.wait([serving])
    assert serving.cancelled()
    assert sorted(each["card_id"] for each in events(kafka, 5)) == ids("a", 5)


def test_two_processes_reach_the_limit_and_never_pass_it_or_the_rate(kafka, pair, sandbox):
    assert [len({number for _, number in each}) for each in members(kafka)] == [2, 2]
    set_controls(kafka, 1, 7)
    ask_everywhere(kafka, "w", 1)
    events(kafka, 4)
    sandbox.add_fault(delay_s=0.05)
    ask_everywhere(kafka, "a", 50)
    assert {each["type"] for each in events(kafka, 204)} == {"realname"}
    assert (sandbox.stats()["total"]["calls"], sandbox.stats()["total"]["peak_in_flight"]) == (204, 7)

    set_controls(kafka, 2, 7, east={"requests_per_s": 40})
    ask_everywhere(kafka, "x", 1)
    events(kafka, 208)
    sandbox.clear_calls()
    ask_everywhere(kafka, "b", 25)
    events(kafka, 308)
    assert most_within(sandbox.calls(), 2) <= 2 * 40 + 10


def test_a_killed_gateways_slots_come_back(kafka, pair, sandbox, settings):
    set_controls(kafka, 1, 6, east={"timeout_s": 120})
    sandbox.add_fault(hang=True)
    first, second = (min(each)[1] for each in members(kafka))
    with Redis.from_url(settings.need("redis_url")) as redis:
        ask(kafka, first, ids("a", 3))
        ask(kafka, second, ids("b", 3))
        wait_for(lambda: in_flight(sandbox) == 6)
        pair[0].kill()
        wait_for(lambda: in_flight(sandbox) == 3)
        ask_everywhere(kafka, "c", 10)
        wait_for(lambda: in_flight(sandbox) == 6)
        assert redis.hlen(f"{settings.topic_prefix}:slots:realname") == 1
    assert (sandbox.stats()["total"]["calls"], sandbox.stats()["total"]["peak_in_flight"]) == (9, 6)
