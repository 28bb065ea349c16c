"""Who may read /metrics. They name no card, but they do show the fleet's size and its carrier accounts."""

import hmac

from schemas.settings import PREFIX, Settings

REFUSAL = f"Set {PREFIX}METRICS_TOKEN, and send it in the header Authorization: Bearer <token>."

_LOOPBACK = ("127.0.0.1", "::1", "localhost")


def may_scrape(settings: Settings, listening_on: str, authorization: bytes) -> bool:
    """It goes by where we listen. A caller's address proves nothing, since a proxy beside us would be on loopback."""
    if settings.metrics_token is None:
        return listening_on in _LOOPBACK
    scheme, _, token = authorization.partition(b" ")
    return scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), settings.need("metrics_token").encode())
