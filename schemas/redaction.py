"""Takes secrets out of what is logged or audited."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from pydantic import SecretStr

from schemas.api_access import TOKEN_PREFIX
from schemas.settings import Settings

HIDDEN = "***"

_SECRET_FIELD = re.compile(r"(secret|password|token|authorization|dsn|headers)$", re.IGNORECASE)
_CREDENTIALS = re.compile(r"(?<=://)[^\s/]*@")
# A webhook's secret may be anywhere after its host: WeCom's and DingTalk's are in the query, Feishu's in the path.
_AFTER_HOST = re.compile(r"(://[^\s/?#'\"]*)[/?#][^\s'\"]+")
_TOKEN = re.compile(rf"(?<=Bearer )[\w.~+/=-]{{8,}}|{TOKEN_PREFIX}[\w-]{{20,}}")
_PASSWORD_IN_URL = re.compile(r"://[^:/]*:(.+)@|[?&]password=([^&]+)")


class Redactor:
    """Hides the secrets given, all of any URL but its scheme and host, and fields that are named as secrets."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        spellings = {spelling for secret in secrets if secret for spelling in (secret, repr(secret)[1:-1])}
        # Longest first, since one may hold another.
        self._secrets = sorted(spellings, key=len, reverse=True)

    def text(self, text: str) -> str:
        return _AFTER_HOST.sub(rf"\1/{HIDDEN}", _CREDENTIALS.sub(f"{HIDDEN}@", self.hide_secrets(text)))

    def hide_secrets(self, text: str) -> str:
        """Leaves the rest of a URL, for a message that shows how to write one."""
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return _TOKEN.sub(HIDDEN, text)

    def fields(self, fields: Mapping[Any, Any]) -> dict[str, Any]:
        return {
            str(name): HIDDEN if value and _SECRET_FIELD.search(str(name)) else self._value(value)
            for name, value in fields.items()
        }

    def _value(self, value: Any) -> Any:
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, Mapping):
            return self.fields(value)
        if isinstance(value, list | tuple):
            return [self._value(item) for item in value]
        return self.text(value if isinstance(value, str) else repr(value))


def secrets_of(settings: Settings) -> Iterator[str]:
    for _, value in settings:
        if isinstance(value, SecretStr):
            value = value.get_secret_value()
            yield value
        if isinstance(value, str):
            # An error may quote a password alone, as written or as decoded.
            for passwords in _PASSWORD_IN_URL.findall(value):
                yield from (*passwords, *map(unquote, passwords))
