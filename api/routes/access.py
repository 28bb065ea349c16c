"""Tokens and the audit log."""

from contextlib import suppress
from functools import partial

from pydantic import TypeAdapter

from api.operations import Call, Operation
from schemas.api import Page, Paging
from schemas.api_access import AuditEntry, AuditQuery, Identity, IssuedToken, NewToken, SignInLink, Token
from schemas.fields import Name
from stores import audit, tokens
from stores.postgres import DatabaseUnavailableError


async def identify(call: Call) -> Identity:
    return {"name": call.caller.name, "role": call.caller.role}


async def search(call: Call, query: Paging) -> Page[Token]:
    return await tokens.search(call.services.database, query)


async def create(call: Call, body: NewToken) -> IssuedToken:
    return await tokens.issue(call.services.database, body, call.caller.name)


async def revoke(call: Call, name: str) -> Token:
    token = await tokens.revoke(call.services.database, name, call.caller.name)
    with suppress(DatabaseUnavailableError):  # it is revoked, and the background loop goes on trying
        await call.services.keyring.refresh()
    return token


async def create_link(call: Call) -> SignInLink:
    code, expires_at = await call.services.sessions.open(call.caller.name, is_link=True)
    # A browser never sends a fragment, so the code reaches no proxy's log.
    return {"path": f"/sign-in#{code}", "expires_at": expires_at}


async def search_audit(call: Call, query: AuditQuery) -> Page[AuditEntry]:
    return await audit.search(call.services.database, query)


_PATH = "/api/admin/tokens"
_for_admins = partial(Operation, role="admin")

OPERATIONS = [
    Operation("GET", "/api/me", identify, "Show your token's name and role", Identity),
    _for_admins("GET", _PATH, search, "List tokens, the active ones first", Page[Token], query=Paging),
    _for_admins("POST", _PATH, create, "Create a token, and show it once", IssuedToken, body=TypeAdapter(NewToken)),
    _for_admins("DELETE", f"{_PATH}/{{name}}", revoke, "Revoke a token", Token, parameters={"name": TypeAdapter(Name)}),
    _for_admins("POST", "/api/admin/sign-in-links", create_link, "Make a one-time link to the console", SignInLink),
    _for_admins(
        "GET", "/api/admin/audit-log", search_audit, "List changes, newest first", Page[AuditEntry], query=AuditQuery
    ),
]
