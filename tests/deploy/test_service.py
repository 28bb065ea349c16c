"""Supervision, on processes that are quicker to start than servers."""

import signal
import sys

import psutil
import pytest
from structlog.testing import capture_logs

from deploy.stack.service import Service, running
from schemas.settings import SetupError
from tests.support.processes import alive
from tests.support.waiting import wait_for


class Script(Service):
    """Ready once the script has made the file named by $1."""

    name = "script"

    def __init__(self, script, mark):
        super().__init__()
        self.script, self.mark = script, mark

    def _launch(self):
        return self._spawn(["/bin/sh", "-c", self.script, "script", self.mark])

    def _is_ready(self):
        return self.mark.exists()

    def _last_words(self):
        return "It said nothing."


def test_restarts_back_off(tmp_path):
    service = Script('[ -e "$1" ] && exit 3; touch "$1"; exec sleep 600', tmp_path / "mark")
    with capture_logs() as logs, running([service]):
        psutil.Process(service.pid).kill()
        wait_for(lambda: len(logs) >= 3)
    assert [entry["in_s"] for entry in logs[:3]] == [0.25, 0.5, 1]
    assert logs[1]["cause"] == "script exited with status 3. It said nothing."


def test_one_that_fails_to_start_takes_the_others_down(tmp_path):
    steady = Script('touch "$1"; exec sleep 600', tmp_path / "steady")
    with pytest.raises(SetupError, match="status 3"), running([steady, Script("exit 3", tmp_path / "never")]):
        pass
    assert steady.mark.exists()
    assert steady.pid is None


def test_a_paused_process_still_stops_cleanly(tmp_path):
    service = Script("""trap 'rm "$1"; exit' TERM; touch "$1"; sleep 600 & wait""", tmp_path / "mark")
    with running([service]):
        psutil.Process(service.pid).suspend()
    assert not service.mark.exists()


def test_a_paused_child_does_not_outlive_its_killed_parent(start_process):
    program = "from deploy.stack.tether import Child; child = Child(['sleep', '600']); print(child.process.pid)"
    parent = start_process([sys.executable, "-uc", f"{program}; child.wait()"], {})
    child = psutil.Process(int(wait_for(parent.log)))
    child.send_signal(signal.SIGSTOP)
    parent.kill()
    wait_for(lambda: not alive([child]))
