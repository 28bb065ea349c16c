"""Tells whether cards and devices are certainly not registered.

The read model lags, so an id that it lacks may have been registered a moment ago. Its absence is certain only
once everything published before the question has passed through the card agents and the projector.
"""

from collections.abc import Mapping

from api.pipeline import stages
from api.services import NoAnswerError, Services, within
from schemas.api import Subject
from stores import fleet

Ids = Mapping[Subject, set[str]]

_LIMIT_S = 3


async def unregistered(services: Services, ids: Ids) -> Ids:
    """Those of `ids` that are certainly not registered. None are, if that cannot be settled in time."""
    try:
        return await within(_LIMIT_S, _settle(services, ids)) if ids else {}
    except NoAnswerError:
        return {}


async def _settle(services: Services, ids: Ids) -> Ids:
    for stage in stages(services):
        if not (ids := await _missing(services, ids)):
            return {}
        await stage()
    return await _missing(services, ids)


async def _missing(services: Services, ids: Ids) -> Ids:
    return {
        subject: absent for subject in ids if (absent := await fleet.missing(services.database, subject, ids[subject]))
    }
