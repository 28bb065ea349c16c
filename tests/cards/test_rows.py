"""A row that changes size moves to another of Python's pools, and leaves a hole."""

from itertools import count

from schemas.poll_events import OWN_POLL_PREFIX
from tests.cards.polled import HEALTHY, PolledFleet
from tests.support.fleet import CARD, HOUR, MINUTE, package


def test_a_row_keeps_its_size_through_its_first_polls():
    fleet = PolledFleet()
    fleet.register(packages=[package(used_mb=0)])
    cards, readings = fleet._rows[0], count(1)
    born = cards[CARD.encode()]
    own = {name: facts | {"event_id": OWN_POLL_PREFIX} for name, facts in HEALTHY.items()}

    made = fleet.run(2 * HOUR, MINUTE, **own | {"carddata": lambda: own["carddata"] | {"used_mb": next(readings)}})

    assert {task_type for _, task_type, _ in made} == {"realname", "carddata", "card_status", "package"}
    assert cards[CARD.encode()] != born
    assert len(cards[CARD.encode()]) == len(born)
