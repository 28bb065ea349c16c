"""Kafka as an outside system sees it: through confluent-kafka, whose default partitioner is not ours."""

import itertools
import json
from datetime import UTC, datetime

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from xxhash import xxh64_intdigest

from streams.processor import partition_of
from streams.topics import Topics, ensure_topics
from tests.support.stack import run_async
from tests.support.waiting import wait_for

_ids = itertools.count(1)


def moment(time):
    return datetime.fromtimestamp(time, UTC).isoformat()


def event(kind, card_id=None, **fields):
    return {"type": kind, "event_id": f"e{next(_ids)}", **({"card_id": card_id} if card_id else {}), **fields}


def iccid(card_id):
    return "8986" + f"{xxh64_intdigest(card_id.encode()) % 10**16:016d}"


def card(card_id, **fields):
    """Registers a card that is verified and online, with 100 MB."""
    packages = [{"package_id": "p1", "limit_mb": 100, "used_mb": 0}]
    usual = {"iccid": iccid(card_id), "carrier": "cmcc", "real_name_status": 1, "network_status": 1}
    return event("card", card_id, **usual | {"packages": packages} | fields)


def unverified(card_id, times=1, **fields):
    return [event("realname", card_id, verified=False, **fields) for _ in range(times)]


def _answer(question):
    """A new topic has no leader for a moment, and a new broker no coordinator."""

    def ask():
        try:
            return question()
        except KafkaException as error:
            raise AssertionError(error) from error

    return wait_for(ask)


class Kafka:
    """One installation's topics. They exist once this does."""

    def __init__(self, settings):
        run_async(ensure_topics(settings))
        self.topics = Topics(settings.topic_prefix)
        self.partitions = settings.partitions
        self._config = {"bootstrap.servers": settings.kafka_bootstrap, "log_level": 2}
        self.admin = AdminClient(self._config)
        self._producer = self.producer()
        self._readers = {}
        self._groups = {}

    def producer(self, **config):
        return Producer(self._config | {"enable.idempotence": True, "message.max.bytes": 1_000_000} | config)

    def home(self, key):
        return partition_of(key.encode(), self.partitions)

    def publish(self, *events, producer=None, **options):
        producer = self._producer if producer is None else producer
        errors = []
        for each in events:
            keyed = {"key": each.get("card_id") or each.get("device_id")} if isinstance(each, dict) else {}
            value = json.dumps(each) if isinstance(each, dict) else each
            arguments = {"topic": self.topics.events, "value": value} | keyed | options
            producer.produce(**arguments, on_delivery=lambda error, _: error and errors.append(error))
        assert not producer.flush(30)
        assert not errors

    def records(self, topic):
        """What was committed before the first call, and as much of the rest as has been fetched."""
        if topic not in self._readers:
            reader = Consumer(self._config | {"group.id": "test", "enable.auto.commit": False, "fetch.wait.max.ms": 20})
            logs = [TopicPartition(topic, number, OFFSET_BEGINNING) for number in range(self.partitions)]
            reader.assign(logs)
            self._readers[topic] = (reader, [], [])
            # The reader's own ends stop short of an open transaction.
            spans = _answer(lambda: [reader.get_watermark_offsets(log, 10) for log in logs])
            wait_for(lambda: self._has_read(topic, [end if start < end else 0 for start, end in spans]))
        reader, records, _ = self._readers[topic]
        while fetched := reader.consume(10_000, 0.03):
            assert not any(record.error() for record in fetched)
            records += fetched
        return records

    def values(self, topic):
        records = self.records(topic)
        values = self._readers[topic][2]
        values += [json.loads(record.value()) for record in records[len(values) :]]
        return values

    def commands(self):
        return self.values(self.topics.commands)

    def changes(self, card_id=None):
        return [change for change in self.values(self.topics.changes) if card_id in (None, change.get("card_id"))]

    def state(self, card_id):
        changes = self.changes(card_id)
        assert changes, f"nothing has been heard of {card_id}"
        return changes[-1]["state"]

    def dead_letters(self):
        return [
            {"key": record.key(), "value": record.value(), **{name: text.decode() for name, text in record.headers()}}
            for record in self.records(self.topics.dead_letters)
        ]

    def ends(self, topic):
        group, wanted = self._group("test"), [TopicPartition(topic, number) for number in range(self.partitions)]
        return _answer(lambda: [group.get_watermark_offsets(partition, 10)[1] for partition in wanted])

    def committed(self, role="cards", topic=None):
        wanted = [TopicPartition(topic or self.topics.events, number) for number in range(self.partitions)]
        group = self._group(self.topics.group(role))
        return _answer(lambda: [max(0, each.offset) for each in group.committed(wanted, 10)])

    def members(self, role):
        """How many members of the role's group have partitions."""
        group = self.topics.group(role)
        described = self.admin.describe_consumer_groups([group])[group].result()
        return sum(bool(member.assignment.topic_partitions) for member in described.members)

    def wait_until_processed(self, timeout_s=60):
        """Wait until the card agents have committed every event, and their output can be read."""
        wait_for(lambda: self.committed() == self.ends(self.topics.events), timeout_s)
        for topic in (self.topics.commands, self.topics.changes, self.topics.dead_letters):
            ends = self.ends(topic)
            wait_for(lambda topic=topic, ends=ends: self._has_read(topic, ends))

    def _has_read(self, topic, ends):
        self.records(topic)
        positions = self._readers[topic][0].position([TopicPartition(topic, n) for n in range(self.partitions)])
        return all(max(0, position.offset) >= end for position, end in zip(positions, ends, strict=True))

    def _group(self, name):
        if name not in self._groups:
            self._groups[name] = Consumer(self._config | {"group.id": name, "isolation.level": "read_uncommitted"})
        return self._groups[name]

    def close(self):
        for consumer in [*self._groups.values(), *(reader for reader, _, _ in self._readers.values())]:
            consumer.close()
