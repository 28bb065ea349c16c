"""Runs the recovery commands, on the servers in the settings or on those of a data folder."""

import logging
import os
import signal
import sqlite3
from collections.abc import Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import asyncpg
import uvloop
from redis import RedisError

from agents.recovery.archive import open_archive
from agents.recovery.backup import back_up
from agents.recovery.rebuild import rebuild
from agents.recovery.repartition import repartition
from agents.recovery.restore import restore_all, restore_database
from cli.dialogue import counted, say
from cli.env_file import read_env_file
from cli.logs import configure_logs
from deploy.stack.downloads import fetch_programs
from deploy.stack.folder import claim_folder
from deploy.stack.servers import running_stack
from deploy.stack.settings import load_download_settings
from schemas.settings import PREFIX, Settings, SetupError, load_settings
from stores.postgres import OUTAGES, DatabaseUnavailableError
from stores.presence import while_postgres_answers
from streams.offsets import OffsetsUnavailableError
from streams.publisher import PublishError
from streams.transactions import CommitTimeoutError

_Result = TypeVar("_Result")

# A server that goes away or refuses, or a disk that is full.
_MISHAPS = (
    *OUTAGES,
    asyncpg.PostgresError,
    DatabaseUnavailableError,
    OffsetsUnavailableError,
    PublishError,
    CommitTimeoutError,
    RedisError,
    sqlite3.OperationalError,
)


def run_backup(path: Path, data_dir: Path | None) -> None:
    with _installation(data_dir) as settings:
        manifest = _run(back_up(settings, path))
    size_mb = path.stat().st_size / 1e6
    say(f"Backed up {manifest.topic_prefix} to {path} ({size_mb:,.1f} MB). It holds secrets, so keep it private.")


def run_restore(path: Path, data_dir: Path | None, *, database_only: bool, replace: bool) -> None:
    restore = restore_database if database_only else restore_all
    with open_archive(path) as archive, _installation(data_dir, may_be_new=not database_only) as settings:
        left_out = _run(while_postgres_answers(settings, restore(settings, archive, replace=replace)))
    manifest = archive.manifest
    say(f"Restored the backup of {manifest.topic_prefix} from {manifest.taken_at.isoformat(timespec='seconds')}.")
    if left_out:
        say(f"These tables are not simwarden's, and were left out: {', '.join(left_out)}.")
    if not database_only and manifest.partitions != settings.partitions:
        _say_to_set(manifest.partitions)
    say("The fleet is in shadow mode, so no command is sent.")
    missed = "Set again what operators changed" if database_only else "Publish the events"
    say(f"{missed} since then, read `simwarden shadow report`, and then run `simwarden shadow leave`.")


def run_rebuild(data_dir: Path | None) -> None:
    with _installation(data_dir) as settings:
        counts = _run(while_postgres_answers(settings, rebuild(settings)))
    say(f"Rebuilt {counted(counts['card'])} and {counted(counts['device'], 'device')}.")


def run_repartition(partitions: int, data_dir: Path | None) -> None:
    with _installation(data_dir) as settings:
        moved = _run(while_postgres_answers(settings, repartition(settings, partitions)))
    say(f"The topics have {counted(partitions, 'partition')}, and {counted(moved, 'row')} moved.")
    _say_to_set(partitions)


def _say_to_set(partitions: int) -> None:
    say(f"Start every role with {PREFIX}PARTITIONS={partitions}.")


@contextmanager
def _installation(data_dir: Path | None, *, may_be_new: bool = False) -> Iterator[Settings]:
    """If no `up` is running on the folder, its servers run for the length of the block, without the roles."""
    configure_logs()
    logging.getLogger("agents.projections").setLevel(logging.WARNING)  # racing a running projector is no news
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers stop cleanly and no draft is left
    with ExitStack() as started:
        if data_dir is None:
            pass
        elif joined := read_env_file(data_dir):
            os.environ.update(joined)
        elif may_be_new or (data_dir.expanduser() / "servers").is_dir():
            folder = started.enter_context(claim_folder(data_dir))
            stack = started.enter_context(running_stack(fetch_programs(load_download_settings()), folder))
            os.environ.update(stack.variables())
        else:
            raise SetupError(f"{data_dir} is not a folder of simwarden up. Check --data-dir.")
        yield load_settings()


def _run(work: Coroutine[Any, Any, _Result]) -> _Result:
    try:
        return uvloop.run(work)
    except _MISHAPS as error:
        raise SetupError(f"This broke off ({error!r}). Put that right, and run the same command again.") from None
