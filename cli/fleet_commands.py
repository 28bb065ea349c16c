"""The commands for a fleet: import, export, status and explain. Each imports its work when it runs."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from cli.options import AsJson, DataDir

app = typer.Typer()

Filter = Annotated[str | None, typer.Option(help="Only cards with this value.")]
Status = Annotated[Literal["0", "1", "unknown"] | None, typer.Option(help="Only cards with this value.")]


@app.command("import")
def import_cards(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="CSV or xlsx, with a column named ICCID.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the events as JSON Lines. Needs no server.")
    ] = False,
    skip_bad: Annotated[bool, typer.Option("--skip-bad", help="Import the good rows even if some are bad.")] = False,
    carrier: Annotated[str | None, typer.Option(help="For rows that name none.")] = None,
    date_order: Annotated[Literal["dmy", "mdy"] | None, typer.Option(help="How to read 01/02/2027.")] = None,
    decimal: Annotated[Literal["point", "comma"] | None, typer.Option(help="The decimal mark, to read 1,024.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="At a terminal, do not ask before stopping cards.")] = False,
    data_dir: DataDir = None,
) -> None:
    """Load a fleet from CSV or xlsx. The whole file is checked before anything is written."""
    from cli.importing import run_import

    options = {"dry_run": dry_run, "skip_bad": skip_bad, "carrier": carrier, "date_order": date_order}
    run_import(file, options | {"decimal": decimal}, data_dir, ask=not yes)


@app.command()
def export(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="A .csv or .xlsx file. - is CSV on standard output.")],
    search: Annotated[str | None, typer.Option(help="An id, phone number or IMEI, or an ICCID or its end.")] = None,
    iccid: Annotated[str | None, typer.Option(help="Whole, or at least its last 4 digits.")] = None,
    msisdn: Filter = None,
    imei: Filter = None,
    label: Filter = None,
    device_id: Filter = None,
    carrier: Filter = None,
    channel: Filter = None,
    category: Filter = None,
    realname_policy: Filter = None,
    stop_reason: Filter = None,
    allowance: Filter = None,
    network_status: Status = None,
    real_name_status: Status = None,
    risk: Annotated[bool | None, typer.Option(help="Only cards that are, or are not, a risk.")] = None,
    standalone: Annotated[bool | None, typer.Option(help="Only cards that are, or are not, standalone.")] = None,
    data_dir: DataDir = None,
) -> None:
    """Save cards as a file that Excel opens, and that `import` reads back."""
    filters = {name: value for name, value in locals().items() if name not in ("file", "search", "data_dir")}
    from cli.client import connect
    from cli.exporting import save_export

    save_export(connect(data_dir), file, filters | {"q": search})


@app.command()
def explain(
    card: Annotated[str, typer.Argument(metavar="CARD", help="Its id or its ICCID.")],
    lang: Annotated[Literal["en", "zh"], typer.Option(help="English or Chinese.")] = "en",
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Say why a card is stopped, and what would start it."""
    from cli.client import connect
    from cli.explain import print_explanation

    print_explanation(connect(data_dir), card, lang, as_json)


@app.command()
def status(as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Show the system at a glance. The exit status is 1 if something needs attention."""
    from cli.client import connect
    from cli.status import print_status

    raise typer.Exit(print_status(connect(data_dir), as_json))
