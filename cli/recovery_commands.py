"""The commands that back up, restore, rebuild and repartition an installation."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

_Folder = Annotated[
    Path | None, typer.Option(help="A folder of `simwarden up`. Without it, the servers in the settings are used.")
]


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="A new file.")], data_dir: _Folder = None) -> None:
    """Copy cards, devices, unread events and PostgreSQL's tables to a file. The roles may be running."""
    from cli.recovery import run_backup

    run_backup(file, data_dir)


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A backup.")],
    data_dir: _Folder = None,
    database_only: Annotated[
        bool, typer.Option("--database-only", help="Keep what Kafka holds, and restore only PostgreSQL.")
    ] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Delete the data that is there now.")] = False,
) -> None:
    """Fill an installation from a backup, in shadow mode. The roles must be stopped."""
    from cli.recovery import run_restore

    run_restore(file, data_dir, database_only=database_only, replace=replace)


@app.command()
def rebuild(data_dir: _Folder = None) -> None:
    """Rebuild PostgreSQL's cards, devices and counts from Kafka. The roles may be running."""
    from cli.recovery import run_rebuild

    run_rebuild(data_dir)


@app.command()
def repartition(
    partitions: Annotated[int, typer.Argument(min=1, max=4096, help="How many there are to be.")],
    data_dir: _Folder = None,
) -> None:
    """Give the topics more partitions, and move the cards. This cannot be undone. The roles must be stopped."""
    from cli.recovery import run_repartition

    run_repartition(partitions, data_dir)
