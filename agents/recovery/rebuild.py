"""Rebuilds the read model of cards and devices from the changelogs. It writes nothing to Kafka."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from agents.cards.devices import MEMBER_SEPARATOR
from agents.cards.outbox import encode_json
from agents.cards.rows import decode_card, decode_device
from agents.recovery.projecting import catch_up
from agents.rules import views
from agents.rules.state import FORMAT, Holder
from agents.rules.turn import as_datetime
from schemas.api import Subject
from schemas.settings import Policy, Settings
from stores import projection
from stores.migrate import apply_migrations
from stores.postgres import open_database
from stores.relisting import relist, relisting
from streams.controls import follow_controls
from streams.snapshot import Row, take_snapshot
from streams.topics import ensure_topics
from streams.upkeep import as_installed

_TABLES: dict[Subject, str] = {"card": "cards", "device": "devices"}


async def rebuild(settings: Settings) -> Counter[Subject]:
    """Returns how many cards and devices there are."""
    settings = await as_installed(settings)
    await ensure_topics(settings)
    await apply_migrations(settings)
    async with follow_controls(settings) as live:
        policy = live.settings
    counts: Counter[Subject] = Counter()
    async with take_snapshot(settings, "cards", FORMAT) as snapshot, open_database(settings) as database:
        # Or a projector that is far behind would lay old changes over the new rows.
        await catch_up(settings, database)
        async with relisting(settings) as connection:
            await snapshot.refresh()  # now that the projectors wait, it has all that they have written
            for subject, table in _TABLES.items():
                for number in range(settings.partitions):
                    for rows in snapshot.chunks(table, number):
                        listed = list(_listed(subject, rows, policy))
                        await relist(connection, subject, listed)
                        counts[subject] += len(listed)
    return counts


def _listed(subject: Subject, rows: list[Row], policy: Policy) -> Iterator[projection.Row]:
    for key, value in rows:
        if subject == "card":
            if (card := decode_card(value)).registered:
                yield _as_change("card_id", card, views.card_state(key.decode(), card, policy))
        elif MEMBER_SEPARATOR not in key and (device := decode_device(value)).registered:
            yield _as_change("device_id", device, views.device_state(key.decode(), device))


def _as_change(id_field: str, holder: Holder, state: Any) -> projection.Row:
    change = {"version": holder.version, "kind": "updated", "at": as_datetime(holder.clock), "cause": "rebuild"}
    return projection.parse_change(encode_json(change | {id_field: state[id_field], "state": state}))
