"""The console's words, and how it writes numbers and times, in each language."""

import re
import tomllib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from string import Formatter
from typing import Any, get_args

from agents.rules.cycles import SHANGHAI
from schemas.api import Language
from schemas.settings import DAY_S

NOTHING = "—"
_DURATIONS = (("time.days", DAY_S), ("time.hours", 3600), ("time.minutes", 60))


def _load(name: str) -> dict[str, dict[str, str]]:
    return tomllib.loads((Path(__file__).with_name("catalogues") / f"{name}.toml").read_text("utf-8"))


CATALOGUES: dict[Language, dict[str, str]] = {
    language: {f"{section}.{key}": text for section, texts in _load(language).items() for key, text in texts.items()}
    for language in get_args(Language)
}
MESSAGES = _load("messages")


def number(value: float | None, digits: int = 1) -> str:
    return NOTHING if value is None else f"{value:,.{digits}f}".rstrip("0").rstrip(".")


def size(megabytes: float | None) -> str:
    if megabytes is None:
        return NOTHING
    return f"{number(megabytes / 1024, 2)} GB" if megabytes >= 10 * 1024 else f"{number(megabytes, 2)} MB"


def moment(time: datetime | str | None, precision: str = "seconds") -> str:
    """In the carriers' time zone, as days and billing cycles are."""
    if not time:
        return NOTHING
    at = datetime.fromisoformat(time) if isinstance(time, str) else time
    # In the last year there may be no room to change the zone.
    return (at.astimezone(SHANGHAI) if at.year < 9999 else at).replace(tzinfo=None).isoformat(" ", precision)


class _Phrases(Formatter):
    """`{n}` groups a number's digits, and `{n:card|cards}` chooses a word by it."""

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec:
            return format_spec.split("|")[0 if value == 1 else 1]
        return number(value) if isinstance(value, int | float) else str(value)


@dataclass(frozen=True)
class Words:
    """Everything here returns plain text, which a template then escapes."""

    language: Language

    def __call__(self, key: str, **values: Any) -> str:
        return _Phrases().vformat(CATALOGUES[self.language][key], (), values)

    def has(self, key: str) -> bool:
        return key in CATALOGUES[self.language]

    def word(self, value: Any, section: str = "word") -> str:
        """One of the API's fixed values. Any other, such as a later release's, is shown as it is."""
        if value is None or value == "":
            return NOTHING
        name = str(value).lower() if isinstance(value, bool) else str(value)
        known = CATALOGUES[self.language]
        return known.get(f"{section}.{name}") or known.get(f"word.{name}", name)

    def message(self, message: object) -> str:
        """One of the API's, with the parts that the catalogue knows reworded."""
        text = str(message)
        for english, reworded in MESSAGES[self.language].items():
            if found := re.search("(.{1,200}?)".join(map(re.escape, english.split("{}"))), text):
                text = text.replace(found[0], reworded.format(*found.groups()))
        return text

    def duration(self, seconds: float | None) -> str:
        if seconds is None:
            return NOTHING
        for key, length_s in _DURATIONS:
            if seconds >= length_s and (seconds % length_s == 0 or seconds >= 2 * length_s):
                return self(key, n=seconds / length_s)
        return self("time.seconds", n=seconds)
