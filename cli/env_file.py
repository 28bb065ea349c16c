"""DIR/env: the settings with which another process joins a running `up`. It exists only while `up` is ready."""

import json
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pydantic import SecretStr

from deploy.stack.folder import DataFolder, write_private
from deploy.stack.tether import Tether
from schemas.settings import PREFIX, Settings, SetupError

_MARK = f"{PREFIX}API_URL="


def chosen_variables(settings: Settings) -> dict[str, str]:
    """The settings that the user chose, except for their own Kafka, and the two on which all processes must agree."""
    variables = {}
    names = {name for name in settings.model_fields_set if not name.startswith("kafka_")}
    names |= {"topic_prefix", "partitions"}
    for name, value in settings.model_dump(mode="json", include=names, exclude_none=True).items():
        if isinstance(getattr(settings, name), SecretStr):
            value = settings.need(name)
        variables[PREFIX + name.upper()] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return variables


def remove_stale_env_file(folder: DataFolder) -> None:
    """A power cut leaves one behind."""
    path = folder.path / "env"
    if path.exists() and not (path.is_file() and _MARK.encode() in path.read_bytes()):
        raise SetupError(f"{path} is not simwarden's, and would be replaced. Move it, or choose another --data-dir.")
    path.unlink(missing_ok=True)


@contextmanager
def env_file(folder: DataFolder, variables: Mapping[str, str], api_url: str) -> Iterator[Path]:
    path = folder.path / "env"
    # The tether holds the folder's lock, so it can never remove the next run's file.
    remover = Tether('rm -f -- "$1"', path, pass_fds=[folder.lock_fd])
    try:
        lines = [f"{name}={shlex.quote(value)}\n" for name, value in sorted(variables.items())]
        write_private(path, f"{_MARK}{shlex.quote(api_url)}\n" + "".join(lines))
        yield path
    finally:
        remover.cut()


def read_env_file(data_dir: Path) -> dict[str, str] | None:
    """None unless an `up` is ready there. It is quoted for a shell, whose quotes and backslashes dotenv misreads."""
    path = data_dir.expanduser() / "env"
    try:
        if not path.is_file():
            return None
        assignments = shlex.split(path.read_bytes().decode())
    except (OSError, ValueError) as error:
        raise SetupError(f"Cannot read {path}: {error}") from None
    return {name: value for name, _, value in (each.partition("=") for each in assignments)}
