"""The Lua that shares slots and rates, on the real Redis."""

import secrets

import pytest

from schemas.settings import Settings
from stores.limits import Ask, ChannelReport, Lease, Level, Limits, Request, SlotsReport, reset_slots, slots_in_use
from stores.redis import open_redis
from tests.support.waiting import async_wait_for


class Installation:
    def __init__(self, redis):
        self.redis = redis
        self.prefix = secrets.token_hex(6)
        self.limits = Limits(redis, self.prefix)

    async def slots(self, process, held, calls, *, limit=10, epoch="", leased=False, lease_s=60):
        report = SlotsReport(limit, epoch, leased, Lease(held, {"东": 1}, 1))
        asks = [Ask("realname", "", Level.POLL, calls)]
        reply = await self.limits.exchange(Request(process, lease_s, {"realname": report}, {}, asks))
        return reply.grants[0].calls, reply.slots["realname"]

    async def tokens(self, calls, requests_per_s=0, pause_s=0):
        channels = {"east": ChannelReport(requests_per_s, 20, pause_s)}
        reply = await self.limits.exchange(Request("p", 60, {}, channels, [Ask("", "east", Level.POLL, calls)]))
        return reply.grants[0], reply.channels["east"]

    async def in_use(self):
        return (await slots_in_use(self.redis, self.prefix))["realname"]


@pytest.fixture
async def shared(stack):
    async with open_redis(Settings(redis_url=stack.redis.url)) as redis:
        yield Installation(redis)


async def test_processes_share_a_limit_and_hear_each_others_claims(shared):
    assert (await shared.slots("a", 0, 7))[0] == 7
    granted, news = await shared.slots("b", 0, 7)
    assert (granted, news.others, await shared.in_use()) == (3, {"a": Lease(7, {"东": 1}, 1)}, 10)
    assert (await shared.slots("b", 3, 7, limit=2))[0] == 0
    assert await Installation(shared.redis).in_use() == 0


async def test_the_next_report_heals_a_lost_reply(shared):
    await shared.slots("a", 0, 10)
    assert ((await shared.slots("a", 0, 2))[0], await shared.in_use()) == (2, 2)


async def test_a_lease_lapses(shared):
    await shared.slots("a", 0, 10, lease_s=0.1)

    async def lapsed():
        return await shared.in_use() == 0

    await async_wait_for(lapsed)
    assert (await shared.slots("b", 0, 10))[0] == 10


async def test_a_report_from_before_a_reset_counts_for_nothing(shared):
    await shared.slots("a", 0, 10)
    await reset_slots(shared.redis, shared.prefix, "realname")
    granted, news = await shared.slots("a", 9, 1, leased=True)
    assert (granted, await shared.in_use()) == (1, 1)
    await shared.slots("a", 1, 1, epoch=news.epoch, leased=True)
    assert await shared.in_use() == 2


async def test_a_lost_lease_closes_the_slots_to_everyone_for_a_while(shared):
    assert (await shared.slots("a", 3, 1, leased=True))[0] == 0
    assert ((await shared.slots("b", 0, 1))[0], await shared.in_use()) == (0, 3)


async def test_a_rate_allows_little_burst_and_a_raised_one_applies_at_once(shared):
    grant, _ = await shared.tokens(5, requests_per_s=0.01)
    assert (grant.calls, round(grant.wait_s)) == (1, 100)
    assert (await shared.tokens(500, requests_per_s=1000))[0].wait_s < 0.2


async def test_a_pause_halves_the_rate_once_and_it_then_recovers(shared):
    assert (await shared.tokens(1000))[0].calls == 1000
    grant, paused = await shared.tokens(1, pause_s=0.3)
    assert (grant.calls, paused.paused_s > 0, 2 < paused.requests_per_s <= 500) == (0, True, True)
    assert (await shared.tokens(0, pause_s=0.3))[1].requests_per_s == paused.requests_per_s

    async def recovering():
        return (await shared.tokens(0))[1].requests_per_s > paused.requests_per_s

    await async_wait_for(recovering)
    assert (await shared.tokens(1000))[0].calls < 100


@pytest.mark.parametrize("level", [Level.COMMAND, Level.URGENT])
@pytest.mark.parametrize(("requests_per_s", "turn_s"), [(5, 0.3), (50, 0.02), (50, 0.15), (1000, 0.05), (1000, 0.5)])
async def test_polls_keep_their_share_however_far_apart_the_turns_are(shared, level, requests_per_s, turn_s):
    channels = {"east": ChannelReport(requests_per_s, 10_000, 0)}
    request = Request("p", 60, {}, channels, [Ask("", "east", level, 500), Ask("", "east", Level.POLL, 500)])
    replies = []
    for _ in range(100):
        replies.append(await shared.limits.exchange(request))
        for bucket in ("requests", "commands", "share"):  # as if that long had passed
            await shared.redis.hincrbyfloat(f"{shared.prefix}:rates:east", bucket, -turn_s)

    # The first turns work off the commands' opening burst.
    commands, polls = (sum(reply.grants[index].calls for reply in replies[50:]) for index in (0, 1))
    assert polls / (commands + polls) == pytest.approx(0.2, abs=0.06)
    assert commands + polls <= requests_per_s * (50 * turn_s + replies[-1].now - replies[50].now + 0.12) + 1
