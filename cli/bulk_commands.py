"""The options of `simwarden bulk`, and of every command that previews a choice of cards and then acts on it."""

from collections.abc import Callable
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli.options import AsJson, DataDir, DryRun, PageNumber, RowId, Yes, parse_pairs

if TYPE_CHECKING:
    from cli.bulk import BulkActions

app = typer.Typer(name="bulk", help="Stop or start many cards, and undo a stop.", no_args_is_help=True)

CardIds = Annotated[list[str] | None, typer.Argument(metavar="[CARD_ID]...")]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="FILTER=VALUE", help="A filter of the list of cards, except device_ids. It can be repeated."),
]
Everything = Annotated[bool, typer.Option("--all", help="Every card.")]


def _bulk(data_dir: Path | None) -> "BulkActions":
    from cli.bulk import BulkActions

    return BulkActions(data_dir)


def _selection(card_ids: list[str] | None, where: list[str] | None, everything: bool) -> dict[str, Any]:
    if bool(card_ids) + bool(where) + everything != 1:
        raise typer.BadParameter("Choose the cards in one way: by their ids, with --where, or with --all.")
    filters: dict[str, Any] = parse_pairs(where, "--where")
    for name in filters.keys() & {"risk", "standalone"}:
        filters[name] = {"true": True, "false": False}.get(filters[name], filters[name])
    return {"card_ids": card_ids or None, "filters": filters, "all": everything}


def bulk_operation(particulars: Callable[..., dict[str, Any]]) -> Callable[..., None]:
    """Makes a command of a function that is named for an operation, and returns its own part of the request."""

    def command(
        card_ids: CardIds = None,
        where: Where = None,
        everything: Everything = False,
        dry_run: DryRun = False,
        yes: Yes = False,
        data_dir: DataDir = None,
        **own: Any,
    ) -> None:
        request = _selection(card_ids, where, everything) | particulars(**own)
        _bulk(data_dir).run(particulars.__name__, request, dry_run, yes)

    # Typer reads the options from the signature: the function's own, and then those above.
    *shared, _ = signature(command).parameters.values()
    command.__dict__["__signature__"] = Signature([*signature(particulars).parameters.values(), *shared])
    command.__annotations__ |= particulars.__annotations__
    command.__name__, command.__doc__ = particulars.__name__, particulars.__doc__
    return command


@app.command()
@bulk_operation
def stop() -> dict[str, Any]:
    """Preview a manual stop of many cards, ask, and then make it."""
    return {}


@app.command()
@bulk_operation
def start() -> dict[str, Any]:
    """Preview a manual start of many cards, ask, and then make it."""
    return {}


@app.command()
def confirm(bulk_id: RowId, yes: Yes = False, data_dir: DataDir = None) -> None:
    """Act on the cards that an earlier --dry-run chose."""
    _bulk(data_dir).confirm(bulk_id, yes)


@app.command()
def undo(bulk_id: RowId, data_dir: DataDir = None) -> None:
    """Take back a bulk stop, and send no more of it."""
    _bulk(data_dir).undo(bulk_id)


@app.command()
def cancel(bulk_id: RowId, data_dir: DataDir = None) -> None:
    """Discard a preview, or send no more cards. What has been sent stands."""
    _bulk(data_dir).cancel(bulk_id)


@app.command()
def show(bulk_id: RowId, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Show a bulk operation's progress."""
    _bulk(data_dir).show(bulk_id, as_json)


@app.command("list")
def list_bulk(page: PageNumber = 1, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """List bulk operations, newest first."""
    _bulk(data_dir).show_history(page, as_json)
