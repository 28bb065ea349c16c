"""Runs an action: its form, then the review if it could stop cards, and then the operation."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec
from starlette.responses import Response

from api.console.actions import ACTIONS, TARGET, Action
from api.console.forms import Field, Given, at_path, fields_of, nested
from api.console.rendering import address, render
from api.console.reviews import Body, Review
from api.console.visit import Visit, attempt, has_failed
from api.replies import ApiError, Failure

_AGREED = "agreed"
# Names a list that was empty and not null, since a form shows both as a blank.
_WAS_EMPTY = "was_empty"
# While a carrier has a bad day the count never stands still, and an operator must still be able to act.
_DRIFT = 1.1


@dataclass(frozen=True)
class Dialog:
    visit: Visit
    name: str
    given: Given

    def __post_init__(self) -> None:
        if self.name not in ACTIONS:
            raise ApiError(Failure.NO_ROUTE, "There is no such action.")
        self.visit.call.caller.require(self.visit.operations[self.action.route].least_role)

    @property
    def action(self) -> Action:
        return ACTIONS[self.name]

    async def open(self) -> Response:
        if not self.action.asked:
            found = await attempt(self._review())
            return self._show(error=found) if has_failed(found) else self._show(review=found)
        values = {field.name: self.given.get(field.name, field.default) for field in self._asked()}
        if self.action.edits:
            stored = await self.visit.read(self.action.route.replace("PUT", "GET", 1), *self._path())
            values = {name: at_path(stored, name) for name in values}
        marks = [(_WAS_EMPTY, name) for name, value in values.items() if value == []]
        return replace(self, given=Given([*self.given.multi_items(), *marks]))._show(values)

    async def submit(self) -> Response:
        outcome = await attempt(self._carry_out())
        if isinstance(outcome, Response):
            return outcome
        return self._show({field.name: self.given.get(field.name) for field in self._asked()}, error=outcome)

    async def _carry_out(self) -> Response:
        visit, action, agreed = self.visit, self.action, self.given.get(_AGREED, "")
        review = await self._review()
        if review and not (agreed.isdecimal() and review.count <= float(agreed) * _DRIFT):
            return self._show(review=review, has_grown=bool(agreed))
        result = await visit.send(action.route, self._path(), self._body())
        if action.leads_to:
            return Response(headers={"HX-Redirect": address(action.leads_to, id=result["id"])})
        is_untold = result.get("workers_told") is False
        if action.shows_result or is_untold:
            response = render(visit, "result.html", name=self.name, result=result, is_untold=is_untold)
            response.headers["HX-Trigger"] = "changed"
            return response
        outcome = "requested" if visit.operations[action.route].status == 202 else "done"
        return Response(headers={"HX-Trigger": msgspec.json.encode({"changed": {"outcome": outcome}}).decode()})

    async def _review(self) -> Review | None:
        if self.action.review is None:
            return None
        operation, path, body = self.visit.operations[self.action.route], self._path(), self._body()
        # First, so that a review meets only what the operation would take.
        operation.read_path(path)
        operation.read_body(msgspec.json.encode(body))
        return await self.action.review(self.visit, path, body)

    def _fields(self) -> dict[str, Field]:
        body = self.visit.operations[self.action.route].body
        fields = (fields_of(body) if body else {}) | {field.name: field for field in self.action.own_fields}
        return {name: field for name, field in fields.items() if name != "dry_run"}

    def _asked(self) -> list[Field]:
        fields = self._fields()
        return [fields[name] for name in self.action.asked.split()]

    def _path(self) -> list[str]:
        return self.given.getlist(TARGET)

    def _body(self) -> Body:
        values, asked = {}, self.action.asked.split()
        for name, field in self._fields().items():
            if name != TARGET and (name in asked or name in self.given):
                value = field.read(self.given)
                if value is not None or self._blank_is_null(field):
                    values[name] = value
        return self.action.shape(nested(values))

    def _blank_is_null(self, field: Field) -> bool:
        """Only where the form would have shown a value. It never shows a secret, so a blank one is kept."""
        was_shown = self.action.edits or field.required or field.default is not None
        is_kept = field.kind == "secret" or field.name in self.given.getlist(_WAS_EMPTY)
        return field.nullable and was_shown and not is_kept

    def _show(self, values: dict[str, Any] | None = None, **state: Any) -> Response:
        """With no `values` nothing is asked, and all that was given is carried to the next step."""
        values = values or {}
        carried = [pair for pair in self.given.multi_items() if pair[0] != _AGREED and pair[0] not in values]
        return render(
            self.visit,
            "dialog.html",
            **{"review": None, "error": None, "has_grown": False} | state,
            name=self.name,
            action=self.action,
            fields=[(field, values[field.name]) for field in self._asked() if field.name in values],
            carried=carried,
            subject=self.given.get("subject", ""),
        )
