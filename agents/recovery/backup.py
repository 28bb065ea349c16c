"""Copies an installation to a file, while it runs or not, and changes nothing.

The order matters. PostgreSQL comes first, so whatever it has handed to Kafka is in the copy of Kafka. The state
comes next, and last the records that the projector and the card agents had yet to read.
"""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from agents.recovery.archive import Draft, Manifest, TableChunk, drafting
from agents.recovery.projecting import projected_topics
from agents.rules.state import FORMAT
from schemas.parsing import RefusedError, parse_any_event
from schemas.settings import Settings
from stores.dump import dump_tables
from stores.presence import while_postgres_answers
from streams.snapshot import Snapshot, take_snapshot
from streams.spans import Stored, read_to_end
from streams.topics import Topics, ensure_topics
from streams.upkeep import as_installed


async def back_up(settings: Settings, path: Path) -> Manifest:
    with drafting(path) as draft:
        settings = await as_installed(settings)
        await ensure_topics(settings)
        taken_at = datetime.now(UTC)
        dump = await while_postgres_answers(settings, dump_tables(settings, draft.open_table))
        async with take_snapshot(settings, "cards", FORMAT) as snapshot:
            await _copy_events(settings, snapshot, draft)
            for source, topic in projected_topics(settings).items():
                async for span in read_to_end(settings, topic, dump.projector_offsets.get(source, {})):
                    draft.add(source, span)
            for table in Topics(settings.topic_prefix).changelogs:
                for number in range(settings.partitions):
                    for rows in snapshot.chunks(table, number):
                        draft.add(table, TableChunk(number, rows))
        manifest = Manifest(taken_at, settings.topic_prefix, settings.partitions, dump, draft.sections)
        draft.finish(manifest)
    return manifest


async def _copy_events(settings: Settings, snapshot: Snapshot, draft: Draft) -> None:
    """With the card agents stopped, these are simply the unread events.

    While they run, devices are copied a moment before cards. A device gets that moment's events again, and skips
    those that it has had. Only pool usage would count twice, so what is in doubt is left out: too little stops nobody.
    """
    devices_at = {number: checkpoint.offset for number, checkpoint in snapshot.checkpoints.items()}
    settled = await snapshot.put_first_table_ahead()
    async for span in read_to_end(settings, Topics(settings.topic_prefix).events, devices_at):
        cards_at = snapshot.checkpoints[span.partition].offset
        span.records = [record for record in span.records if _is_needed(record, cards_at, settled[span.partition])]
        draft.add("events", span)


def _is_needed(record: Stored, cards_at: int, settled: int) -> bool:
    if cards_at <= record.offset < settled:
        return True
    with suppress(RefusedError):
        event = parse_any_event(record.value or b"")
        if event.get("card_id") is None:
            return event["type"] != "internal.usage"
    return record.offset >= cards_at
