"""The processes that a test starts."""

import os
import select
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from deploy.stack.tether import Child
from tests.support.forking import Fork


class Process:
    """A process that a test started. Nothing restarts it, and it cannot outlive the test run."""

    def __init__(self, command, env, log_file):
        self.log_file = log_file
        self._process, self._clean_up = self._start(command, _environment(env))
        self.pid = self._process.pid

    def _start(self, command, env, **options):
        with self.log_file.open("wb") as log:
            child = Child(command, env=env, cwd=self.log_file.parent, stdout=log, stderr=subprocess.STDOUT, **options)
        return child.process, child.wait

    def poll(self):
        """The exit status, or None while it runs."""
        return self._process.poll()

    def wait(self, timeout_s=60):
        return self._process.wait(timeout_s)

    def send_signal(self, number):
        self._process.send_signal(number)

    def kill(self):
        """SIGKILL it, and wait until it is gone."""
        self.send_signal(signal.SIGKILL)
        return self.wait()

    def terminate(self):
        """SIGTERM it, wait until it is gone, and return its exit status."""
        self.send_signal(signal.SIGTERM)
        self.resume()
        return self.wait()

    def pause(self):
        self.send_signal(signal.SIGSTOP)

    def resume(self):
        self.send_signal(signal.SIGCONT)

    def log(self):
        """Standard output and standard error so far."""
        return self.log_file.read_text(errors="replace")

    def close(self):
        self.kill()
        self._clean_up()

    def __repr__(self):
        return f"<{self.log_file.stem}, pid {self.pid}>"


class Roles(Process):
    """`simwarden run` with these roles. `program` is a command that stands in for `simwarden`."""

    def __init__(self, roles, env, log_file, program=None):
        self._program = program
        self._ready = False
        self._ready_fd, self._their_fd = os.pipe()
        super().__init__(["run", *roles], env, log_file)
        os.close(self._their_fd)

    def _start(self, arguments, env):
        log, theirs = self.log_file, self._their_fd
        if self._program:
            return super()._start([*self._program, *arguments, f"--ready-fd={theirs}"], env, pass_fds=[theirs])
        fork = Fork(arguments, env=env, cwd=log.parent, stdout_file=log, stderr_file=log, ready_fd=theirs)
        return fork, fork.tether.cut

    def wait_ready(self, timeout_s=60):
        """Block until the roles are ready. Returns the process, so that it can follow `spawn(...)`."""
        if not self._ready:
            assert select.select([self._ready_fd], [], [], timeout_s)[0], f"{self} was not ready in {timeout_s} s"
            assert os.read(self._ready_fd, 64), f"{self} exited before it was ready:\n{self.log()[-3000:]}"
            self._ready = True
        return self

    def close(self):
        super().close()
        os.close(self._ready_fd)


def simwarden(env, *arguments, cwd=None):
    """Run a command to its end, and return what `subprocess.run` would, as text."""
    with tempfile.TemporaryDirectory() as folder:
        out, errors = Path(folder, "out"), Path(folder, "errors")
        fork = Fork(arguments, env=_environment(env), cwd=cwd or Path.cwd(), stdout_file=out, stderr_file=errors)
        try:
            return subprocess.CompletedProcess(fork.args, fork.wait(120), out.read_text(), errors.read_text())
        finally:
            fork.tether.cut()


def _environment(env):
    return {name: value for name, value in (os.environ | env).items() if value is not None}


def alive(processes):
    """Those of some psutil processes that still run. A container may never reap an orphan, so zombies do not count."""
    running = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running
