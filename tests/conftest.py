"""Fixtures for every test. The servers start when a test first needs them, so pure tests need none."""

import gc
import os
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import pytest

from cli.open_files import allow_many_connections
from deploy.stack.downloads import fetch_programs
from deploy.stack.folder import claim_folder
from deploy.stack.kafka import LIGHT_LOAD_OPTIONS
from deploy.stack.kafka import Kafka as Broker
from deploy.stack.servers import running_stack
from deploy.stack.settings import DownloadSettings, load_download_settings
from schemas.settings import PREFIX, Settings, SetupError
from tests.support.kafka import Kafka
from tests.support.processes import Process, Roles
from tests.support.stack import fresh_installation, sandbox_in_thread, settings_from, variables

_DOWNLOADS = pytest.StashKey[DownloadSettings]()
_PROCESSES = pytest.StashKey[list[Process]]()
_SHOWN_LOG_CHARACTERS = 8000

# The jars are the ones whose checksums we know, so a test's broker need not verify their code at every start.
Broker.java_options += (*LIGHT_LOAD_OPTIONS, "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote")
# Some tests hold both ends of over a thousand calls.
allow_many_connections()


def pytest_configure(config):
    """Hide the developer's settings, which may name real servers. Only the mirrors and the cache still count."""
    config.stash[_DOWNLOADS] = load_download_settings()
    for name in [name for name in os.environ if name.upper().startswith(PREFIX)]:
        del os.environ[name]


def pytest_collection_finish(session):
    """Download before any test starts, where progress shows and no time limit runs."""
    gc.freeze()  # or every full collection walks all that has been imported
    if not session.config.option.collectonly and any("programs" in item.fixturenames for item in session.items):
        with suppress(SetupError):  # the tests that need the servers will report it, and the rest can run
            fetch_programs(session.config.stash[_DOWNLOADS])


@pytest.fixture(autouse=True)
def _away_from_dotenv(monkeypatch, _empty_folder):
    """Settings are also read from .env in the working folder, by this process and by those that it starts."""
    monkeypatch.chdir(_empty_folder)


@pytest.fixture(scope="session")
def _empty_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cwd")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for process in item.stash.get(_PROCESSES, []):
            report.sections.append((f"Log of {process}", process.log()[-_SHOWN_LOG_CHARACTERS:]))
    return report


@pytest.fixture(scope="session")
def download_settings(pytestconfig):
    return pytestconfig.stash[_DOWNLOADS]


@pytest.fixture(scope="session")
def programs(download_settings):
    return fetch_programs(download_settings)


@pytest.fixture(scope="session")
def stack(programs):
    """The servers of `simwarden up`. `stack.kafka`, `.postgres` and `.redis` can `stop`, `kill` and `start`."""
    with (
        tempfile.TemporaryDirectory(prefix="simwarden-test-") as path,
        claim_folder(Path(path)) as folder,
        running_stack(programs, folder) as running,
    ):
        yield running


@pytest.fixture
def env(stack):
    """SIMWARDEN_* variables for this test alone. Its topics do not exist yet, and its database is empty."""
    with fresh_installation(stack) as values:
        yield values


@pytest.fixture
def settings(env) -> Settings:
    return settings_from(env)


@pytest.fixture
def start_process(request, tmp_path_factory):
    """`start_process(command, env)` runs any command. It ends with the test, and a failure shows its log."""
    processes = request.node.stash[_PROCESSES] = []
    logs = tmp_path_factory.mktemp("logs")

    def start(command, env, name="process", kind=Process, **options):
        processes.append(kind(command, env, logs / f"{name}-{len(processes) + 1}.log", **options))
        return processes[-1]

    yield start
    for process in processes:
        process.close()


@pytest.fixture
def spawn(env, start_process):
    """`spawn("cards", session_timeout_s=2)` starts `simwarden run cards` on `env`, and does not wait for it."""

    def start(*roles, **extra_env):
        return start_process(roles, env | variables(**extra_env), "-".join(roles), Roles)

    return start


@pytest.fixture
def sandbox():
    with sandbox_in_thread() as running:
        yield running


@pytest.fixture
def kafka(settings):
    with closing(Kafka(settings)) as topics:
        yield topics
