"""The options of `simwarden exempt` and `simwarden correct`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from cli.bulk_commands import bulk_operation
from cli.options import TIME_HELP, AsJson, DataDir, PageNumber, Yes, parse_pairs

if TYPE_CHECKING:
    from cli.overrides import Overrides

exempt = typer.Typer(
    name="exempt", help="Let a card or a device count as having allowance for a time.", no_args_is_help=True
)
correct = typer.Typer(name="correct", help="Put usage right after a false reading.", no_args_is_help=True)

Subject = Annotated[Literal["card", "device"], typer.Argument()]
SubjectId = Annotated[str, typer.Argument(metavar="ID")]


def _overrides(data_dir: Path | None) -> "Overrides":
    from cli.overrides import Overrides

    return Overrides(data_dir)


@exempt.command("add")
def add_exemption(
    subject: Subject,
    subject_id: SubjectId,
    until: Annotated[str, typer.Option(metavar="TIME", help=TIME_HELP)],
    data_dir: DataDir = None,
) -> None:
    """Exempt a card or a device from stops for packages and data, until a time."""
    _overrides(data_dir).exempt(subject, subject_id, until)


@exempt.command("end")
def end_exemption(subject: Subject, subject_id: SubjectId, yes: Yes = False, data_dir: DataDir = None) -> None:
    """End an exemption now."""
    _overrides(data_dir).end_exemption(subject, subject_id, yes)


@exempt.command("list")
def list_exemptions(page: PageNumber = 1, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """List exemptions, the first to end first."""
    _overrides(data_dir).show_exemptions(page, as_json)


@correct.command()
def usage(
    subject: Subject,
    subject_id: SubjectId,
    used: Annotated[list[str] | None, typer.Option(metavar="PACKAGE_ID=MB", help="It can be repeated.")] = None,
    reading: Annotated[str | None, typer.Option(metavar="MB", help="The card's true total at the carrier.")] = None,
    yes: Yes = False,
    data_dir: DataDir = None,
) -> None:
    """Set packages' usage, and a card's baseline."""
    if not used and reading is None:
        raise typer.BadParameter("Give --used, --reading or both.")
    if subject == "device" and reading is not None:
        raise typer.BadParameter("A device has no reading. Correct each card's.", param_hint="--reading")
    correction: dict[str, Any] = {"used_mb": parse_pairs(used, "--used", at_last=True)}
    if reading is not None:
        correction["reading_mb"] = reading
    _overrides(data_dir).correct(subject, subject_id, correction, yes)


@correct.command()
@bulk_operation
def recount(
    since: Annotated[str, typer.Option(metavar="TIME", help=f"When the false readings began. {TIME_HELP}")],
    until: Annotated[str, typer.Option(metavar="TIME", help="When they ended.")],
) -> dict[str, Any]:
    """Read usage afresh where the highest reading is from a period, and refund the difference."""
    return {"since": since, "until": until}
