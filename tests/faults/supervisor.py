"""Keeps a trial's workers running, as a supervisor would in production."""

import threading
from collections import Counter
from itertools import count

from deploy.stack.ports import free_port
from tests.support.api import Api
from tests.support.processes import Roles
from tests.support.stack import variables

ROLES = ("cards", "gateway", "projector", "api")
_RESTART_AFTER_S = 0.5
_SHOWN_LOGS = 10
_SHOWN_CHARACTERS = 800


class Worker(Roles):
    def __init__(self, role, env, log_file, program):
        self.role = role
        self.paused = False
        self.api = None
        if role == "api":
            port = free_port()
            env = env | variables(api_port=port)
            self.api = Api(f"http://127.0.0.1:{port}", env["SIMWARDEN_ADMIN_TOKEN"])
        super().__init__([role], env, log_file, program)

    @property
    def is_serving(self):
        return self.poll() is None and not self.paused and '"event": "ready"' in self.log()


class Supervisor:
    """It starts a process whenever a role has fewer than `wanted`. It never ends one, so a hang shows."""

    def __init__(self, env, logs, commands):
        self.wanted = dict.fromkeys(ROLES, 0)
        # By role and status.
        self.exits = Counter()
        self._env = env
        self._logs = logs
        self._commands = commands
        self._numbers = count(1)
        self._workers = []
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def workers(self, role):
        with self._lock:
            return [worker for worker in self._workers if worker.role == role and worker.poll() is None]

    def serving(self, role):
        return [worker for worker in self.workers(role) if worker.is_serving]

    def is_whole(self, role):
        return len(self.serving(role)) >= self.wanted[role]

    def want(self, **sizes):
        with self._lock:
            self.wanted |= sizes

    def last_words(self):
        """The ends of the logs that were written to last."""
        logs = sorted(self._logs.glob("*.log"), key=lambda log: log.stat().st_mtime)[-_SHOWN_LOGS:]
        return "\n".join(f"--- {log}\n{log.read_text(errors='replace')[-_SHOWN_CHARACTERS:]}" for log in logs)

    def _watch(self):
        while not self._closed.wait(_RESTART_AFTER_S):
            with self._lock:
                for worker in [worker for worker in self._workers if worker.poll() is not None]:
                    self.exits[worker.role, worker.poll()] += 1
                    self._workers.remove(worker)
                    worker.close()
                for role, wanted in self.wanted.items():
                    for _ in range(wanted - sum(worker.role == role for worker in self._workers)):
                        log_file = self._logs / f"{role}-{next(self._numbers)}.log"
                        self._workers.append(Worker(role, self._env, log_file, self._commands.get(role)))

    def close(self):
        self._closed.set()
        self._thread.join()
        for worker in self._workers:
            worker.close()
