"""What a browser keeps: its session's secret and its language. The CSRF token derives from the first."""

import hmac
import secrets

from starlette.requests import Request
from starlette.responses import Response

from api.replies import ApiError, Failure
from schemas.api import Language
from schemas.settings import DAY_S

_LANGUAGE = "simwarden_language"


def secret_of(request: Request) -> str:
    """A visitor with no cookie gets a secret of no session, which the sign-in form's CSRF token needs."""
    if not hasattr(request.state, "secret"):
        request.state.secret = request.cookies.get(_session_cookie(request)) or secrets.token_urlsafe(32)
    return str(request.state.secret)


def keep_secret(request: Request, response: Response, secret: str) -> None:
    """The cookie ends with the browser, and the server ends the session sooner if need be."""
    response.set_cookie(_session_cookie(request), secret, httponly=True, samesite="lax", secure=_is_https(request))


def csrf_token(request: Request) -> str:
    return hmac.new(secret_of(request).encode(), b"csrf", "sha256").hexdigest()


def check_csrf(request: Request, token: str) -> None:
    # A page on another port of this host is the same site, and could have planted the cookie.
    is_ours = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
    if not (is_ours and hmac.compare_digest(token.encode(), csrf_token(request).encode())):
        raise ApiError(Failure.FORBIDDEN, "The request did not come from a current page. Reload, and try again.")


def language_of(request: Request) -> Language:
    chosen = request.query_params.get("lang") or request.cookies.get(_LANGUAGE)
    return "zh" if (chosen or request.headers.get("accept-language", "")).lower().startswith("zh") else "en"


def keep_language(request: Request, response: Response) -> None:
    if "lang" in request.query_params:
        response.set_cookie(_LANGUAGE, language_of(request), 365 * DAY_S, httponly=True, secure=_is_https(request))


def _session_cookie(request: Request) -> str:
    """Browsers share cookies between ports, and a demo may run beside a live installation."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"simwarden_session_{port}" if port.isascii() and port.isdigit() else "simwarden_session"


def _is_https(request: Request) -> bool:
    """The header is believed from any proxy, since all it can do here is make a cookie stricter."""
    return request.scope["scheme"] == "https" or request.headers.get("x-forwarded-proto", "").startswith("https")
