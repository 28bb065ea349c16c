"""A fleet in and out, as CSV or xlsx."""

from pathlib import Path

from api.files import Download
from api.operations import Call, Operation
from api.replies import ApiError, Failure
from api.sheets import exporting
from api.sheets.checking import why_refused
from api.sheets.job import import_in_child
from schemas.api_transfer import ExportQuery, ImportOptions, ImportSummary
from stores import fleet


class TooManyStopsError(ApiError):
    """`summary` is what a dry run would give now."""

    def __init__(self, summary: ImportSummary) -> None:
        stops = sum(summary["would_stop"].values())
        message = f"Nothing was imported. The cards that it would stop are more than max_stops: {stops:,}."
        super().__init__(Failure.CONFLICT, message, {"would_stop": summary["would_stop"]})
        self.summary = summary


async def import_cards(call: Call, query: ImportOptions, body: Path) -> ImportSummary:
    summary = await import_in_child(call.services.settings, body, query)
    if summary["written"] or query.dry_run:
        return summary
    if summary["bad"] and not query.skip_bad:
        raise ApiError(Failure.INVALID, why_refused(summary), {"bad": summary["bad"], "bad_rows": summary["bad_rows"]})
    raise TooManyStopsError(summary)


async def export_cards(call: Call, query: ExportQuery) -> Download:
    write = exporting.as_csv if query.format == "csv" else exporting.as_xlsx
    batches = fleet.every_card(call.services.database, query, exporting.BATCH_SIZE)
    return Download(exporting.MEDIA_TYPES[query.format], write(batches), f"cards.{query.format}")


_FILES = tuple(exporting.MEDIA_TYPES.values())

OPERATIONS = [
    Operation(
        "POST",
        "/api/import",
        import_cards,
        "Import cards from the CSV or xlsx file that is the body",
        ImportSummary,
        query=ImportOptions,
        upload=_FILES,
    ),
    Operation("GET", "/api/export", export_cards, "Export cards, by id", None, query=ExportQuery, download=_FILES),
]
