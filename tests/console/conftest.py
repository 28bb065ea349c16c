"""The whole system and one Chromium for each file. Every page that a test opens must log no error."""

import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.system import System
from tests.support.roles import every_role
from tests.support.waiting import TIMEOUT_S

_QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("The console's tests need chromium on PATH.")
    expect.set_options(timeout=TIMEOUT_S * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*_QUIET.split(), "--disable-sync"])


@pytest.fixture(scope="module")
def system(browser, stack, tmp_path_factory):
    """Cards are polled only when a test asks, and a budget is three stops."""
    with every_role(stack, tmp_path_factory.mktemp("console"), partitions=1, guard_floor=3) as roles:
        yield System(roles.api, roles.sandbox, roles.kafka)
        assert "a request failed" not in roles.front.log()
        assert roles.api.token not in roles.front.log()


@pytest.fixture
def errors():
    """What pages have logged, a breach of the content security policy included."""
    logged = []
    yield logged
    assert logged == []


@pytest.fixture
def open_console(browser, system, errors):
    """`open_console("viewer")` gives a page that is signed in with a new token of that role."""
    with ExitStack() as opened:

        def open_as(role, **options):
            page = opened.enter_context(browser.new_context(base_url=system.api.url, **options)).new_page()
            page.clock.install()
            page.set_default_timeout(TIMEOUT_S * 1000)
            page.on(
                "console",
                lambda message: message.type == "error" and errors.append(f"{message.text} {message.location}"),
            )
            page.on("pageerror", lambda error: errors.append(str(error)))
            if role:
                page.goto("/")
                page.locator("[name=token]").fill(system.api.as_role(role).token)
                page.keyboard.press("Enter")
                page.wait_for_url("/")
            return page

        yield open_as
