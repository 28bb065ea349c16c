"""Runs `simwarden` as a fork of a process that has imported it already. Imports are most of what a start costs.

The tests of the command line, of `up` and of the docs start it afresh, as its users do.
"""

import gc
import multiprocessing
import multiprocessing.connection
import os
import subprocess
import sys
import threading
from contextlib import suppress

from cli.main import main
from deploy.stack.tether import Tether

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["cli.main", "cli.run", "cli.recovery", "agents.cards.role", "agents.gateway.role", "agents.projector", "api.role"]
)
# An exit status can be read only once, and starting one process reads those of all the others.
_STATUSES = threading.Lock()


class Fork:
    """As much of `subprocess.Popen` as the tests use. `ready_fd` stays the caller's to close."""

    def __init__(self, arguments, *, env, cwd, stdout_file, stderr_file, ready_fd=None):
        self.args = [str(argument) for argument in arguments]
        self.tether = Tether("kill -s KILL 0")
        ready = None if ready_fd is None else multiprocessing.connection.Connection(os.dup(ready_fd))
        for path in (stdout_file, stderr_file):
            path.write_bytes(b"")
        given = (self.args, env, cwd, self.tether.group, stdout_file, stderr_file, ready)
        self._process = _CONTEXT.Process(target=_become_simwarden, args=given, daemon=True)
        with _STATUSES:
            self._process.start()
        self.pid = self._process.pid
        if ready:
            ready.close()

    def poll(self):
        with _STATUSES:
            return self._process.exitcode

    def wait(self, timeout_s):
        if self.poll() is None and not multiprocessing.connection.wait([self._process.sentinel], timeout_s):
            raise subprocess.TimeoutExpired(self.args, timeout_s)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


def _become_simwarden(arguments, env, cwd, group, stdout_file, stderr_file, ready):
    gc.freeze()  # or a collection would copy every page that it shares
    os.setpgid(0, group)
    for number, path in ((1, stdout_file), (2, stderr_file)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["simwarden", *arguments, *([f"--ready-fd={ready.fileno()}"] if ready else [])]
    # A fork leaves out these two steps of the interpreter's exit, and each can write to the log.
    try:
        main()
    except Exception:  # noqa: BLE001
        sys.excepthook(*sys.exc_info())
        sys.exit(1)
    finally:
        gc.collect()
