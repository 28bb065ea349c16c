"""Trades a token, or a one-time link's code, for a session."""

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from api.auth import Caller, holder_of
from api.console import cookies
from api.console.forms import read_form
from api.console.pages import PAGES
from api.console.rendering import render_to
from api.services import Services
from stores.refusals import NotFoundError


async def sign_in(services: Services, request: Request) -> Response:
    """A GET spends nothing, so a chat's link preview leaves a link whole."""
    if request.method != "POST":
        return _form(request)
    form = await read_form(request)
    cookies.check_csrf(request, form.get("csrf", ""))
    code, token = form.get("code"), form.get("token", "").strip().encode()
    refusal = "spent_link" if code else "wrong_token"
    if code:
        identity = await services.sessions.redeem(code)
        caller = Caller(**identity) if identity else None
    else:
        caller = await holder_of(token, services)
    if caller is None:
        return _form(request, refusal)
    if not caller.may("viewer"):
        return _form(request, "publisher")
    try:
        secret, _ = await services.sessions.open(caller.name, token=None if code else token)
    except NotFoundError:
        return _form(request, refusal)
    await services.sessions.close(cookies.secret_of(request))
    response = RedirectResponse(_destination(request), 303)
    cookies.keep_secret(request, response, secret)
    return response


async def sign_out(services: Services, request: Request) -> Response:
    cookies.check_csrf(request, (await read_form(request)).get("csrf", ""))
    await services.sessions.close(cookies.secret_of(request))
    return RedirectResponse("/sign-in", 303)


def _form(request: Request, refusal: str | None = None) -> Response:
    response = render_to(request, "sign_in.html", 403 if refusal else 200, refusal=refusal)
    cookies.keep_secret(request, response, cookies.secret_of(request))
    return response


def _destination(request: Request) -> str:
    wanted = request.query_params.get("next", "/")
    return wanted if any(wanted.partition("?")[0] == page.path for page in PAGES) else "/"
