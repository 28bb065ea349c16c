"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

TIME_HELP = "Such as 2027-01-15T08:00:00+08:00."

DataDir = Annotated[Path | None, typer.Option(help="The folder of a running `simwarden up`.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the API's reply.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say what would be done.")]
Channel = Annotated[str | None, typer.Option(metavar="NAME", help="Only this channel.")]
PageNumber = Annotated[int, typer.Option(min=1)]
RowId = Annotated[int, typer.Argument(metavar="ID", min=0, help="From the list.")]


def parse_pairs(given: list[str] | None, option: str, *, at_last: bool = False) -> dict[str, str]:
    """With `at_last`, it is the name and not the value that may hold an equals sign."""
    pairs = {}
    for text in given or ():
        name, equals, value = text.rpartition("=") if at_last else text.partition("=")
        if not equals or name in pairs:
            raise typer.BadParameter(f"Write NAME=VALUE, and each name once, not {text!r}.", param_hint=option)
        pairs[name] = value
    return pairs
