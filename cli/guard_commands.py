"""The options of `simwarden guard`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cli.options import TIME_HELP, AsJson, Channel, DataDir, DryRun, PageNumber, RowId, Yes

if TYPE_CHECKING:
    from cli.guard import Guard

app = typer.Typer(
    name="guard", help="See the stop budgets, release held stops, and raise a budget.", no_args_is_help=True
)

Kind = Annotated[
    Literal["risk", "no_package", "traffic_exhausted", "not_realname", "planned_expiry"] | None,
    typer.Option(help="Only this kind of stop."),
]


def _guard(data_dir: Path | None) -> "Guard":
    from cli.guard import Guard

    return Guard(data_dir)


@app.command("status")
def guard_status(channel: Channel = None, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Show each budget. The exit status is 1 if one is tripped, or a partition is missing."""
    raise typer.Exit(_guard(data_dir).show_budgets(channel, as_json))


@app.command()
def held(
    channel: Channel = None, kind: Kind = None, page: PageNumber = 1, as_json: AsJson = False, data_dir: DataDir = None
) -> None:
    """List held stops, with their evidence."""
    _guard(data_dir).show_held(as_json, channel=channel, kind=kind, page=page)


@app.command()
def release(
    channel: Channel = None,
    kind: Kind = None,
    everything: Annotated[bool, typer.Option("--all", help="Every tripped budget.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    data_dir: DataDir = None,
) -> None:
    """Let held stops go. Each card is evaluated afresh."""
    if everything == bool(channel or kind):
        raise typer.BadParameter("Give --channel, --kind or both, or else --all.")
    _guard(data_dir).release({"channel": channel, "kind": kind, "all": everything}, dry_run, yes)


@app.command("raise")
def raise_budget(
    stops: Annotated[int, typer.Argument(min=1, help="How many to allow in each window.")],
    channel: Channel = None,
    kind: Kind = None,
    starts_at: Annotated[str | None, typer.Option("--from", metavar="TIME", help=TIME_HELP)] = None,
    ends_at: Annotated[str | None, typer.Option("--until", metavar="TIME", help="Leave it out for good.")] = None,
    yes: Yes = False,
    data_dir: DataDir = None,
) -> None:
    """Raise budgets, for good or between two times. It needs an admin's token."""
    wanted = {"stops": stops, "channel": channel, "kind": kind, "starts_at": starts_at, "ends_at": ends_at}
    _guard(data_dir).add_raise(wanted, yes)


@app.command()
def raises(as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """List the raises that are in force or to come."""
    _guard(data_dir).show_raises(as_json)


@app.command()
def end_raise(raise_id: RowId, data_dir: DataDir = None) -> None:
    """Delete a raise."""
    _guard(data_dir).end_raise(raise_id)
