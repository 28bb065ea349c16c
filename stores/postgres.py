"""Connections to PostgreSQL, and the named queries of `queries/` as methods of `sql`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import aiosql
import asyncpg
from asyncpg.pool import PoolConnectionProxy

from schemas.settings import PREFIX, Settings, SetupError

Connection: TypeAlias = "PoolConnectionProxy[asyncpg.Record]"

sql: Any = aiosql.from_path(Path(__file__).with_name("queries"), "asyncpg", encoding="utf-8")

_Reply = TypeVar("_Reply")

_CONNECT_TIMEOUT_S = 5
_QUERY_TIMEOUT_S = 30
_MAX_CONNECTIONS = 10
_MAX_NAME_LENGTH = 63

OUTAGES = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.TransactionRollbackError,
    # Among these are a standby that is not yet promoted, and our own idle time-out.
    asyncpg.InvalidTransactionStateError,
)


class DatabaseUnavailableError(Exception):
    """PostgreSQL could not do the work, and may be able to later. A commit may or may not have happened."""


class Database:
    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]") -> None:
        self._pool = pool

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        try:
            async with self._pool.acquire(timeout=_CONNECT_TIMEOUT_S) as connection:
                yield connection
        except OUTAGES as error:
            raise DatabaseUnavailableError(repr(error)) from error

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        async with self.connection() as connection, connection.transaction():
            yield connection

    @asynccontextmanager
    async def exclusive(self, name: str) -> AsyncIterator[Connection]:
        """One transaction with this name runs at a time, in all processes, so it can check and then write."""
        async with self.transaction() as connection:
            await sql.lock(connection, name=name)
            yield connection

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Connection]:
        """For reads that must agree with each other."""
        async with self.connection() as connection, connection.transaction(isolation="repeatable_read", readonly=True):
            yield connection

    async def ping(self) -> None:
        async with self.connection() as connection:
            await sql.ping(connection)


def shaped(reply: type[_Reply], row: Any, **converted: Any) -> _Reply:
    """Only the fields that the TypedDict `reply` declares, so that no other column reaches a caller."""
    return cast(_Reply, {name: converted[name] if name in converted else row[name] for name in reply.__annotations__})


def first_line(error: BaseException | None) -> str:
    """PostgreSQL's message, without the details and hints that follow it."""
    return str(error).partition("\n")[0]


def schema_name(settings: Settings) -> str:
    """Tables belong to one set of topics, so the prefix that keeps topics apart keeps tables apart too."""
    return settings.topic_prefix[:_MAX_NAME_LENGTH]


def application_name(settings: Settings, role: str) -> str:
    """What PostgreSQL calls a role's connections. Installations may share a database."""
    return f"simwarden {role} {schema_name(settings)}"[:_MAX_NAME_LENGTH]


@asynccontextmanager
async def single_connection(settings: Settings) -> "AsyncIterator[asyncpg.Connection[asyncpg.Record]]":
    """A connection for start-up work, with no limit on a query's time. Raises `SetupError`."""
    try:
        connection = await asyncpg.connect(**_options(settings))
    except (ValueError, IndexError, OverflowError):
        # The parser's message quotes parts of the address, and one of them may be the password.
        raise SetupError(f"{PREFIX}POSTGRES_DSN is not valid. Use postgresql://user:password@host:port/name.") from None
    except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        cause = first_line(error) or "no answer"
        raise SetupError(f"Cannot connect to PostgreSQL ({cause}). Check {PREFIX}POSTGRES_DSN.") from None
    try:
        yield connection
    finally:
        connection.terminate()


@asynccontextmanager
async def open_database(settings: Settings, role: str | None = None) -> AsyncIterator[Database]:
    """A pool that connects on demand. Call `stores.migrate.apply_migrations` first."""
    pool = await asyncpg.create_pool(
        **_options(settings, role), min_size=0, max_size=_MAX_CONNECTIONS, command_timeout=_QUERY_TIMEOUT_S, reset=_keep
    )
    try:
        yield Database(pool)
    finally:
        pool.terminate()


def _options(settings: Settings, role: str | None = None) -> dict[str, Any]:
    return {
        "dsn": settings.need("postgres_dsn"),
        "timeout": _CONNECT_TIMEOUT_S,
        "server_settings": {
            "application_name": application_name(settings, role) if role else "simwarden",
            "search_path": f'"{schema_name(settings)}"',
            # One plan cannot suit every mix of optional filters, and compiling one takes longer than running it.
            "plan_cache_mode": "force_custom_plan",
            "jit": "off",
            # Whatever the server's default: a statement that follows a lock must see what its last holder wrote.
            "default_transaction_isolation": "read committed",
            # A paused process loses its row locks at about the time that it loses its partitions.
            "idle_in_transaction_session_timeout": str(int(settings.session_timeout_s * 1000)),
        },
    }


async def _keep(_connection: object) -> None:
    """Pooled connections hold no session state, so the usual reset would only add a round trip."""
