"""Fills an installation from a backup. It comes back in shadow mode, because it has missed all that came since."""

from datetime import UTC, datetime

from agents.recovery.archive import Archive, TableChunk
from agents.recovery.projecting import project, projected_topics
from agents.recovery.rebuild import rebuild
from agents.recovery.renumbering import numbers_to_skip, renumber
from agents.recovery.stopping import check_stopped, forget_guard_reports
from agents.rules.state import FORMAT
from schemas.parsing import MAX_RECORD_BYTES
from schemas.settings import PREFIX, Settings, SetupError
from stores import brakes, controls
from stores.dump import holds_data, load_tables
from stores.postgres import Database, open_database, schema_name, sql
from streams.changelog import Checkpoint
from streams.controls import follow_controls, publish_controls
from streams.placing import Placer
from streams.processor import Outgoing
from streams.publisher import open_publisher
from streams.spans import Span, Stored
from streams.topics import Topics, ensure_topics
from streams.upkeep import as_installed, fenced_writer, fresh_topics, partition_counts, with_records

_ACTOR = "restore"


async def restore_all(settings: Settings, archive: Archive, *, replace: bool) -> list[str]:
    """Returns the backup's tables that are not ours, and were left out."""
    settings = settings.model_copy(update={"partitions": archive.manifest.partitions})
    await check_stopped(settings)
    has_tables = await holds_data(settings)  # also with `replace`: PostgreSQL must answer before a topic is deleted
    if not replace:
        await _check_unused(settings, has_tables)
    await forget_guard_reports(settings)
    async with fresh_topics(settings), open_database(settings) as database:
        left_out = await load_tables(settings, archive.manifest.database, archive.open_table, _ACTOR)
        await _project_unread(settings, database, archive)
        await _publish_controls(settings, database)
        await _place_state(settings, archive)
    return left_out


async def restore_database(settings: Settings, archive: Archive, *, replace: bool) -> list[str]:
    """For when Kafka is whole. The projector goes on from the backup's offsets, so the history has no gap."""
    settings = await as_installed(settings)
    await ensure_topics(settings)
    await check_stopped(settings, ["projector"])
    if not replace and await holds_data(settings):
        raise _in_use(f"The schema {schema_name(settings)}")
    async with follow_controls(settings) as live:
        shadowed = live.controls.safety.shadow_channels
    left_out = await load_tables(settings, archive.manifest.database, archive.open_table, _ACTOR)
    async with open_database(settings) as database:
        for channel in shadowed:
            await brakes.enter_shadow(database, channel, _ACTOR)
        await _publish_controls(settings, database)
    await rebuild(settings)
    return left_out


async def _check_unused(settings: Settings, has_tables: bool) -> None:
    """What an interrupted restore has left may go, except for events, which publishers may have added to."""
    topics, counts = Topics(settings.topic_prefix), await partition_counts(settings)
    used = await with_records(settings, counts) if counts else []
    if topics.unfinished_restore in counts:
        used, has_tables = [name for name in used if name == topics.events], False
    if used or has_tables:
        raise _in_use(f"The topic {used[0]}" if used else f"The schema {schema_name(settings)}")


def _in_use(what: str) -> SetupError:
    return SetupError(f"{what} holds data. Restore to another {PREFIX}TOPIC_PREFIX, or add --replace to delete it.")


async def _project_unread(settings: Settings, database: Database, archive: Archive) -> None:
    """Straight to PostgreSQL: other consumers have had these records, so the new topics begin without them."""
    for source in projected_topics(settings):
        reached = dict(archive.manifest.database.projector_offsets.get(source, {}))
        for span in archive.chunks(source, Span):
            await project(database, source, span, reached.get(span.partition, 0))
            reached[span.partition] = span.end
    async with database.connection() as connection:
        await sql.forget_projector_offsets(connection)


async def _publish_controls(settings: Settings, database: Database) -> None:
    """A card worker may start before the API does."""
    await controls.install(database)
    async with open_publisher(settings) as publisher:
        await publish_controls(publisher, Topics(settings.topic_prefix), await controls.document(database))


async def _place_state(settings: Settings, archive: Archive) -> None:
    topics = Topics(settings.topic_prefix)
    skip = numbers_to_skip(archive.manifest.taken_at, datetime.now(UTC))
    checkpoints = {
        number: Checkpoint(FORMAT, settings.partitions, 0, dict.fromkeys(topics.changelogs, 0))
        for number in range(settings.partitions)
    }
    async with fenced_writer(settings, topics.group("cards"), 0) as writer:
        placer = Placer(topics, writer, checkpoints)
        for table in topics.changelogs:
            for chunk in archive.chunks(table, TableChunk):
                placer.add(table, chunk.partition, [renumber(table, row, skip) for row in chunk.rows])
                await placer.commit()
        await placer.finish()
        for span in archive.chunks("events", Span):
            if span.records:
                placer.add_events(span.partition, map(_outgoing, span.records))
                await placer.commit()


def _outgoing(event: Stored) -> Outgoing:
    """One that is too large is refused whatever it holds, and may have fitted Kafka only because it was compressed."""
    cut = MAX_RECORD_BYTES + 1
    return event.key and event.key[:cut], event.value and event.value[:cut], max(0, event.timestamp), []
