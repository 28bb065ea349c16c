"""The API's bodies and replies for tokens and the audit log."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator
from pydantic_core import PydanticCustomError
from typing_extensions import TypedDict

from schemas.api import Body, Paging, Role
from schemas.fields import EventTime, Line, Name

ADMIN_NAME = "admin"
# Lets a log filter or a secret scanner recognise one.
TOKEN_PREFIX = "swt_"

Outcome = Literal["succeeded", "refused", "failed", "unknown"]


def _free_for_a_token(name: str) -> str:
    """A name is an actor in the audit log, so it must not pass for the admin, the command line or another name."""
    if not name[0].isalnum() or not all(letter.isalnum() or letter in "._@-" for letter in name):
        raise PydanticCustomError("name", "Input should be letters, digits and ._@-, with a letter or digit first")
    if name.casefold() == ADMIN_NAME:
        raise PydanticCustomError("name", "The name admin belongs to SIMWARDEN_ADMIN_TOKEN")
    return name


class NewToken(Body):
    """`name` is letters, digits and `._@-`."""

    name: Annotated[Name, AfterValidator(_free_for_a_token)]
    role: Role


class Token(TypedDict):
    id: int
    name: str
    role: Role
    created_at: datetime
    created_by: str
    revoked_at: datetime | None
    revoked_by: str | None


class IssuedToken(Token):
    """Only this reply ever shows `token`."""

    token: str


class Identity(TypedDict):
    name: str
    role: Role


class SignInLink(TypedDict):
    """`path` goes after the console's address. It signs one browser in as you."""

    path: str
    expires_at: datetime


class AuditEntry(TypedDict):
    """A change whose `outcome` is `failed` or `unknown` may have been made."""

    id: int
    at: datetime
    actor: str
    route: str
    target: str | None
    summary: dict[str, Any]
    outcome: Outcome
    error: str | None
    request_id: str | None


class AuditQuery(Paging):
    """`route` matches any part of the text."""

    actor: Line | None = None
    route: Line | None = None
    target: Line | None = None
    outcome: Outcome | None = None
    request_id: Line | None = None
    since: EventTime | None = None
    until: EventTime | None = None
