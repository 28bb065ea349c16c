"""Named tokens. Only their hashes are stored."""

import hashlib
import secrets

from schemas.api import Page, Paging
from schemas.api_access import TOKEN_PREFIX, Identity, IssuedToken, NewToken, Token
from stores.postgres import Database, shaped, sql
from stores.refusals import ConflictError, FullError, NotFoundError

MAX_ACTIVE_TOKENS = 1000


def digest(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()


async def active(database: Database) -> dict[bytes, Identity]:
    """By digest."""
    async with database.connection() as connection:
        return {
            row["digest"]: {"name": row["name"], "role": row["role"]} async for row in sql.active_tokens(connection)
        }


async def search(database: Database, query: Paging) -> Page[Token]:
    """The active ones by name, then the revoked ones, latest first."""
    async with database.snapshot() as connection:
        tokens = [shaped(Token, row) async for row in sql.page_of_tokens(connection, **query.bounds())]
        return query.page_of(tokens, await sql.count_tokens(connection))


async def issue(database: Database, wanted: NewToken, actor: str) -> IssuedToken:
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    async with database.exclusive("tokens") as connection:
        ids = {row["name"]: row["id"] async for row in sql.active_tokens(connection)}
        if wanted.name in ids:
            raise ConflictError(f"There is an active token named {wanted.name!r} already.", ids[wanted.name])
        if len(ids) >= MAX_ACTIVE_TOKENS:
            raise FullError("active tokens", MAX_ACTIVE_TOKENS)
        row = await sql.add_token(connection, **wanted.model_dump(), digest=digest(secret.encode()), actor=actor)
    return {**shaped(Token, row), "token": secret}


async def revoke(database: Database, name: str, actor: str) -> Token:
    async with database.connection() as connection:
        row = await sql.revoke_token(connection, name=name, actor=actor)
    if row is None:
        raise NotFoundError("active token named", repr(name))
    return shaped(Token, row)
