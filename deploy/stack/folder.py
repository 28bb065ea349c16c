"""The data folder: its lock, and the ports and secrets that are kept with the data."""

import fcntl
import json
import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from deploy.stack.ports import free_port
from schemas.settings import SetupError

# The servers of a run that was just killed hold the lock for a moment longer.
_LOCK_WAIT_S = 2


class DataFolder:
    """A folder that this process has to itself. `path` is the user's, and `servers` inside it is private."""

    def __init__(self, path: Path, lock_fd: int) -> None:
        self.path = path
        self.servers = path / "servers"
        self.lock_fd = lock_fd
        self._file = self.servers / "remembered.json"
        try:
            self._values: dict[str, str] = json.loads(self._file.read_bytes()) if self._file.exists() else {}
        except ValueError as error:
            raise SetupError(f"{self._file} is damaged ({error}). Restore it from a backup.") from None

    def remember(self, name: str, first_value: Callable[[], str]) -> str:
        """The value that `name` has had since the first time that it was asked for."""
        if name not in self._values:
            self._save(name, first_value())
        return self._values[name]

    def secret(self, name: str) -> str:
        return self.remember(name, lambda: secrets.token_hex(24))

    def port(self, name: str) -> int:
        """A free port: the last run's if possible, so that addresses already handed out stay valid."""
        key = f"{name}-port"
        taken = {int(value) for other, value in self._values.items() if other.endswith("-port")}
        port = free_port(int(self._values.get(key, 0)), taken)
        if self._values.get(key) != str(port):
            self._save(key, str(port))
        return port

    def _save(self, name: str, value: str) -> None:
        self._values[name] = value
        write_private(self._file, json.dumps(self._values, indent=2) + "\n")


def default_folder(demo: bool) -> Path:
    return platformdirs.user_data_path("simwarden") / ("demo" if demo else "live")


@contextmanager
def claim_folder(path: Path) -> Iterator[DataFolder]:
    """Create the folder if it is missing, and lock it. Refuses one that is in use."""
    path = path.expanduser().resolve()
    servers = path / "servers"
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        servers.mkdir(mode=0o700, exist_ok=True)
        if servers.lstat().st_uid != os.geteuid():
            raise SetupError(f"{servers} belongs to another user. Run as that user, or choose another --data-dir.")
        lock = (servers / "lock").open("a")
    except OSError as error:
        raise SetupError(
            f"Cannot use {path} as the data folder: {error.strerror}. Choose another --data-dir."
        ) from None
    with lock:
        deadline = time.monotonic() + _LOCK_WAIT_S
        while not try_lock(lock.fileno()):
            if time.monotonic() > deadline:
                raise SetupError(f"{path} is in use by another simwarden. Stop that one, or choose another --data-dir.")
            time.sleep(0.05)
        yield DataFolder(path, lock.fileno())


def try_lock(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step, with one that only its owner can read."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, prefix=".", delete=False) as draft:
        draft.write(text)
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).replace(path)
