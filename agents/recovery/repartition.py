"""Gives the topics more partitions, and moves each card and device to the one that now owns its id.

Topics keep their names and records, and every offset stays valid. Unread events stay where they are, and the
card agents forward them. So does the guard's spend, which counts the same from any partition.

`events` grows last. Until then the topics' counts differ, so no role starts, whatever its settings say.
"""

from collections import defaultdict

from agents.cards.devices import MEMBER_SEPARATOR
from agents.recovery.projecting import catch_up
from agents.recovery.stopping import check_stopped, forget_guard_reports
from agents.rules.state import FORMAT
from schemas.settings import Settings, SetupError
from stores.migrate import apply_migrations
from stores.postgres import open_database
from streams.changelog import Checkpoint
from streams.placing import Placer
from streams.processor import partition_of
from streams.snapshot import Row, Snapshot, take_snapshot
from streams.topics import Topics
from streams.upkeep import as_installed, fenced_writer, grow, partition_counts


async def repartition(settings: Settings, count: int) -> int:
    """Returns how many rows moved. It goes on from wherever an earlier run broke off."""
    settings = await as_installed(settings)
    topics = Topics(settings.topic_prefix)
    group, others = topics.group("cards"), topics.configs().keys() - {topics.settings, topics.events}
    counts = await partition_counts(settings)
    _check_topics(topics, counts, count)
    await check_stopped(settings)
    for number in range(1, settings.partitions):
        async with fenced_writer(settings, group, number):
            pass  # this ends a killed worker's transaction, and bars one that was only paused
    async with fenced_writer(settings, group, 0), take_snapshot(settings, "cards", FORMAT) as snapshot:
        # A card's old changes must be written before the ones that it will get in another partition.
        await apply_migrations(settings)
        async with open_database(settings) as database:
            fewest = min(counts[name] for name in others)  # somebody may have grown `events` alone
            await catch_up(settings.model_copy(update={"partitions": fewest}), database)
        await forget_guard_reports(settings)
        await grow(settings, others, count)
        await check_stopped(settings)
        # A new writer, which knows of the new partitions.
        async with fenced_writer(settings, group, 0) as writer:
            await snapshot.refresh()
            added = {number: Checkpoint(FORMAT, count, 0, {}) for number in range(count)}
            moved = await _move_rows(snapshot, Placer(topics, writer, added | snapshot.checkpoints), count)
    await grow(settings, [topics.events], count)
    return moved


def _check_topics(topics: Topics, counts: dict[str, int], count: int) -> None:
    if topics.unfinished_restore in counts:
        raise SetupError("A restore has not finished. Finish it first.")
    if missing := topics.configs().keys() - counts.keys():
        raise SetupError(f"Kafka has no topic {min(missing)}. Run simwarden migrate first.")
    if count < (most := max(counts.values())):
        raise SetupError(f"The topics have up to {most} partitions, and Kafka cannot take any away.")


async def _move_rows(snapshot: Snapshot, placer: Placer, count: int) -> int:
    moved = 0
    for table in ("cards", "devices"):
        for number in snapshot.checkpoints:
            for rows in snapshot.chunks(table, number):
                by_owner: dict[int, list[Row]] = defaultdict(list)
                for row in rows:
                    # A member's row goes with its device's.
                    by_owner[partition_of(row[0].partition(MEMBER_SEPARATOR)[0], count)].append(row)
                by_owner.pop(number, None)
                for owner, leaving in by_owner.items():
                    placer.remove(table, number, leaving)
                    placer.add(table, owner, leaving)
                    moved += len(leaving)
                await placer.commit()
    await placer.finish()
    return moved
