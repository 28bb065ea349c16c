"""How commands talk to an operator. Ids and names are users' text, so all of it is escaped."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import typer
from rich.cells import cell_len, set_cell_size

from schemas.settings import SetupError


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def say(line: str) -> None:
    print(printable(line), flush=True)


def ask(question: str, yes: bool) -> None:
    """Returns only if the answer is yes. With no answer, as in a script, the command ends."""
    with suppress(typer.Abort):
        if yes or typer.confirm(printable(question), err=True):
            return
    raise SetupError("Nothing was done.")


def check_told(reply: Mapping[str, Any]) -> None:
    if not reply["workers_told"]:
        raise SetupError(
            "It is saved, but the workers have not been told, since Kafka has not confirmed it. The API keeps trying."
        )


def counted(count: int, thing: str = "card") -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def print_json(reply: Any) -> None:
    print(json.dumps(reply))


def print_table(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """No cell is ever cut or wrapped, so that an id can be copied."""
    lines = [[_cell(row[column]) for column in columns] for row in rows]
    if lines:
        lines.insert(0, [column.upper() for column in columns])
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(set_cell_size, line, widths)).rstrip())


def print_page(page: Mapping[str, Any], columns: Sequence[str], thing: str, as_json: bool) -> None:
    if as_json:
        print_json(page)
    else:
        print_table(columns, page["items"])
        print(f"{len(page['items'])} of {counted(page['total'], thing)}, page {page['page']}.", file=sys.stderr)


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else printable(str(value))
