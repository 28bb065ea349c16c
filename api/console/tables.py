"""A list of the API's as a table: its columns, filters and buttons. The template `tables.html` draws it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from api.console.actions import TARGET
from api.console.forms import Field, at_path, fields_of
from api.console.visit import Visit, attempt

Row = Mapping[str, Any]


class Column(NamedTuple):
    """`kind` is a branch of the macro `cell`, and the heading is `field.LABEL`."""

    path: str
    kind: str
    label: str


@dataclass(frozen=True)
class RowButton:
    """`takes` says which of the row's fields fills each of the action's. The dialog shows the field `named_by`."""

    action: str
    takes: Mapping[str, str] = field(default_factory=lambda: {TARGET: "id"})
    named_by: str = "id"
    when: Callable[[Row], Any] = bool

    def presets(self, row: Row) -> dict[str, Any]:
        return {name: at_path(row, path) for name, path in self.takes.items()}


@dataclass(frozen=True)
class Table:
    """Its words are `table.NAME` and `empty.NAME`. A column is written `path`, `path:kind` or `path:kind:label`."""

    name: str
    route: str
    described: str
    filters: str = ""
    buttons: str = ""
    row_buttons: tuple[RowButton, ...] = ()
    # What tells one row from another, so that a refresh never moves a focused button to a different one.
    key: str = "id"
    page_size: int = 25
    # The name under which the keys of the ticked rows are sent. Without one, rows cannot be ticked.
    ticked_as: str | None = None

    @property
    def columns(self) -> list[Column]:
        parts = (column.split(":") for column in self.described.split())
        return [Column(path, rest[0] if rest else "text", (rest[1:] or [path])[0]) for path, *rest in parts]

    @property
    def page_parameter(self) -> str:
        return f"{self.name}_page"

    async def load(self, visit: Visit, *path: Any, **fixed: Any) -> "Listing":
        known = fields_of(visit.operations[self.route].query)
        filters = [(known[name], visit.given(name)) for name in self.filters.split() if name not in fixed]
        chosen = {
            each.name: each.read(visit.request.query_params) if each.kind == "time" else text
            for each, text in filters
            if text
        }
        paging = {"page": visit.given(self.page_parameter, "1"), "page_size": self.page_size}
        return Listing(self, filters, chosen, await attempt(visit.read(self.route, *path, **paging | chosen | fixed)))


@dataclass(frozen=True)
class Listing:
    """`answer` is a page of rows, or an `ApiError`."""

    table: Table
    filters: list[tuple[Field, str]]
    chosen: dict[str, Any]
    answer: Any
