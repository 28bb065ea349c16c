"""The backup file: a ZIP archive of a manifest, PostgreSQL's tables, and chunks of Kafka's rows and records."""

import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, TypeVar, cast
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec
from msgspec import Struct

from agents.rules.state import FORMAT
from schemas.settings import SetupError
from stores.dump import Dump, known_migrations
from streams.snapshot import Row

_ARCHIVE_FORMAT = 1
_MANIFEST = "simwarden-backup.json"
_DAMAGE = (BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, KeyError, ValueError)

_Chunk = TypeVar("_Chunk")


class Manifest(Struct):
    taken_at: datetime
    topic_prefix: str
    partitions: int
    database: Dump
    # How many chunks each section has.
    sections: dict[str, int]
    state_format: int = FORMAT
    archive_format: int = _ARCHIVE_FORMAT


class TableChunk(Struct, array_like=True):
    partition: int
    rows: list[Row]


class Draft:
    def __init__(self, file: ZipFile) -> None:
        self._file = file
        self.sections: dict[str, int] = {}

    def open_table(self, table: str) -> BinaryIO:
        return cast(BinaryIO, self._file.open(_table_name(table), "w", force_zip64=True))

    def add(self, section: str, chunk: Struct) -> None:
        index = self.sections.get(section, 0)
        self.sections[section] = index + 1
        self._file.writestr(_chunk_name(section, index), msgspec.msgpack.encode(chunk))

    def finish(self, manifest: Manifest) -> None:
        self._file.writestr(_MANIFEST, msgspec.json.encode(manifest))


class Archive:
    def __init__(self, file: ZipFile, manifest: Manifest) -> None:
        self._file = file
        self.manifest = manifest

    def open_table(self, table: str) -> BinaryIO:
        return cast(BinaryIO, self._file.open(_table_name(table)))

    def chunks(self, section: str, kind: type[_Chunk]) -> Iterator[_Chunk]:
        for index in range(self.manifest.sections.get(section, 0)):
            yield msgspec.msgpack.decode(self._file.read(_chunk_name(section, index)), type=kind)


@contextmanager
def drafting(path: Path) -> Iterator[Draft]:
    """The file gets its name only when it is whole and on disk. Only its owner can read it."""
    _check_free(path)
    try:
        descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".partial")
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None
    try:
        with os.fdopen(descriptor, "wb") as output:
            with ZipFile(output, "w", ZIP_DEFLATED, compresslevel=1) as file:
                yield Draft(file)
            output.flush()
            os.fsync(output.fileno())
        _check_free(path)  # a backup takes a while, and a rename replaces
        Path(partial).rename(path)
    finally:
        Path(partial).unlink(missing_ok=True)


def _check_free(path: Path) -> None:
    if os.path.lexists(path):
        raise SetupError(f"{path} exists already. Choose another name.")


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """Reads all of it first, and refuses a file that is not a whole backup which this version can restore."""
    try:
        source = path.open("rb")
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    with source:
        try:
            file = ZipFile(source)
            manifest = _checked_manifest(file, path)
        except (*_DAMAGE, OSError) as error:
            raise SetupError(f"{path} is damaged, or is not a simwarden backup ({error}).") from None
        with file:
            yield Archive(file, manifest)


def _checked_manifest(file: ZipFile, path: Path) -> Manifest:
    manifest = msgspec.json.decode(file.read(_MANIFEST), type=Manifest)
    is_later = manifest.archive_format > _ARCHIVE_FORMAT or manifest.state_format > FORMAT
    if is_later or not known_migrations().issuperset(manifest.database.migrations):
        raise SetupError(f"A later version of simwarden made {path}. Restore it with that version.")
    names = {_chunk_name(section, index) for section, count in manifest.sections.items() for index in range(count)}
    if missing := names.union(map(_table_name, manifest.database.tables)).difference(file.namelist()):
        raise BadZipFile(f"{min(missing)} is missing")
    if damaged := file.testzip():
        raise BadZipFile(f"{damaged} has a wrong checksum")
    return manifest


def _table_name(table: str) -> str:
    return f"postgres/{table}.tsv"


def _chunk_name(section: str, index: int) -> str:
    return f"kafka/{section}/{index}.msgpack"
