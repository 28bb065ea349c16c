"""The templates, and what they can call."""

from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse
from xxhash import xxh3_64_hexdigest

from api.console import cookies, language
from api.console.actions import ACTIONS
from api.console.forms import at_path, fields_of
from api.console.visit import Visit, has_failed

STATIC = Path(__file__).with_name("static")

# In each asset's address, so that no browser keeps one from before an upgrade.
_ASSETS = xxh3_64_hexdigest(b"".join(path.read_bytes() for path in sorted(STATIC.rglob("*.*"))))


def address(path: str, /, **query: Any) -> str:
    """Ids go in the query, because a browser would resolve the id `..` in a path however it was encoded."""
    given = {name: value for name, value in query.items() if value is not None and value != ""}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def _anchor(*values: Any) -> str:
    return f"at-{xxh3_64_hexdigest(repr(values).encode())}"


TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {
    "ACTIONS": ACTIONS,
    "NOTHING": language.NOTHING,
    "address": address,
    "anchor": _anchor,
    "asset": lambda name: f"/static/{name}?v={_ASSETS}",
    "at_path": at_path,
    "fields_of": fields_of,
}
TEMPLATES.filters |= {"number": language.number, "size": language.size, "moment": language.moment}
TEMPLATES.tests["failed"] = has_failed


def render(visit: Visit, template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
    return render_to(visit.request, template, status, visit=visit, **context)


def render_to(request: Request, template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
    """For a visitor who may not be signed in."""

    def here(**changes: Any) -> str:
        return address(request.scope["path"], **{**request.query_params, "lang": None} | changes)

    say = language.Words(cookies.language_of(request))
    given = {"t": say, "here": here, "csrf": cookies.csrf_token(request)}
    return HTMLResponse(TEMPLATES.get_template(template).render(given | context), status)
