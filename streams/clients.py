"""Opens Kafka clients, so that every one connects in the same way."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import stamina
import structlog
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaConnectionError, KafkaError

from schemas.settings import PREFIX, Settings, SetupError
from streams.security import explain_failure, security_options

log = structlog.get_logger(__name__)

REQUEST_TIMEOUT_S = 30
# A member commits before it rejoins. If that outlasts this, it is expelled and fenced, and its restart begins the next
# rebalance. aiokafka would allow only the session's length. Those who have rejoined wait for it within one request.
_REBALANCE_TIMEOUT_S = REQUEST_TIMEOUT_S - 5
# A new topic or partition takes a moment to reach every broker, and a new cluster to elect its coordinators.
retry_soon = partial(stamina.retry, attempts=None, timeout=30, wait_initial=0.02, wait_jitter=0.02, wait_max=1)
until_known = retry_soon(on=KafkaError)

_Client = TypeVar("_Client", AIOKafkaConsumer, AIOKafkaProducer, AIOKafkaAdminClient)

_failures: ContextVar[list[str]] = ContextVar("failures")


def _keep_failure(record: logging.LogRecord) -> bool:
    """aiokafka only logs why it could not bootstrap, and then raises an error that gives no cause."""
    match record.funcName, record.args, _failures.get(None):
        case "bootstrap", (host, port, BaseException() as error), list() as failures:
            failures.append(explain_failure(f"{host}:{port}", error))
            return False
    return True


logging.getLogger("aiokafka").addFilter(_keep_failure)


def connection(settings: Settings) -> dict[str, Any]:
    return {
        "bootstrap_servers": [address.strip() for address in settings.need("kafka_bootstrap").split(",")],
        "client_id": "simwarden",
        "request_timeout_ms": REQUEST_TIMEOUT_S * 1000,
        "retry_backoff_ms": 20,
        **security_options(settings),
    }


def new_consumer(settings: Settings, **options: Any) -> AIOKafkaConsumer:
    """A consumer that sees committed records only, and commits nothing by itself."""
    defaults = {
        "isolation_level": "read_committed",
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        # A partition that missed one fetch waits for that fetch to end, so this bounds its delay.
        "fetch_max_wait_ms": 100,
        "session_timeout_ms": int(settings.session_timeout_s * 1000),
        "rebalance_timeout_ms": _REBALANCE_TIMEOUT_S * 1000,
        # Members learn of a rebalance from their heartbeats.
        "heartbeat_interval_ms": min(500, int(settings.session_timeout_s * 300)),
    }
    return AIOKafkaConsumer(**connection(settings) | defaults | options)


@asynccontextmanager
async def started(client: _Client) -> AsyncIterator[_Client]:
    try:
        await _start(client)
        yield client
    finally:
        await (client.close() if isinstance(client, AIOKafkaAdminClient) else client.stop())


async def _start(client: _Client) -> None:
    failures: list[str] = []
    token = _failures.set(failures)
    try:
        await client.start()
    except KafkaConnectionError as error:
        raise SetupError(
            " ".join(failures) or f"Cannot reach Kafka ({error}). Check {PREFIX}KAFKA_BOOTSTRAP."
        ) from None
    finally:
        _failures.reset(token)
    for failure in failures:
        log.warning(failure)  # another broker answered


@asynccontextmanager
async def admin_client(settings: Settings) -> AsyncIterator[AIOKafkaAdminClient]:
    async with started(AIOKafkaAdminClient(**connection(settings))) as admin:
        yield admin
