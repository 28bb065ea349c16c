"""The API's queries and replies for importing and exporting cards."""

from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypedDict

from schemas.api import BadRow, CardFilters, Query
from schemas.fields import Name

FileFormat = Literal["csv", "xlsx"]
DateOrder = Literal["dmy", "mdy"]
DecimalMark = Literal["point", "comma"]


class ImportOptions(Query):
    dry_run: Annotated[bool, Field(description="Check the file and write nothing.")] = False
    skip_bad: Annotated[bool, Field(description="Import the good rows of a file that has bad ones.")] = False
    max_stops: Annotated[
        Annotated[int, Field(ge=0)] | None, Field(description="Write nothing if more cards than this would stop.")
    ] = None
    carrier: Annotated[Name | None, Field(description="For rows that name none.")] = None
    date_order: Annotated[DateOrder | None, Field(description="How to read 01/02/2027.")] = None
    decimal: Annotated[DecimalMark | None, Field(description="The decimal mark, to read 1,024 or 1.024.")] = None


class ImportSummary(TypedDict):
    """`would_stop` counts by reason. `bad_rows` has the first of the `bad` ones."""

    written: bool
    new: int
    changed: int
    unchanged: int
    bad: int
    would_stop: dict[str, int]
    would_start: int
    stopped_without_reason: int
    notices: list[str]
    bad_rows: list[BadRow]


class ExportQuery(CardFilters):
    format: FileFormat = "csv"
