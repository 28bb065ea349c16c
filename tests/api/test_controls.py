"""Configs, channels and concurrency, and the document that carries them to the workers."""

from collections import Counter

import pytest

from schemas.controls import DEFAULT_CONCURRENCY, DEFAULT_CONFIGS, MAX_CHANNELS, MAX_CONFIGS
from schemas.settings import Channel
from stores.limits import Ask, Lease, Level, Limits, Request, SlotsReport
from stores.redis import open_redis
from tests.support.api import CHANNELS, CONCURRENCY, CONFIGS, race
from tests.support.sql import query
from tests.support.stack import run_async, settings_from, variables
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def own_variables():
    return variables(channels='{"given": {"batch_size": 50, "cycle_day": 5}}')


@pytest.fixture
def config(api):
    """Creates a config, which goes when the test ends."""
    made = []

    def create(**fields):
        made.append(api.post(CONFIGS, fields).expect(200))
        return made[-1]

    yield create
    for each in made:
        api.delete(f"{CONFIGS}/{each['id']}")


@pytest.fixture
def gateway(api, shared_env):
    """`gateway(task_type, held, take)` reports the slots that a gateway holds, and takes more."""
    settings = settings_from(shared_env)

    async def exchange(task_type, held=0, take=0):
        slots = {task_type: SlotsReport(10_000, "", False, Lease(held, {}, 1))}
        async with open_redis(settings) as redis:
            limits = Limits(redis, settings.topic_prefix)
            if take:
                slots[task_type].epoch = (await limits.exchange(Request("g", 60, slots, {}, []))).slots[task_type].epoch
            await limits.exchange(Request("g", 60, slots, {}, [Ask(task_type, "", Level.POLL, take)]))

    yield lambda *args, **counts: run_async(exchange(*args, **counts))
    for task_type in DEFAULT_CONCURRENCY:
        api.post(f"{CONCURRENCY}/reset", {"task_type": task_type}).expect(200)


def names(page):
    return [each["name"] for each in page["items"]]


def use(api, task_type):
    entry = api.get(f"{CONCURRENCY}/{task_type}").expect(200)
    return entry["current"], entry["available"], entry["utilization"]


def test_a_new_installation_has_the_defaults_once(api, other_api, agent):
    assert names(other_api.get(CONFIGS).expect(200)) == [each.name for each in DEFAULT_CONFIGS]
    controls = wait_for(agent.controls)
    assert (controls.configs, controls.concurrency, controls.channels) == (DEFAULT_CONFIGS, DEFAULT_CONCURRENCY, {})


def test_workers_get_the_enabled_configs_in_order(api, agent, config):
    def published():
        return [each.name for each in agent.controls().configs][:-2]

    second, _, first = config(name="b", priority=7), config(name="c", priority=7), config(name="a", priority=-1)
    wait_for(lambda: published() == ["a", "b", "c"])

    assert api.put(f"{CONFIGS}/{second['id']}/status", {"enabled": False}).expect(200)["enabled"] is False
    wait_for(lambda: published() == ["a", "c"])
    assert names(api.get(f"{CONFIGS}/enabled", page_size=2).data) == ["a", "c"]
    assert names(api.get(CONFIGS, enabled="false").data) == ["b"]
    assert names(api.get(CONFIGS, page=2, page_size=1).data) == ["b"]

    assert api.delete(f"{CONFIGS}/{first['id']}").expect(200) == first
    wait_for(lambda: published() == ["c"])
    assert api.get(f"{CONFIGS}/{first['id']}").code == api.delete(f"{CONFIGS}/{first['id']}").code == 1004


def test_put_changes_only_the_fields_given(api, config):
    old = config(name="联通", carrier="cucc", category="normal", intervals={"realname": 10, "package": None})
    path = f"{CONFIGS}/{old['id']}"

    new = api.put(path, {"carrier": None, "intervals": {"carddata": None, "protect": 5}}).expect(200)

    intervals = {"realname": 10, "carddata": None, "card_status": 1800, "package": None, "protect": 5}
    assert new == old | {"carrier": None, "intervals": intervals, "updated_at": new["updated_at"]}
    assert new == api.get(path).data
    assert api.put(path, new | {"priority": 3}).expect(200)["priority"] == 3


def test_the_limit_on_configs_holds_across_processes(api, other_api, agent, config):
    for number in range(MAX_CONFIGS - len(DEFAULT_CONFIGS) - 1):
        config(name=f"n{number}")

    replies = race([api, other_api] * 4, CONFIGS, {"name": "last"})

    assert Counter((reply.status, reply.code) for reply in replies) == {(200, 0): 1, (409, 1008): 7}
    wait_for(lambda: len(agent.controls().configs) == MAX_CONFIGS)
    api.delete(f"{CONFIGS}/{min(replies, key=lambda reply: reply.status).data['id']}").expect(200)


def test_a_channel_starts_from_its_setting_or_the_defaults(api, agent):
    assert api.get(f"{CHANNELS}/new").expect(200) == Channel().model_dump() | {"name": "new"}
    assert api.get(f"{CHANNELS}/given").data["batch_size"] == 50
    assert names(api.get(CHANNELS).data) == ["given"]

    api.put(f"{CHANNELS}/given", {"requests_per_s": 2.5}).expect(200)
    api.put(f"{CHANNELS}/given", {"cycle_day": None}).expect(200)
    api.put(f"{CHANNELS}/a%2Fb", api.get(f"{CHANNELS}/new").data | {"timeout_s": 3}).expect(200)

    wanted = {"given": Channel(batch_size=50, requests_per_s=2.5), "a/b": Channel(timeout_s=3)}
    wait_for(lambda: agent.controls().channels == wanted)
    assert names(api.get(CHANNELS).data) == ["a/b", "given"]


def test_the_limit_on_channels(api, agent, shared_env):
    api.put(f"{CHANNELS}/given", {}).expect(200)
    room = MAX_CHANNELS - api.get(CHANNELS).data["total"]
    copies = "SELECT 'n' || n, channel FROM channels, generate_series(1, $1) AS n WHERE name = 'given'"
    query(shared_env, f"INSERT INTO channels {copies}", room - 1)

    assert api.put(f"{CHANNELS}/last", {}).status == 200
    assert api.put(f"{CHANNELS}/one-more", {}).code == 1008
    assert api.put(f"{CHANNELS}/n1", {"batch_size": 2}).status == 200
    wait_for(lambda: len(agent.controls().channels) == MAX_CHANNELS)


def test_query_the_full_set_of_limits(api):
    """查询完整配置集合"""
    limits = {entry["task_type"]: entry["max_concurrency"] for entry in api.get(CONCURRENCY).expect(200)["items"]}

    assert limits == {"realname": 500, "carddata": 1000, "card_status": 300, "package": 500, "protect": 300}
    assert api.get(f"{CONCURRENCY}/stop_start").status == 404
    assert api.put(f"{CONCURRENCY}/stop_start", {"max_concurrency": 1}).status == 404
    assert api.post(f"{CONCURRENCY}/reset", {"task_type": "stop_start"}).status == 404


def test_query_the_card_status_limit(api):
    """查询卡状态并发配置"""
    assert api.get(f"{CONCURRENCY}/card_status").expect(200)["task_type_name"] == "卡状态检查"


@pytest.mark.parametrize("limit", [1001, 2**31 - 1, 1000])
def test_set_a_limit_above_a_thousand(api, other_api, agent, limit):
    """维护高于一千的既有并发配置"""
    assert api.put(f"{CONCURRENCY}/carddata", {"max_concurrency": limit}).expect(200)["available"] == limit

    assert other_api.get(f"{CONCURRENCY}/carddata").data["max_concurrency"] == limit
    wait_for(lambda: agent.controls().concurrency == DEFAULT_CONCURRENCY | {"carddata": limit})


def test_query_the_count_of_running_tasks(api, gateway):
    """查询运行中的任务计数"""
    gateway("protect", take=75)
    gateway("card_status", take=450)

    assert use(api, "protect") == (75, 225, 25)
    assert use(api, "card_status") == (450, 0, 150)


def test_reset_a_count(api, gateway):
    """重置任务计数"""
    gateway("realname", take=5)
    gateway("package", take=5)

    assert api.post(f"{CONCURRENCY}/reset", {"task_type": "realname"}).expect(200)["current"] == 0
    assert (use(api, "realname"), use(api, "package")) == ((0, 500, 0), (5, 495, 1))


def test_a_task_ends_after_a_reset(api, gateway):
    """重置后的任务完成"""
    gateway("realname", take=2)
    api.post(f"{CONCURRENCY}/reset", {"task_type": "realname"}).expect(200)

    for held in (1, 0):
        gateway("realname", held=held)
        assert use(api, "realname") == (0, 500, 0)


def test_enabled_and_reset_are_not_ids(api):
    assert api.delete(f"{CONFIGS}/enabled").status == api.put(f"{CONFIGS}/enabled", {}).status == 405
    assert api.get(f"{CONCURRENCY}/reset").status == 405


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", CONFIGS, b"", 400),
        ("POST", CONFIGS, b'{"name": "\xff"}', 400),
        ("POST", CONFIGS, {}, 422),
        ("POST", CONFIGS, {"name": "nul\0"}, 422),
        ("POST", CONFIGS, {"name": "a", "carier": "cmcc"}, 422),
        ("POST", CONFIGS, {"name": "a", "intervals": {"realname": True}}, 422),
        ("POST", CONFIGS, {"name": "a", "intervals": {"stop_start": 5}}, 422),
        ("PUT", f"{CONFIGS}/1", {"name": None}, 422),
        ("PUT", f"{CONFIGS}/1", {"intervals": None}, 422),
        ("PUT", f"{CONFIGS}/1", {"intervals": {"realname": 0}}, 422),
        ("PUT", f"{CONFIGS}/1/status", {}, 422),
        ("PUT", f"{CONFIGS}/999999/status", {"enabled": True}, 404),
        ("GET", f"{CONFIGS}/{2**63}", None, 422),
        ("GET", f"{CONFIGS}/one", None, 422),
        ("PUT", f"{CHANNELS}/a", {"batch_size": None}, 422),
        ("PUT", f"{CHANNELS}/a", b'{"timeout_s": NaN}', 422),
        ("PUT", f"{CHANNELS}/%00", {}, 422),
        ("GET", f"{CONCURRENCY}/%00", None, 404),
        *(("PUT", f"{CONCURRENCY}/realname", {"max_concurrency": bad}, 422) for bad in (0, -1, 2**31, 1.5, "5", True)),
    ],
)
def test_bad_input(api, method, path, body, status):
    assert api.request(method, path, body).status == status
