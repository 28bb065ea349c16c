"""Our topics: their names and settings, and the step that creates and checks them."""

import asyncio
from dataclasses import dataclass
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import (
    InvalidReplicationFactorError,
    TopicAlreadyExistsError,
    UnknownTopicOrPartitionError,
    for_code,
)

from schemas.settings import DAY_S, PREFIX, Settings, SetupError
from streams.clients import admin_client, retry_soon

# Under Kafka's default limit of 1 MiB.
MAX_BATCH_BYTES = 900 * 1024

_KEPT_30_DAYS = {"cleanup.policy": "delete", "retention.ms": str(30 * DAY_S * 1000)}
_KEPT_AN_HOUR = {"cleanup.policy": "delete", "retention.ms": "3600000", "segment.ms": "600000"}
# Kafka never compacts the open segment, so with its default of 1 GiB a restore would slow by the day.
_COMPACTED = {
    "cleanup.policy": "compact",
    "segment.bytes": str(16 * 1024 * 1024),
    "segment.ms": str(10 * 60 * 1000),
    "min.cleanable.dirty.ratio": "0.2",
}
# Another value of these loses records or changes their time. The rest are the operator's to tune.
_REQUIRED = ("cleanup.policy", "message.timestamp.type")
_SAFE_REPLICAS = 3
_TRANSACTION_REPLICAS = "transaction.state.log.replication.factor"


@dataclass(frozen=True)
class Topics:
    prefix: str

    @property
    def events(self) -> str:
        return f"{self.prefix}.events"

    @property
    def commands(self) -> str:
        return f"{self.prefix}.commands"

    @property
    def changes(self) -> str:
        return f"{self.prefix}.changes"

    @property
    def dead_letters(self) -> str:
        return f"{self.prefix}.dead-letters"

    @property
    def polls(self) -> str:
        return f"{self.prefix}.polls"

    @property
    def reports(self) -> str:
        return f"{self.prefix}.reports"

    @property
    def settings(self) -> str:
        """It has one partition, which every worker reads."""
        return f"{self.prefix}.settings"

    @property
    def unfinished_restore(self) -> str:
        """An empty topic that exists from the start of a restore to its end."""
        return f"{self.prefix}.unfinished-restore"

    @property
    def changelogs(self) -> dict[str, str]:
        """The changelog of each table, by the table's name."""
        return {table: f"{self.prefix}.changelog.{table}" for table in ("cards", "devices", "guard")}

    def group(self, role: str) -> str:
        return f"{self.prefix}.{role}"

    def configs(self) -> dict[str, dict[str, str]]:
        return {
            self.events: _KEPT_30_DAYS | {"message.timestamp.type": "CreateTime"},
            self.commands: _KEPT_30_DAYS,
            self.changes: _KEPT_30_DAYS,
            self.dead_letters: _KEPT_30_DAYS,
            self.polls: _KEPT_AN_HOUR,
            self.reports: _KEPT_30_DAYS,
            self.settings: _COMPACTED,
            **dict.fromkeys(self.changelogs.values(), _COMPACTED),
        }


def is_compressed(topic: str) -> bool:
    """These are most of what Kafka keeps, and shrink tenfold or more. Rows would only halve, at a higher cost."""
    return topic.endswith((".events", ".changes"))


async def ensure_topics(settings: Settings, *, restoring: bool = False) -> list[str]:
    """Create the topics that are missing, and refuse any that is unsafe. Returns advice on the rest."""
    wanted = Topics(settings.topic_prefix).configs()
    async with admin_client(settings) as admin:
        existing = set(await admin.list_topics())
        if Topics(settings.topic_prefix).unfinished_restore in existing and not restoring:
            raise SetupError("A restore has not finished. If it was interrupted, run simwarden restore again.")
        missing = wanted.keys() - existing
        if missing:
            await _create(admin, settings, {name: wanted[name] for name in missing})
        return await _check(admin, settings, wanted)


@retry_soon(on=UnknownTopicOrPartitionError)
async def _check(admin: AIOKafkaAdminClient, settings: Settings, configs: dict[str, dict[str, str]]) -> list[str]:
    await _check_partitions(admin, list(configs), settings)
    advice = await asyncio.gather(*(_check_config(admin, *topic) for topic in configs.items()))
    return [line for lines in advice for line in lines]


async def _create(admin: AIOKafkaAdminClient, settings: Settings, configs: dict[str, dict[str, str]]) -> None:
    # Missing topics take the count from the settings, so a wrong count must be caught before they exist.
    existing = [name for name in Topics(settings.topic_prefix).configs() if name not in configs]
    if existing:
        await _check_partitions(admin, existing, settings)
    await create_topics(admin, settings, {name: (_partitions(name, settings), configs[name]) for name in configs})


async def create_topics(
    admin: AIOKafkaAdminClient, settings: Settings, topics: dict[str, tuple[int, dict[str, str]]]
) -> None:
    """`topics` has each one's partition count and configs. One that exists already is left as it is."""
    replicas = settings.replicas or await _default_replicas(admin)
    durable = {"min.insync.replicas": str(replicas // 2 + 1 if replicas > 2 else 1)}
    response: Any = await admin.create_topics(
        [NewTopic(name, count, replicas, topic_configs=durable | config) for name, (count, config) in topics.items()]
    )
    for name, code, message, *_ in response.topic_errors:
        if code == InvalidReplicationFactorError.errno:
            raise SetupError(
                f"Kafka has too few brokers for {replicas} replicas of {name}. Start them, or set {PREFIX}REPLICAS."
            )
        if code not in (0, TopicAlreadyExistsError.errno):
            raise SetupError(f"Kafka refused to create the topic {name}: {message}")


async def _default_replicas(admin: AIOKafkaAdminClient) -> int:
    """Kafka lists only the brokers that are up. The replicas that its transactions need show how many belong."""
    brokers = (await admin.describe_cluster())["brokers"]
    if len(brokers) >= _SAFE_REPLICAS:
        return _SAFE_REPLICAS
    asked = ConfigResource(ConfigResourceType.BROKER, str(brokers[0]["node_id"]), {_TRANSACTION_REPLICAS: None})
    responses: Any = await admin.describe_configs([asked])
    # There is no entry if we may not read it.
    needed = next((int(entry[1]) for entry in responses[0].resources[0][4]), _SAFE_REPLICAS)
    return min(_SAFE_REPLICAS, max(len(brokers), needed))


def _partitions(name: str, settings: Settings) -> int:
    return 1 if name == Topics(settings.topic_prefix).settings else settings.partitions


async def _check_partitions(admin: AIOKafkaAdminClient, names: list[str], settings: Settings) -> None:
    for topic in await admin.describe_topics(names):
        if topic["error_code"]:
            raise for_code(topic["error_code"])(topic["topic"])
        if len(topic["partitions"]) != (partitions := _partitions(topic["topic"], settings)):
            raise SetupError(
                f"The topic {topic['topic']} has {len(topic['partitions'])} partitions, and should have {partitions}. "
                f"Check {PREFIX}PARTITIONS: only a finished simwarden repartition changes the count."
            )


async def _check_config(admin: AIOKafkaAdminClient, name: str, wanted: dict[str, str]) -> list[str]:
    responses: Any = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)])
    code, _, _, _, entries = responses[0].resources[0]
    if code:
        raise for_code(code)(name)
    actual = {entry[0]: entry[1] for entry in entries}
    advice = []
    for key, value in wanted.items():
        if actual.get(key) == value:
            continue
        found = f"The topic {name} has {key}={actual.get(key)}"
        if key in _REQUIRED:
            raise SetupError(f"{found}, which is unsafe. Set it to {value}.")
        advice.append(f"{found}, where simwarden would set {value}.")
    return advice
