"""Form fields, made from the schemas that the API validates with, and the way back from what a browser sends."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal
from urllib.parse import parse_qsl

from pydantic import TypeAdapter
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request

from api.files import read_body
from api.replies import ApiError, Failure
from schemas.api import Query
from schemas.api_tasks import MAX_BATCH_CARDS

Given = ImmutableMultiDict[str, str]
Kind = Literal["text", "secret", "integer", "number", "boolean", "choice", "time", "lines", "integers", "object"]

_FORMATS: dict[str, Kind] = {"date-time": "time", "password": "secret"}
_BOOLEAN = TypeAdapter(bool)


@dataclass(frozen=True)
class Field:
    """The name of one inside an object has a dot."""

    name: str
    kind: Kind = "text"
    required: bool = False
    nullable: bool = False
    default: Any = None
    choices: tuple[str, ...] = ()
    least: float | None = None
    most: float | None = None

    def read(self, given: Given) -> Any:
        """The value for a JSON body. What does not convert stays text, for the API to refuse by name."""
        text = given.get(self.name, "")
        if self.kind == "boolean":
            # An unticked box sends nothing.
            return _boolean(text) if text else None if self.nullable else False
        if self.kind in ("lines", "integers"):
            lines = [line.strip("\t\r") for each in given.getlist(self.name) for line in each.split("\n")]
            return [_number(line) if self.kind == "integers" else line for line in lines if line] or None
        if not text:
            return None
        if self.kind == "time":
            return f"{text}{':00' * (text.count(':') == 1)}+08:00"
        return _number(text) if self.kind in ("integer", "number") else text


def _boolean(text: str) -> bool | str:
    """As a query reads it, so that a list's filter means the same to the buttons above the list."""
    with suppress(ValueError):
        return _BOOLEAN.validate_python(text)
    return text


def _number(text: str) -> float | str:
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        return float(text) if math.isfinite(float(text)) else text
    return text


@cache
def fields_of(model: TypeAdapter[Any] | type[Query]) -> dict[str, Field]:
    schema = model.json_schema() if isinstance(model, TypeAdapter) else model.model_json_schema()
    return {field.name: field for field in _fields(schema, schema.get("$defs", {}), "")}


def _fields(schema: Mapping[str, Any], shared: Mapping[str, Any], prefix: str) -> Iterator[Field]:
    for name, described in schema["properties"].items():
        options = list(_options(described, shared))
        first = options[0]
        if "properties" in first:
            yield from _fields(first, shared, f"{prefix}{name}.")
            continue
        yield Field(
            name=prefix + name,
            kind=_kind(first),
            required=name in schema.get("required", ()),
            nullable={"type": "null"} in options,
            default=described.get("default"),
            choices=tuple(choice for choice in first.get("enum", ()) if choice),
            least=first.get("minimum"),
            most=first.get("maximum"),
        )


def _options(schema: Mapping[str, Any], shared: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    if "$ref" in schema:
        yield shared[schema["$ref"].rpartition("/")[2]]
    elif "anyOf" in schema:
        options = [each for option in schema["anyOf"] for each in _options(option, shared)]
        # A union of literals is one choice.
        choices = [value for each in options for value in each.get("enum", [each["const"]] if "const" in each else [])]
        yield from [{"enum": choices}] * bool(choices) + options
    else:
        yield schema


def _kind(schema: Mapping[str, Any]) -> Kind:
    if "enum" in schema:
        return "choice"
    if schema["type"] == "array":
        return "integers" if schema["items"].get("type") == "integer" else "lines"
    kind: Kind = schema["type"] if schema["type"] in ("integer", "number", "boolean", "object") else "text"
    return _FORMATS.get(schema.get("format", ""), kind)


def at_path(values: Mapping[str, Any], name: str) -> Any:
    """The value under a dotted name."""
    found: Any = values
    for part in name.split("."):
        found = found and found.get(part)
    return found


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    body: dict[str, Any] = {}
    for name, value in values.items():
        outer, _, inner = name.rpartition(".")
        (body.setdefault(outer, {}) if outer else body)[inner] = value
    return body


async def read_form(request: Request) -> Given:
    try:
        text = (await read_body(request)).decode()
        return Given(parse_qsl(text, keep_blank_values=True, errors="strict", max_num_fields=2 * MAX_BATCH_CARDS))
    except ValueError:
        raise ApiError(Failure.MALFORMED, "The form should be percent-encoded UTF-8, with fewer fields.") from None
