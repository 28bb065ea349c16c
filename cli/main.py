"""The commands and their options. Each imports its work when it runs, which keeps `--help` quick."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from cli import (
    bulk_commands,
    fleet_commands,
    guard_commands,
    letter_commands,
    override_commands,
    recovery_commands,
    shadow_commands,
    token_commands,
)

app = typer.Typer(
    help="Stops and starts IoT SIM cards on what the carriers say about them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (
    fleet_commands.app,
    recovery_commands.app,
    letter_commands.app,
    token_commands.app,
    guard_commands.app,
    shadow_commands.app,
    bulk_commands.app,
    override_commands.exempt,
    override_commands.correct,
):
    app.add_typer(commands)


class Role(StrEnum):
    cards = "cards"
    gateway = "gateway"
    projector = "projector"
    api = "api"


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"simwarden {version('simwarden')}")
        raise typer.Exit


@app.callback()
def _global_options(
    _version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def up(
    demo: Annotated[bool, typer.Option("--demo", help="Add the carrier sandbox and a lively fleet.")] = False,
    data_dir: Annotated[Path | None, typer.Option(help="Where the servers keep their data.")] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="The API's port. 0 picks a free one.")] = None,
) -> None:
    """Start Kafka, PostgreSQL, Redis and every role on this machine."""
    from cli.up import run_everything

    run_everything(demo=demo, data_dir=data_dir, port=port)


@app.command()
def run(
    roles: Annotated[list[Role], typer.Argument(metavar="ROLE...", help="cards, gateway, projector or api.")],
    ready_fd: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run roles against the servers named in the settings."""
    from cli.run import run_roles

    run_roles([role.value for role in roles], ready_fd)


@app.command()
def migrate() -> None:
    """Create or upgrade tables and topics, and check the settings of topics that exist."""
    from cli.migrate import migrate_all

    migrate_all()


@app.command()
def replay(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="Events as JSON Lines. - is standard input.")],
    no_ack: Annotated[bool, typer.Option("--no-ack", help="Do not answer commands with success.")] = False,
    state: Annotated[bool, typer.Option("--state", help="Print each card at the end.")] = False,
) -> None:
    """Run a file of events through the rules, with no server, and print the commands."""
    from cli.replay import replay_file

    raise typer.Exit(replay_file(file, ack=not no_ack, show_state=state))


@app.command()
def schema(
    document: Annotated[
        Literal["event", "command", "change", "card-state", "device-state", "asyncapi"], typer.Argument()
    ],
) -> None:
    """Print a record's JSON Schema, or the topics' AsyncAPI document. It needs no server."""
    from cli.schema import print_document

    print_document(document)


@app.command()
def sandbox(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8100,
) -> None:
    """Run the carrier sandbox alone."""
    from cli.sandbox import run_sandbox

    run_sandbox(port)


@app.command()
def accept_loss(partition: Annotated[int, typer.Argument(min=0, help="The number in the worker's error.")]) -> None:
    """Let a partition that halted on lost events or state go on with what is left."""
    from cli.accept_loss import accept_partition_loss

    accept_partition_loss(partition)


def main() -> None:
    try:
        app(prog_name="simwarden")
    except Exception as error:
        from cli.failures import last_line
        from schemas.settings import SetupError

        if not isinstance(error, SetupError):
            raise
        sys.exit(last_line(error))
