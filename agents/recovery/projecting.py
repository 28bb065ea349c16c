"""Does the projector's work with its own code, for commands that cannot count on one running."""

from agents.projections import projections
from schemas.settings import Settings
from stores.offsets import Source
from stores.postgres import Database
from streams.follower import Batch
from streams.spans import Span, read_to_end
from streams.topics import Topics


def projected_topics(settings: Settings) -> dict[Source, str]:
    topics = Topics(settings.topic_prefix)
    return {"changes": topics.changes, "reports": topics.reports, "letters": topics.dead_letters}


async def catch_up(settings: Settings, database: Database) -> None:
    """Project all that has been written so far."""
    for source, topic in projected_topics(settings).items():
        reached = await projections(database)[source].offsets()
        async for span in read_to_end(settings, topic, reached):
            await project(database, source, span, reached.get(span.partition, 0))
            reached[span.partition] = span.end


async def project(database: Database, source: Source, span: Span, start: int) -> None:
    """`start` is where the last span ended. What a running projector has written meanwhile is left out."""
    sink = projections(database)[source]
    records = [(each.offset, each if source == "letters" else each.value or b"") for each in span.records]
    while not await sink.write([Batch(span.partition, start, span.end, records)]):
        if (stored := (await sink.offsets()).get(span.partition, 0)) != start:
            if stored >= span.end:
                return
            start, records = stored, [record for record in records if record[0] >= stored]
