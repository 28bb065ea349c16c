"""Runs each page's examples as its reader would, in one shell, against one demo. CONTRIBUTING.md says how."""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import closing, nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from cli.env_file import read_env_file
from cli.subcommands import SIMWARDEN
from deploy.sandbox.client import SandboxClient
from tests.docs.pages import PAGES, ROOT
from tests.support.processes import Process
from tests.support.stack import variables
from tests.support.waiting import wait_for

BENCHMARKS = ("docs/performance.md", "docs/sizing.md")
JOIN = "set -a; . ~/.local/share/simwarden/demo/env; set +a"
PRELUDE = r"""
set -euo pipefail
trap 'echo "This failed: $BASH_COMMAND" >&2' ERR
curl() { command curl --fail-with-body --no-progress-meter "$@"; }
sleep() { :; }  # a reader's pause, where we wait for the output itself
must_print() {
    local deadline=$((SECONDS + 60)) printed line
    until printed=$(eval "$1" 2>&1) && (for line in "${@:2}"; do [[ $printed == *"$line"* ]] || exit; done); do
        ((SECONDS < deadline)) || { printf 'Expected: %s\n' "${@:2}"; echo "Printed: $printed"; exit 1; }
        command sleep 0.1
    done
}
"""


def script_of(page):
    steps = []
    for block in page.blocks():
        if block.is_excused:
            continue
        if block.language == "python":
            steps.append(shlex.join([sys.executable, "-c", block.code]))
        elif block.language == "sh" and block.prints:
            *first, last = block.code.splitlines()
            steps += [*first, shlex.join(["must_print", last, *block.prints])]
        elif block.language == "sh":
            steps.append(block.code)
    return "\n".join(steps)


@pytest.fixture(scope="module")
def reader(programs, download_settings, tmp_path_factory):
    """The environment of someone who has installed simwarden, and started the demo."""
    home = tmp_path_factory.mktemp("home")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = {"HOME": str(home), "XDG_DATA_HOME": str(home / ".local/share"), "PATH": path}
    cache = variables(cache_dir=download_settings.cache_dir)
    with closing(Process([*SIMWARDEN, "up", "--demo", "--port", "0"], env | cache, home / "up.log")) as demo:
        wait_for(lambda: "simwarden is ready" in demo.log() or demo.poll() is not None, 120)
        assert demo.poll() is None, demo.log()
        yield os.environ | env


@pytest.fixture
def run(reader, tmp_path):
    """Runs a script in a folder that stands for the clone."""
    shutil.copytree(ROOT / "deploy/docker", tmp_path / "deploy/docker", ignore=shutil.ignore_patterns(".env"))
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/simwarden").symlink_to(shutil.which("simwarden", path=reader["PATH"]))

    def run_script(script):
        command = ["bash", "-c", PRELUDE + script]
        return subprocess.run(command, env=reader, cwd=tmp_path, input="y\n" * 50, capture_output=True, text=True)

    return run_script


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if name not in BENCHMARKS and script_of(page)])
def test_a_page_works_as_written(run, name):
    # A README stands alone. The guides assume the line that docs/embedded-stack.md gives.
    done = run(f"{JOIN if name.startswith('docs/') else ''}\n{script_of(PAGES[name])}")
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


def test_the_demo_stops_and_starts_its_own_cards_meanwhile(reader):
    joined = read_env_file(Path(reader["XDG_DATA_HOME"], "simwarden/demo"))
    sandbox = SandboxClient(joined["SIMWARDEN_GATEWAY_URL"], joined["SIMWARDEN_GATEWAY_TOKEN"])
    written = "".join(page.text for page in PAGES.values())

    def done():
        calls = [call for call in sandbox.calls(acted=True) if call["iccids"][0] not in written]
        return {(call["kind"], call["reason"]) for call in calls}

    wanted = {(action, reason) for action in ("stop", "start") for reason in ("not_realname", "traffic_exhausted")}
    wait_for(lambda: done() >= wanted, 120)


@pytest.mark.parametrize("mistake", ['curl "$SIMWARDEN_API_URL/api/cards"', "simwarden explain nobody | cat"])
def test_an_example_that_fails_fails_its_page(run, mistake):
    assert run(f"{JOIN}\n{mistake}\ntrue").returncode != 0


async def test_the_gateway_adapter_with_a_stand_in_for_the_vendor(monkeypatch):
    client = AsyncMock()
    client.look_up.side_effect = [[SimpleNamespace(iccid="8986", fields={"verified": True})], TimeoutError]
    client.switch.side_effect = [None, PermissionError("barred")]
    vendor = SimpleNamespace(
        Client=lambda url, token: nullcontext(client), TooManyRequests=TimeoutError, Refused=PermissionError
    )
    monkeypatch.setitem(sys.modules, "vendor_sdk", vendor)
    adapter = {}
    exec(next(block.code for block in PAGES["docs/gateway.md"].blocks() if block.language == "python"), adapter)

    query = {"task_type": "realname", "iccids": ["8986"]}
    command = {"iccid": "8986", "action": "stop", "command_id": "4:1"}
    async with adapter["connect"]("http://127.0.0.1", "token") as carrier:
        assert await carrier.query(query) == {"results": [{"iccid": "8986", "verified": True}]}
        assert (await carrier.query(query))["busy"]
        assert await carrier.command(command) == {"ok": True}
        assert await carrier.command(command) == {"ok": False, "error": "barred"}
