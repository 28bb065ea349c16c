"""The embedded servers, as the fixtures and `simwarden up` run them."""

import os
import signal
from urllib.parse import urlsplit

import asyncpg
import psutil
import pytest
import redis
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource

from deploy.stack.folder import claim_folder
from deploy.stack.postgres import Postgres
from deploy.stack.redis import Redis
from schemas.settings import SetupError
from streams.topics import Topics, ensure_topics
from tests.support.processes import alive
from tests.support.waiting import wait_for


def family(server):
    process = psutil.Process(server.pid)
    return [process, *process.children(recursive=True)]


def answers_ping(url):
    try:
        with redis.Redis.from_url(url) as client:
            return client.ping()
    except redis.ConnectionError:
        return False


def test_servers_listen_on_loopback_only(stack):
    for server in stack.servers:
        sockets = psutil.Process(server.pid).net_connections()
        assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


async def test_postgres_and_redis_refuse_a_client_without_the_password(stack):
    with pytest.raises(asyncpg.InvalidPasswordError):
        await asyncpg.connect(host="127.0.0.1", port=stack.postgres.port, user="simwarden", password="wrong")
    with pytest.raises(redis.AuthenticationError), redis.from_url(f"redis://127.0.0.1:{stack.redis.port}") as client:
        client.ping()


def test_no_password_is_on_a_command_line(stack):
    command_lines = " ".join(word for server in stack.servers for word in psutil.Process(server.pid).cmdline())
    for address in (stack.postgres.dsn(), stack.redis.url):
        assert urlsplit(address).password not in command_lines


def test_postgres_never_runs_as_root(stack):
    assert 0 not in psutil.Process(stack.postgres.pid).uids()


def test_kafka_flushes_every_write_and_creates_no_topic_by_itself(stack):
    admin = AdminClient({"bootstrap.servers": stack.kafka.bootstrap})
    (described,) = admin.describe_configs([ConfigResource("broker", "1")]).values()
    config = described.result(30)
    assert config["log.flush.interval.messages"].value == "1"
    assert config["auto.create.topics.enable"].value == "false"


async def test_kafka_keeps_a_record_through_a_crash(stack, settings):
    await ensure_topics(settings)
    topic, client = Topics(settings.topic_prefix).events, {"bootstrap.servers": stack.kafka.bootstrap}
    producer = Producer(client)
    producer.produce(topic, b"kept", partition=0)
    assert producer.flush(30) == 0
    del producer

    stack.kafka.kill()
    assert stack.kafka.pid is None
    stack.kafka.start()

    consumer = Consumer(client | {"group.id": settings.topic_prefix})
    consumer.assign([TopicPartition(topic, 0, 0)])
    assert consumer.poll(30).value() == b"kept"
    consumer.close()


@pytest.mark.parametrize("halt", ["stop", "kill"])
async def test_postgres_keeps_a_row_and_leaves_no_backend(stack, settings, halt):
    connection = await asyncpg.connect(settings.need("postgres_dsn"))
    await connection.execute("CREATE TABLE kept AS SELECT '卡' AS word")
    processes = family(stack.postgres)

    getattr(stack.postgres, halt)()
    assert not alive(processes)
    stack.postgres.start()

    connection.terminate()
    connection = await asyncpg.connect(settings.need("postgres_dsn"))
    assert await connection.fetchval("SELECT word FROM kept") == "卡"
    await connection.close()


def test_a_server_that_dies_comes_back_at_the_same_address(stack):
    pid = stack.redis.pid
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: stack.redis.pid not in (None, pid) and answers_ping(stack.redis.url))


def test_a_server_that_cannot_start_says_why_on_one_line(programs, stack, tmp_path):
    with claim_folder(tmp_path) as folder:
        server = Redis(programs, folder)
        server.port = stack.redis.port
        with pytest.raises(SetupError, match=r"^redis exited .*redis\.log, which says: .*Failed listening.*$"):
            server.start()


def test_a_set_up_that_was_cut_short_is_done_again(programs, tmp_path):
    with claim_folder(tmp_path) as folder:
        (folder.servers / "postgres.new" / "data").mkdir(parents=True)
        (folder.servers / "postgres.new" / "data" / "PG_VERSION").touch()
        server = Postgres(programs, folder)
        try:
            server.start()
            assert server.pid
        finally:
            server.stop()
