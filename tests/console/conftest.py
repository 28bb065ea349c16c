"""The whole system and one Chromium for each file. Every page that a test opens must log no error."""

import os
import shutil
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.system import System
from tests.support.api import CONFIGS, api_of
from tests.support.kafka import Kafka
from tests.support.stack import SIMWARDEN, Process, fresh_installation, sandbox_in_thread, settings_from, variables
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
    logs = tmp_path_factory.mktemp("console")
    with ExitStack() as opened:
        env = opened.enter_context(fresh_installation(stack)) | variables(api_port=0, partitions=1, guard_floor=3)
        sandbox = opened.enter_context(sandbox_in_thread())
        kafka = opened.enter_context(closing(Kafka(settings_from(env))))

        def start(*roles):
            process = Process([*SIMWARDEN, "run", *roles], env | sandbox.env, logs / roles[0], ready_option=True)
            return opened.enter_context(closing(process))

        front, workers = start("api", "projector"), start("cards", "gateway")
        api = api_of(front, env)
        workers.wait_ready()
        for config in api.get(CONFIGS).data["items"]:
            api.delete(f"{CONFIGS}/{config['id']}").expect(200)
        yield System(api, sandbox, kafka)
        assert "a request failed" not in front.log()
        assert api.token not in front.log()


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
