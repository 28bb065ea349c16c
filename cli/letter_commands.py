"""The options of `simwarden dead-letters`."""

from typing import Annotated

import typer

from cli.options import DataDir, DryRun, PageNumber

app = typer.Typer(
    name="dead-letters", help="List the records that were refused, and send them again.", no_args_is_help=True
)

Card = Annotated[str | None, typer.Option(metavar="CARD_ID", help="Only this card's.")]
Device = Annotated[str | None, typer.Option(metavar="DEVICE_ID", help="Only this device's.")]
Cause = Annotated[str | None, typer.Option(metavar="TEXT", help="Only those whose cause has this text.")]


@app.command("list")
def list_letters(
    card: Card = None,
    device: Device = None,
    cause: Cause = None,
    waiting: Annotated[bool, typer.Option("--waiting", help="Leave out those that have been redriven.")] = False,
    page: PageNumber = 1,
    page_size: Annotated[int, typer.Option(min=1, max=1000)] = 20,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
    data_dir: DataDir = None,
) -> None:
    """List dead letters with their causes, newest first."""
    from cli.client import connect
    from cli.letters import print_letters

    query = {"card_id": card, "device_id": device, "cause": cause, "redriven": "false" if waiting else None}
    print_letters(connect(data_dir), query | {"page": page, "page_size": page_size}, as_json)


@app.command()
def redrive(
    ids: Annotated[list[int] | None, typer.Argument(metavar="[ID]...", help="From the list.")] = None,
    card: Card = None,
    device: Device = None,
    cause: Cause = None,
    everything: Annotated[bool, typer.Option("--all", help="Every letter that has not been redriven.")] = False,
    dry_run: DryRun = False,
    data_dir: DataDir = None,
) -> None:
    """Publish dead letters again, oldest first. The exit status is 1 if any was skipped."""
    from cli.client import connect
    from cli.letters import redrive_letters

    conditions = {"ids": ids or None, "card_id": card, "device_id": device, "cause": cause}
    if not everything and all(condition is None for condition in conditions.values()):
        raise typer.BadParameter("Give ids, --card, --device or --cause, or else --all.")
    skipped = redrive_letters(connect(data_dir), conditions | {"all": everything, "dry_run": dry_run})
    raise typer.Exit(1 if skipped else 0)
