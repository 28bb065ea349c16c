"""The words that the browser tests are written in."""

from dataclasses import dataclass
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.support.api import Api
from tests.support.kafka import Kafka, card, iccid
from tests.support.waiting import wait_for

_LONGEST_INTERVAL_MS = 10_000
_LOOK_MS = 400


@dataclass
class System:
    api: Api
    sandbox: object
    kafka: Kafka

    def add(self, *card_ids, **fields):
        self.sandbox.set_cards({"iccid": iccid(card_id)} for card_id in card_ids)
        self.api.publish(*(card(card_id, **fields) for card_id in card_ids))
        wait_for(lambda: all(map(self.api.card, card_ids)))

    def stopped(self, channel):
        """How many cards the carrier has been told to stop."""
        return len({call["idempotency_key"] for call in self.sandbox.calls(channel=channel, kind="stop")})

    def trip(self, channel, held):
        self.add(*(f"{channel}-{number}" for number in range(3 + held)), channel=channel, risk=True)
        wait_for(lambda: self.api.get("/api/admin/guard/held", channel=channel).data["total"] == held)
        wait_for(lambda: self.stopped(channel) == 3)


def page_of(subject_id, kind="card"):
    return f"/{kind}?{urlencode({'id': subject_id})}"


def refreshes_to(locator, text):
    """Waits for what only a refresh can bring. The page's clock is put forward, so no interval is waited out."""

    def shown():
        locator.page.clock.fast_forward(_LONGEST_INTERVAL_MS)
        expect(locator).to_contain_text(text, timeout=_LOOK_MS)
        return True

    wait_for(shown, what=f"{text!r} in {locator}")


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def answer(page, button="Submit", **fields):
    """Fills in the open dialog, and presses one of its buttons."""
    dialog = page.get_by_role("dialog")
    for name, value in fields.items():
        control = dialog.locator(f"[name='{name.replace('__', '.')}']:not([type=hidden])")
        if control.evaluate("control => control.tagName") == "SELECT":
            control.select_option(value)
        else:
            control.fill(value)
    press(dialog, button)


def finish(page, button="Submit", **fields):
    answer(page, button, **fields)
    expect(page.get_by_role("dialog")).to_be_hidden()


def agree(page, warning):
    expect(page.get_by_role("dialog")).to_contain_text(warning)
    finish(page, "Confirm")
