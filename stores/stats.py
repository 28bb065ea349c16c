"""What monitoring reads from PostgreSQL."""

from collections import Counter
from collections.abc import Collection
from datetime import UTC, datetime

from schemas.api_stats import CardCounts, DeadLetters
from schemas.fields import Category
from schemas.figures import WorkerRole
from stores.postgres import Database, sql


async def count_cards(database: Database) -> CardCounts:
    by_status: Counter[int | None] = Counter()
    by_reason: Counter[str] = Counter()
    verified = 0
    async with database.connection() as connection:
        async for network_status, real_name_status, stop_reason, cards in sql.card_counts(connection):
            by_status[network_status] += cards
            by_reason[stop_reason] += cards
            verified += cards if real_name_status == 1 else 0
    return CardCounts(
        taken_at=datetime.now(UTC),
        total=by_status.total(),
        online=by_status[1],
        stopped=by_status[0],
        unknown=by_status[None],
        verified=verified,
        by_stop_reason={reason: cards for reason, cards in by_reason.most_common() if reason},
    )


async def count_profiles(database: Database) -> Counter[tuple[str, str, Category, bool, int | None]]:
    """By all that configs match on: carrier, channel, category, whether verified, and network status."""
    async with database.connection() as connection:
        return Counter({tuple(row[:-1]): row[-1] async for row in sql.profile_counts(connection)})


async def count_dead_letters(database: Database) -> DeadLetters:
    async with database.connection() as connection:
        waiting = await sql.count_waiting_letters(connection)
    return DeadLetters(taken_at=datetime.now(UTC), waiting=waiting, last_hour=await recent_letters(database, 3600))


async def recent_letters(database: Database, window_s: int) -> int:
    async with database.connection() as connection:
        return int(await sql.count_recent_letters(connection, window_s=window_s))


async def seen_roles(database: Database) -> list[WorkerRole]:
    async with database.connection() as connection:
        return list(await sql.seen_roles(connection))


async def add_seen_roles(database: Database, roles: Collection[WorkerRole]) -> None:
    async with database.connection() as connection:
        await sql.add_seen_roles(connection, roles=sorted(roles))
