"""The options of `simwarden shadow`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from cli.bulk_commands import bulk_operation
from cli.options import AsJson, Channel, DataDir, DryRun, PageNumber, Yes

if TYPE_CHECKING:
    from cli.shadow import Shadow

app = typer.Typer(
    name="shadow", help="Decide and record, but send nothing. It is also the emergency brake.", no_args_is_help=True
)


def _shadow(data_dir: Path | None) -> "Shadow":
    from cli.shadow import Shadow

    return Shadow(data_dir)


@app.command("status")
def shadow_status(as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Show where shadow mode is on."""
    _shadow(data_dir).show(as_json)


@app.command()
def enter(channel: Channel = None, data_dir: DataDir = None) -> None:
    """Send no commands from now on. The exit status is 1 if the workers have not been told yet."""
    _shadow(data_dir).enter(channel)


@app.command()
def leave(channel: Channel = None, dry_run: DryRun = False, yes: Yes = False, data_dir: DataDir = None) -> None:
    """Send commands again, beginning with those that were kept back."""
    _shadow(data_dir).leave(channel, dry_run, yes)


@app.command()
def report(
    channel: Channel = None,
    action: Annotated[Literal["stop", "start", "adopt"] | None, typer.Option(help="Only these.")] = None,
    page: PageNumber = 1,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """List the cards that we would stop or start, and the carrier_stopped ones that we would have stopped."""
    _shadow(data_dir).show_disagreements(as_json, channel=channel, action=action, page=page)


@app.command()
@bulk_operation
def adopt(
    reason: Annotated[Literal["no_package", "traffic_exhausted", "not_realname"], typer.Argument()],
) -> dict[str, Any]:
    """Give carrier_stopped cards a polling reason, so that they start once nothing stands against them."""
    return {"reason": reason}
