"""Every page and dialog, on a fleet whose every name is hostile, and what a page does when it is cut off."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from api.console.actions import ACTIONS
from api.console.pages import PAGES
from tests.console.system import answer, page_of, press, refreshes_to
from tests.support.api import CHANNELS, CONFIGS, TOKENS, path_of
from tests.support.kafka import event
from tests.support.waiting import wait_for

HOSTILE = """'"><img src=x onerror=alert(1)>{{7*7}}/../&#"""
SOON = (datetime.now(UTC) + timedelta(days=2)).isoformat()
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def addresses(system):
    """Every page's address, once each table has something in it."""
    api, package = system.api, {"package_id": HOSTILE, "limit_mb": 100, "expires_at": SOON}
    api.publish(event("device", device_id=HOSTILE, packages=[package]))
    named = dict.fromkeys(("channel", "msisdn", "imei", "device_id"), HOSTILE)
    system.add(HOSTILE, "..", labels={HOSTILE: HOSTILE}, packages=[package], **named)
    api.publish(event("carddata", HOSTILE, used_mb=1), event("card_status", HOSTILE, status=HOSTILE))
    api.publish(event("carddata", HOSTILE, used_mb=95))
    system.kafka.publish(event("realname", "x" * 64, verified=HOSTILE))
    system.trip("storm", held=1)
    api.put(CHANNELS + path_of(HOSTILE, "")[5:], {"batch_size": 2}).expect(200)
    api.put(f"/api/admin/exemptions{path_of(HOSTILE)[4:]}", {"until": SOON}).expect(202)
    for path, body in {
        CONFIGS: {"name": HOSTILE, "carrier": HOSTILE},
        "/api/admin/shadow/enter": {"channel": HOSTILE},
        "/api/admin/guard/raises": {"channel": HOSTILE, "stops": 9},
        "/api/admin/polling-alert-rules": {"name": HOSTILE, "metric": "held_stops", "threshold": 0},
        "/api/admin/data-cleanup/trigger": {"table_name": "usage_days"},
        "/api/admin/bulk/recount/preview": {"all": True, "since": "2026-01-01T00:00:00Z", "until": SOON},
    }.items():
        api.post(path, body).expect(200)
    receiver = {"name": HOSTILE, "kind": "wecom", "url": system.sandbox.url, "enabled": False}
    api.post("/api/admin/polling-alert-receivers", receiver).expect(200)
    api.act("stop", "..")
    api.prioritise(HOSTILE)
    task = api.trigger("batch", card_ids=[HOSTILE, HOSTILE[1:]])
    bulk = api.post("/api/admin/bulk/stop/preview", {"filters": {"label": HOSTILE}}).expect(200)
    wait_for(lambda: api.task(task["id"])["finished_at"] and api.card("..")["pending_command"])
    wait_for(lambda: api.get("/api/admin/dead-letters").data["total"] and api.card(HOSTILE)["exempt_until"])
    ids = {"/card": HOSTILE, "/device": HOSTILE, "/task": task["id"], "/bulk-operation": bulk["id"]}
    return [page_of(ids[page.path], page.path[1:]) if page.path in ids else page.path for page in PAGES]


@pytest.mark.parametrize(("locale", "options"), [("en-GB", {}), ("zh-CN", {"viewport": PHONE})], ids=["en", "zh phone"])
def test_every_page_is_whole_fits_and_shows_the_brakes(open_console, addresses, locale, options):
    page = open_console("admin", locale=locale, **options)
    for address in addresses:
        assert page.goto(address).status == 200, address
        assert page.locator("html").get_attribute("lang")[:2] == locale[:2]
        assert page.locator("main [role=alert], img[src=x]").count() == 0, address
        assert page.locator("#banners .red, #banners .amber").count() == 2, address
        assert HOSTILE in page.locator("#banners").inner_text()
        for width in (page.viewport_size["width"], PHONE["width"]):
            was = page.viewport_size
            page.set_viewport_size(PHONE | {"width": width})
            assert page.evaluate("document.documentElement.scrollWidth") <= width, address
            page.set_viewport_size(was)


def test_hostile_text_stays_text_and_any_id_has_a_page(open_console, addresses):
    page = open_console("operator")
    page.goto("/cards")
    page.get_by_role("link", name="..", exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Card ..")
    page.get_by_role("searchbox").fill(HOSTILE)
    page.keyboard.press("Enter")
    page.get_by_role("link", name=HOSTILE).first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Card {HOSTILE}")
    expect(page.locator("#usage-plot canvas")).to_be_visible()

    press(page, "Correct usage")
    answer(page, used_mb="12.5")
    refreshes_to(page.locator("#packages"), "12.5 MB")


def test_every_button_opens_its_dialog(open_console, addresses):
    page, opened = open_console("admin", locale="zh-CN", viewport=PHONE), set()
    for address in [*addresses, page_of("storm-0")]:
        page.goto(address)
        paths = page.locator("[hx-post^='/ask/']").evaluate_all("all => all.map(each => each.getAttribute('hx-post'))")
        for path in set(paths) - opened:
            page.locator(f"[hx-post='{path}']").first.dispatch_event("click")
            dialog = page.get_by_role("dialog")
            expect(dialog.get_by_role("heading")).to_be_visible()
            assert dialog.locator("[role=alert], img").count() == 0, dialog.inner_text()
            assert dialog.evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth"), path
            page.keyboard.press("Escape")
            opened.add(path)
    # These need a state that this fleet is not in.
    unseen = {"release_all", "undo_bulk", "cancel_task", "close_item", "unexempt_device"}
    assert {f"/ask/{name}" for name, action in ACTIONS.items() if not (action.at_once or name in unseen)} <= opened


def test_a_viewer_sees_no_button_that_would_be_refused(open_console, addresses):
    page = open_console("viewer")
    closed = {"/import", "/audit", "/tokens"}
    for address in set(addresses) - closed:
        page.goto(address)
        assert set(page.locator("main button").all_inner_texts()) <= {"Filter"}, address
        assert page.locator(", ".join(f"[href='{path}']" for path in closed) + ", [type=checkbox]").count() == 0
    assert {page.request.get(path).status for path in closed} == {403}


def test_a_link_signs_in_once_and_only_on_a_click(system, open_console, errors):
    link = system.api.post("/api/admin/sign-in-links").expect(200)["path"]
    previewer, owner = open_console(None), open_console(None)
    for page in (previewer, owner):
        page.goto(link)
        expect(page).to_have_url("/sign-in")

    press(owner, "Continue to the console")
    expect(owner.locator("#menu footer")).to_contain_text("admin")
    assert owner.evaluate("document.cookie") == ""
    press(previewer, "Continue to the console")
    expect(previewer.get_by_role("alert")).to_contain_text("That link has been used")
    assert "403" in errors.pop()


def test_an_open_page_says_when_it_is_cut_off_or_signed_out(system, open_console, errors):
    page = open_console("viewer")
    trouble = page.locator("#trouble")
    page.context.set_offline(True)
    refreshes_to(trouble, "Cannot reach simwarden")
    expect(page.locator("#tiles")).to_be_visible()
    page.context.set_offline(False)
    refreshes_to(trouble.locator("span"), re.compile("^$"))
    expect(trouble).to_be_hidden()

    system.api.delete(f"{TOKENS}/{page.locator('#menu footer strong').inner_text()}").expect(200)
    refreshes_to(trouble, "Your session has ended.")
    trouble.get_by_role("link", name="Sign in").click()
    expect(page.get_by_label("Token")).to_be_visible()
    errors.clear()
