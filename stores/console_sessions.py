"""Signed-in browsers, and the one-time links that make them. Each stands for a token, and ends with it."""

import secrets
from dataclasses import dataclass
from datetime import datetime

from schemas.api_access import ADMIN_NAME, Identity
from stores.postgres import Database, sql
from stores.refusals import NotFoundError
from stores.tokens import digest

SESSION_LASTS_S = 12 * 3600
LINK_LASTS_S = 15 * 60
_MOST_FOR_A_TOKEN = 50


@dataclass(frozen=True)
class Sessions:
    database: Database
    admin_token: str

    async def open(self, name: str, *, token: bytes | None = None, is_link: bool = False) -> tuple[str, datetime]:
        """The secret, which is not stored, and when it expires.

        Give the `token` that was shown: a process may still trust a revoked one whose name has gone to another.
        """
        secret = secrets.token_urlsafe(32)
        async with self.database.connection() as connection:
            expires_at = await sql.add_console_session(
                connection,
                digest=self._digest(secret),
                name=name,
                token_digest=token and digest(token),
                is_admin=name == ADMIN_NAME,
                is_link=is_link,
                lasts_s=LINK_LASTS_S if is_link else SESSION_LASTS_S,
            )
            await sql.trim_console_sessions(connection, most=_MOST_FOR_A_TOKEN)
        if expires_at is None:
            raise NotFoundError("active token named", repr(name))
        return secret, expires_at

    async def holder(self, secret: str, *, is_link: bool = False) -> Identity | None:
        async with self.database.connection() as connection:
            row = await sql.holder_of_console_session(connection, digest=self._digest(secret), is_link=is_link)
        return None if row is None else {"name": row["name"] or ADMIN_NAME, "role": row["role"] or "admin"}

    async def close(self, secret: str) -> bool:
        """Of any number of callers, in any process, one gets True."""
        async with self.database.connection() as connection:
            return bool(await sql.remove_console_session(connection, digest=self._digest(secret)))

    async def redeem(self, code: str) -> Identity | None:
        holder = await self.holder(code, is_link=True)
        return holder if holder and await self.close(code) else None

    def _digest(self, secret: str) -> bytes:
        """Replacing the admin's token therefore ends every session."""
        return digest(f"{secret}\0{self.admin_token}".encode())
