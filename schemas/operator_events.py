"""The internal events with which an operator overrides or repairs what is known of a card or device."""

from typing import Literal

from schemas.events import AboutCard, AboutEither
from schemas.fields import Id, Line, Megabytes, PackageTime

AdoptedReason = Literal["no_package", "traffic_exhausted", "not_realname"]


class Exemption(AboutEither):
    """It counts as having allowance until then. Null ends the exemption."""

    type: Literal["internal.exempt"]
    until: PackageTime | None
    actor: Line


class Adoption(AboutCard):
    """A `carrier_stopped` card was really stopped by another system, for this reason."""

    type: Literal["internal.adopt"]
    reason: AdoptedReason
    actor: Line


class Undo(AboutCard):
    """Takes back the manual stop whose event had the id `stop`, if nothing has replaced it."""

    type: Literal["internal.undo"]
    stop: str
    actor: Line


class Correction(AboutEither):
    """Sets packages' usage, by their ids, and a card's baseline if `reading_mb` is given."""

    type: Literal["internal.correct"]
    used_mb: dict[Id, Megabytes]
    reading_mb: Megabytes | None
    actor: Line


class Recount(AboutCard):
    """If the card's highest reading is from this period, believe its next one instead, and refund the difference."""

    type: Literal["internal.recount"]
    since: PackageTime
    until: PackageTime
    actor: Line


OperatorEvent = Exemption | Adoption | Undo | Correction | Recount
