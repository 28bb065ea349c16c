"""One API and one projector for each file. No card agent runs, so the tests write the changes."""

import json
from contextlib import closing, contextmanager

import pytest
import stamina
from confluent_kafka import Consumer, KafkaException, TopicPartition

from streams.topics import Topics
from tests.api.agent import PlayedAgent
from tests.projector.changes import ChangeWriter
from tests.support.api import api_of
from tests.support.processes import Roles
from tests.support.stack import fresh_installation, settings_from, variables


class EventLog:
    """The events topic, as a card agent would see it."""

    def __init__(self, settings):
        topics = Topics(settings.topic_prefix)
        self._topic = topics.events
        self._partitions = range(settings.partitions)
        options = {"group.id": topics.group("cards"), "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        self._consumer = Consumer({"bootstrap.servers": settings.kafka_bootstrap, **options})

    @stamina.retry(on=KafkaException)
    def ends(self):
        """A new topic has no leader for a moment."""
        places = [TopicPartition(self._topic, partition) for partition in self._partitions]
        return [self._consumer.get_watermark_offsets(place, 30)[1] for place in places]

    def since(self, starts):
        """(key, event) pairs, in order within each partition."""
        count = sum(self.ends()) - sum(starts)
        self._consumer.assign(self._at(starts))
        records = self._consumer.consume(count, 30) if count else []
        self._consumer.unassign()
        return [(record.key().decode(), json.loads(record.value())) for record in records]

    def mark_processed(self, ahead=0):
        self._consumer.commit(offsets=self._at([end + ahead for end in self.ends()]), asynchronous=False)

    def close(self):
        self._consumer.close()

    def _at(self, offsets):
        return [TopicPartition(self._topic, partition, offset) for partition, offset in enumerate(offsets)]


@pytest.fixture(scope="module")
def shared_env(stack):
    with fresh_installation(stack) as values:
        yield values


@contextmanager
def _serving(env, logs, *roles):
    with closing(Roles(roles, env | variables(api_port=0), logs / "api.log")) as process:
        yield api_of(process, env)
        assert "Traceback" not in process.log()


@pytest.fixture(scope="module")
def own_variables():
    """A file overrides this to change its processes' settings."""
    return {}


@pytest.fixture(scope="module")
def roles():
    return ["api", "projector"]


@pytest.fixture(scope="module")
def api(shared_env, own_variables, roles, tmp_path_factory):
    with _serving(shared_env | own_variables, tmp_path_factory.mktemp("logs"), *roles) as client:
        yield client


@pytest.fixture(scope="module")
def other_api(shared_env, own_variables, tmp_path_factory):
    """A second process of the same installation."""
    with _serving(shared_env | own_variables, tmp_path_factory.mktemp("logs"), "api") as client:
        yield client


@pytest.fixture(scope="module")
def agent(shared_env, api):
    with closing(PlayedAgent(settings_from(shared_env))) as played:
        yield played


@pytest.fixture(scope="module")
def changes(shared_env, api):
    return ChangeWriter(settings_from(shared_env))


@pytest.fixture(scope="module")
def event_log(shared_env, api):
    with closing(EventLog(settings_from(shared_env))) as log:
        yield log
