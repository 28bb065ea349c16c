"""Imports a file: checks all of it against the installation, and only then publishes it.

It keeps a core busy for as long as it runs, so it needs a process to itself.
"""

import secrets
import time
from collections.abc import Callable
from contextlib import closing, nullcontext
from pathlib import Path

import msgspec

from agents.rules.turn import as_datetime
from api.audit import audited
from api.pipeline import Pacer, catch_up
from api.replies import Failure
from api.services import NoAnswerError, Services, open_services, within
from api.sheets.cells import BadFileError
from api.sheets.checking import Check, Progress
from schemas.api_transfer import ImportOptions, ImportSummary
from schemas.settings import Settings, SetupError
from stores import fleet, imports
from stores.audit import Change
from stores.imports import ImportRunningError
from stores.postgres import DatabaseUnavailableError
from streams.publisher import PublishError
from streams.topics import ensure_topics

_CATCH_UP_S = 120


class WorkersBehindError(Exception):
    pass


_PARTLY = "Some cards may have been imported. Import the file again to finish."

_FAILURES: dict[type[Exception], tuple[Failure, str]] = {
    BadFileError: (Failure.INVALID, "{}"),
    ImportRunningError: (Failure.CONFLICT, "{}"),
    WorkersBehindError: (Failure.CONFLICT, "{}"),
    SetupError: (Failure.DATABASE_UNAVAILABLE, "{}"),
    PublishError: (Failure.KAFKA_UNAVAILABLE, f"Kafka did not confirm the events. {_PARTLY}"),
    DatabaseUnavailableError: (Failure.DATABASE_UNAVAILABLE, f"PostgreSQL is unavailable. {_PARTLY}"),
}
FORESEEN = tuple(_FAILURES)


def explain_failure(error: Exception) -> tuple[Failure, str]:
    """For any of `FORESEEN`."""
    failure, message = _FAILURES[type(error)]
    return failure, message.format(error)


async def import_file(
    settings: Settings,
    path: Path,
    options: ImportOptions,
    progress: Progress,
    review: Callable[[Check], None],
    actor: str | None = None,
) -> ImportSummary:
    """`review` is called before anything is written, and may raise to prevent that.

    `actor` is for the audit log, unless a route has seen to that. Raises any of `FORESEEN`.
    """
    await ensure_topics(settings)
    async with open_services(settings) as services, imports.import_lock(settings):
        with closing(Check(options, settings, progress)) as check:
            check.read(path)
            progress("Waiting for the workers", 0, None)
            checked_at = await _wait_for_read_model(services)
            await _plan(services, check, checked_at)
            review(check)
            if options.dry_run or not check.may_write:
                return check.summary()
            change = Change(None, {"file": path.name, "cards": check.ledger.count("planned")})
            async with audited(services.database, actor, "simwarden import", [change]) if actor else nullcontext():
                await _write(services, check, checked_at, progress)
            return check.summary(written=True)


async def _wait_for_read_model(services: Services) -> float:
    """A card that it has yet to show would be taken for a new one, and lose its packages to the file's."""
    began = time.time()
    try:
        await within(_CATCH_UP_S, catch_up(services))
    except NoAnswerError:
        raise WorkersBehindError(
            f"The card agents and the projector did not catch up within {_CATCH_UP_S} s, so the file cannot be "
            "checked against the fleet. Nothing was imported. Try again when `simwarden status` shows no lag."
        ) from None
    return began


async def _plan(services: Services, check: Check, now: float) -> None:
    run = secrets.token_hex(8)
    for batch in check.batches():
        known = await imports.known_cards(services.database, {entry.card_id: entry.iccid for entry in batch})
        cards = [msgspec.json.decode(entry.fields) for entry in batch] + [each.state or {} for each in known.values()]
        bound = {card["device_id"] for card in cards if card.get("device_id")}
        devices = {state["device_id"]: state for state in await fleet.find_all(services.database, "device", bound)}
        check.plan(batch, known, devices, now, run)


async def _write(services: Services, check: Check, checked_at: float, progress: Progress) -> None:
    # Dated when the fleet was looked at, the events lose to whatever upstream has said since.
    dated = b',"at":%b}' % msgspec.json.encode(as_datetime(checked_at))
    done, total, pacer = 0, check.ledger.count("planned"), Pacer(services)
    for batch in check.ledger.planned():
        records = [
            (card_id.encode(), event[:-1] + dated) for card_id, _, events in batch for event in events.splitlines()
        ]
        await services.publisher.publish(services.topics.events, records)
        await imports.remember(services.database, {card_id: fields.decode() for card_id, fields, _ in batch})
        await pacer.after_batch()
        progress("Writing", done := done + len(batch), total)
