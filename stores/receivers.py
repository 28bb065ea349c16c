"""Those who are told of alerts, and the outbox of messages to them. Only a `Message` holds an address or a secret."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, cast
from urllib.parse import urlsplit

from schemas.alerts import MAX_RECEIVERS, Alert, Delivery, NewReceiver, Occasion, Receiver, ReceiverKind
from stores.alerts import ALERTS_LOCK, alerts_of
from stores.postgres import Connection, Database, shaped, sql
from stores.refusals import ConflictError, FullError, NotFoundError


@dataclass(frozen=True)
class Message:
    """One attempt at a delivery. `message_id` is the same in every attempt. A test has no alert."""

    id: int
    message_id: str
    attempt: int
    event: Occasion
    alert: Alert | None
    receiver_id: int
    kind: ReceiverKind
    url: str = field(repr=False)
    secret: str | None = field(repr=False)


async def receivers(database: Database) -> list[Receiver]:
    async with database.connection() as connection:
        return [_shown(row) async for row in sql.receivers(connection, id=None)]


async def find(database: Database, receiver_id: int) -> Receiver:
    async with database.connection() as connection:
        return _shown(await _row(connection, receiver_id))


async def add(database: Database, receiver: NewReceiver) -> Receiver:
    async with database.exclusive(ALERTS_LOCK) as connection:
        if len([row async for row in sql.receivers(connection, id=None)]) >= MAX_RECEIVERS:
            raise FullError("receivers", MAX_RECEIVERS)
        return _shown(await sql.add_receiver(connection, **_columns(receiver)))


async def change(database: Database, receiver_id: int, given: Mapping[str, Any]) -> Receiver:
    """Raises `ValidationError` if what is given does not go with what is kept."""
    async with database.exclusive(ALERTS_LOCK) as connection:
        old = await _row(connection, receiver_id)
        new = NewReceiver.model_validate({name: given.get(name, old[name]) for name in NewReceiver.model_fields})
        if not new.enabled:
            await sql.abandon_deliveries(connection, receiver_id=receiver_id, error="the receiver was disabled")
        return _shown(await sql.replace_receiver(connection, id=receiver_id, **_columns(new)))


async def remove(database: Database, receiver_id: int) -> Receiver:
    async with database.exclusive(ALERTS_LOCK) as connection:
        row = await _row(connection, receiver_id)
        if rule_id := await sql.first_rule_naming_receiver(connection, id=receiver_id):
            raise ConflictError(f"The alert rule {rule_id} names this receiver. Take it off that rule first.", rule_id)
        await sql.remove_receiver(connection, id=receiver_id)
        return _shown(row)


async def add_test(database: Database, receiver_id: int) -> int:
    """Returns the delivery's id."""
    async with database.exclusive(ALERTS_LOCK) as connection:
        await _row(connection, receiver_id)
        return int(await sql.add_test_delivery(connection, receiver_id=receiver_id))


async def find_delivery(database: Database, delivery_id: int) -> Delivery | None:
    async with database.connection() as connection:
        return cast(Delivery | None, await sql.delivery(connection, id=delivery_id))


async def remove_delivery(database: Database, delivery_id: int) -> None:
    async with database.connection() as connection:
        await sql.remove_delivery(connection, id=delivery_id)


async def claim(database: Database, limit: int, lease_s: float) -> list[Message]:
    """Take messages that are due. Nobody else gets them unless the lease runs out before `end_attempt`."""
    async with database.transaction() as connection:
        rows = [row async for row in sql.claim_deliveries(connection, limit=limit, lease_s=lease_s)]
        if not rows:
            return []
        alerts = {each["id"]: each for each in await alerts_of(connection, [row["alert_id"] for row in rows])}
    return [
        Message(
            message_id=f"msg_{row['message_id'].hex}",
            attempt=row["attempts"],
            alert=alerts.get(row["alert_id"]),
            **{name: row[name] for name in ("id", "event", "receiver_id", "kind", "url", "secret")},
        )
        for row in rows
    ]


async def end_attempt(database: Database, message: Message, error: str | None, retry_s: float | None) -> None:
    """After an error with no `retry_s`, the delivery has failed for good."""
    status = "delivered" if error is None else "pending" if retry_s else "failed"
    async with database.connection() as connection:
        await sql.end_attempt(connection, id=message.id, status=status, error=error, retry_s=retry_s or 0)


async def _row(connection: Connection, receiver_id: int) -> Any:
    if not (found := [row async for row in sql.receivers(connection, id=receiver_id)]):
        raise NotFoundError("receiver", receiver_id)
    return found[0]


def _columns(receiver: NewReceiver) -> dict[str, Any]:
    secret = receiver.secret and receiver.secret.get_secret_value()
    return dict(receiver) | {"url": receiver.url.get_secret_value(), "secret": secret}


def _shown(row: Any) -> Receiver:
    return shaped(Receiver, row, host=urlsplit(row["url"]).hostname, signed=row["secret"] is not None)
