"""The three servers together."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from deploy.stack.downloads import Programs
from deploy.stack.folder import DataFolder
from deploy.stack.kafka import LIGHT_LOAD_OPTIONS, Kafka
from deploy.stack.postgres import Postgres
from deploy.stack.redis import Redis
from deploy.stack.server import Server
from deploy.stack.service import running
from schemas.settings import PREFIX


@dataclass(frozen=True)
class Stack:
    kafka: Kafka
    postgres: Postgres
    redis: Redis

    @property
    def servers(self) -> list[Server]:
        return [self.postgres, self.redis, self.kafka]

    def variables(self) -> dict[str, str]:
        """The settings that lead a role to these servers."""
        return {
            f"{PREFIX}KAFKA_BOOTSTRAP": self.kafka.bootstrap,
            f"{PREFIX}KAFKA_SECURITY_PROTOCOL": "PLAINTEXT",
            f"{PREFIX}POSTGRES_DSN": self.postgres.dsn(),
            f"{PREFIX}REDIS_URL": self.redis.url,
        }


@contextmanager
def running_stack(programs: Programs, folder: DataFolder, *, light_load: bool = False) -> Iterator[Stack]:
    """Start the servers side by side, keep them running, and stop them cleanly at the end."""
    stack = Stack(Kafka(programs, folder), Postgres(programs, folder), Redis(programs, folder))
    if light_load:
        stack.kafka.java_options += LIGHT_LOAD_OPTIONS
    with running(stack.servers):
        yield stack
