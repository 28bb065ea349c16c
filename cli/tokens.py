"""`simwarden token`. It needs no API and no token, so it works when every token is lost."""

import asyncio
import getpass
import sys
from collections.abc import Awaitable, Callable
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from api.audit import audited, summarise
from cli.client import installation_settings
from cli.dialogue import print_table
from schemas.api import MAX_PAGE_SIZE, Paging, Role
from schemas.api_access import NewToken, Token
from schemas.fields import Name
from schemas.parsing import describe
from schemas.settings import SetupError
from stores import tokens
from stores.audit import Change
from stores.migrate import apply_migrations
from stores.postgres import Database, DatabaseUnavailableError, open_database
from stores.refusals import ConflictError, FullError, NotFoundError

_Result = TypeVar("_Result")


def create_token(name: str, role: Role, data_dir: Path | None) -> None:
    async def create(database: Database) -> str:
        wanted = NewToken(name=name, role=role)
        async with audited(database, local_actor(), "simwarden token create", [Change(name, summarise(wanted))]):
            return (await tokens.issue(database, wanted, local_actor()))["token"]

    print(_run(create, data_dir))
    print(f"Created the {role} token {name}. Keep it now: it is never shown again.", file=sys.stderr)


def revoke_token(name: str, data_dir: Path | None) -> None:
    async def revoke(database: Database) -> Token:
        TypeAdapter(Name).validate_python(name)
        async with audited(database, local_actor(), "simwarden token revoke", [Change(name, {})]):
            return await tokens.revoke(database, name, local_actor())

    _run(revoke, data_dir)
    print(f"Revoked the token {name}.")


def list_tokens(data_dir: Path | None) -> None:
    page = _run(lambda database: tokens.search(database, Paging(page_size=MAX_PAGE_SIZE)), data_dir)
    rows = [
        {**token, "created_at": _minute(token["created_at"]), "revoked_at": _minute(token["revoked_at"])}
        for token in page["items"]
    ]
    print_table(("name", "role", "created_at", "created_by", "revoked_at"), rows)
    if older := page["total"] - len(page["items"]):
        print(f"{older} more were revoked earlier.")


def _minute(at: datetime | None) -> str | None:
    return f"{at:%Y-%m-%d %H:%MZ}" if at else None


def local_actor() -> str:
    """No token's name has a colon. A container's user may have no name."""
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):
        return "cli:"


def _run(work: Callable[[Database], Awaitable[_Result]], data_dir: Path | None) -> _Result:
    async def connected() -> _Result:
        settings = installation_settings(data_dir)
        await apply_migrations(settings)
        async with open_database(settings) as database:
            return await work(database)

    try:
        return asyncio.run(connected())
    except ValidationError as error:
        raise SetupError(describe(error)) from None
    except (ConflictError, FullError, NotFoundError) as error:
        raise SetupError(str(error)) from None
    except DatabaseUnavailableError:
        raise SetupError("PostgreSQL is unavailable. Try again.") from None
