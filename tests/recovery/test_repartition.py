"""From four partitions to six, so that rows also move between the old ones."""

from collections import defaultdict

import pytest
from confluent_kafka.admin import NewPartitions

from agents.recovery.repartition import repartition
from schemas.settings import SetupError
from stores.budgets import GuardReports
from stores.redis import open_redis
from streams.topics import ensure_topics
from streams.upkeep import as_installed
from tests.recovery.installation import CARDS, PLAIN, POOLS, RISKY, package, pool_used, result
from tests.support.kafka import card, event, iccid, unverified
from tests.support.stack import run_async, settings_from
from tests.support.waiting import wait_for


def spend_by_partition(site):
    async def read(settings):
        async with open_redis(settings) as redis:
            return await GuardReports(redis, settings.topic_prefix).read()

    reports = run_async(read(site.settings))
    return {number: use.spent for number, report in reports.items() for use in report.budgets if use.spent}


def test_more_partitions_lose_nothing_and_repeat_nothing(site, break_off):
    site.start("cards", "projector", "api")
    site.seed()
    spend = spend_by_partition(site)
    site.stop()
    worker = site.start("cards")
    site.kafka.publish(*(each for card_id in PLAIN for each in unverified(card_id)))
    site.kafka.wait_until_processed()  # and the projector has not
    worker.pause()
    site.kafka.publish(*(event("carddata", members[0], used_mb=30) for members in POOLS.values()))
    site.kill()

    break_off(3)
    with pytest.raises(InterruptedError):
        run_async(repartition(site.settings, 6))
    for count in (4, 6):
        with pytest.raises(SetupError, match="simwarden repartition"):
            run_async(ensure_topics(settings_from(site.env, partitions=count)))
    site.kafka.publish(card("meanwhile"))
    assert "SIMWARDEN_PARTITIONS=6" in site.run("repartition", 6)
    assert run_async(repartition(site.settings, 6)) == 0
    with pytest.raises(SetupError, match="cannot take any away"):
        run_async(repartition(site.settings, 5))

    site.set(partitions=6, usage_change_interval_s=0)
    site.start("cards", "projector", "api")
    api, kafka = site.api, site.kafka
    site.settle()
    assert api.get("/api/cards").expect(200)["total"] == CARDS + 1
    assert site.budget() == (2, len(RISKY) - 2)
    assert spend_by_partition(site) == spend
    assert api.card("shadowed")["pending_command"]["status"] == "shadowed"
    assert len(kafka.commands()) == 2

    # Each card is where events look for it, and each device reaches all its members.
    api.post("/api/admin/shadow/enter", {"channel": "cmcc"}).expect(200)
    api.publish(*(each for card_id in PLAIN for each in unverified(card_id)), *map(result, kafka.commands()))
    api.publish(*(event("carddata", members[1], used_mb=70) for members in POOLS.values()))
    wait_for(lambda: {api.card(card_id)["reversal_count"] for card_id in PLAIN} == {2})
    wait_for(lambda: {api.card(members[2])["allowance"] for members in POOLS.values()} == {"traffic_exhausted"})
    assert {pool_used(site, device_id) for device_id in POOLS} == {100}
    api.publish(*(event("package", device_id=device_id, **package("more", 50)) for device_id in POOLS))
    wait_for(lambda: {api.card(member)["allowance"] for members in POOLS.values() for member in members} == {"ok"})

    api.post("/api/admin/guard/release", {"channel": "risky"}).expect(200)
    wait_for(lambda: len(kafka.commands()) >= len(RISKY))
    site.settle()
    assert sorted((each["command_id"], each["attempt"]) for each in kafka.commands()) == [(f"{r}:1", 1) for r in RISKY]
    assert [letter["key"] for letter in kafka.dead_letters()] == [b"stranger"]
    versions = defaultdict(list)
    for subject_id, version in site.query("SELECT subject_id, version FROM timeline ORDER BY id"):
        versions[subject_id].append(version)
    assert all(each == list(range(1, len(each) + 1)) for each in versions.values())
    assert sum(map(len, versions.values())) == len(kafka.changes())


def test_the_gateway_delivers_no_command_again(site, sandbox):
    site.set(gateway_url=sandbox.url, gateway_token=sandbox.token, guard_floor=50)
    site.start("cards", "gateway")
    site.kafka.publish(*(card(card_id, risk=True) for card_id in RISKY))
    wait_for(lambda: all(site.kafka.state(card_id)["network_status"] == 0 for card_id in RISKY))
    site.stop()
    # As an operator might have tried first.
    events = site.kafka.topics.events
    site.kafka.admin.create_partitions([NewPartitions(events, 7)])[events].result()
    wait_for(lambda: run_async(as_installed(site.settings)).partitions == 7)
    run_async(repartition(site.settings, 7))

    site.set(partitions=7)
    site.start("cards", "gateway")
    site.kafka.publish(*(event("card", card_id, risk=False) for card_id in RISKY))
    site.kafka.publish(*(event("manual", card_id, action="start") for card_id in RISKY))
    wait_for(lambda: all(sandbox.card(iccid(card_id))["status"] == "active" for card_id in RISKY))
    calls = sorted(call["idempotency_key"] for call in sandbox.calls(kind="command"))
    assert calls == [f"{card_id}:{sequence}" for card_id in RISKY for sequence in (1, 2)]
