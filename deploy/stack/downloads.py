"""Fetches the servers' programs into the cache, once. With a full cache it uses no network and writes nothing."""

import asyncio
import fcntl
import hashlib
import os
import platform
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import track

from deploy.stack.folder import try_lock
from deploy.stack.settings import DownloadSettings
from schemas.settings import PREFIX, SetupError

CONDA_PACKAGES = ("postgresql==18.6", "redis-server==8.8.0", "openjdk==21.0.10")
# Upgrade only to a release that fixes KAFKA-20734. 4.4.0 skips a transaction's markers on a partition that has no
# leader, as in a restart, and readers then wait behind that transaction for ever.
MAVEN_PACKAGES = ("org.apache.kafka:kafka_2.13:4.1.1", "org.slf4j:slf4j-simple:1.7.36")

_TIMEOUT_S = 60
_console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


@dataclass(frozen=True)
class Programs:
    bin: Path
    kafka_jars: Path


@dataclass(frozen=True)
class _Download:
    title: str
    folder_name: str
    mirror_setting: str
    install: Callable[[DownloadSettings, Path], None]


def fetch_programs(settings: DownloadSettings) -> Programs:
    servers = fetch_from_conda(settings, "PostgreSQL, Redis and Java (250 MB)", CONDA_PACKAGES)
    kafka = _Download("Kafka (45 MB)", _folder_name("kafka", MAVEN_PACKAGES), "MAVEN_MIRROR", _install_kafka)
    return Programs(bin=servers / "bin", kafka_jars=_fetch(settings, kafka))


def fetch_from_conda(settings: DownloadSettings, title: str, packages: Sequence[str]) -> Path:
    install = partial(_install_conda, packages)
    return _fetch(settings, _Download(title, _folder_name("conda", packages), "CONDA_MIRROR", install))


def _folder_name(kind: str, packages: Sequence[str]) -> str:
    return f"{kind}-{hashlib.sha256(repr((platform.machine(), packages)).encode()).hexdigest()[:12]}"


def _fetch(settings: DownloadSettings, download: _Download) -> Path:
    target = settings.cache_dir.expanduser().resolve() / download.folder_name
    # A marker, where a rename would be usual, because conda writes the folder's path into the programs.
    complete = target / ".complete"
    with _cache_errors(target.parent):
        if not complete.exists():
            with _writing(target):
                if not complete.exists():
                    _install(settings, download, target)
                    complete.touch()
    return target


def _install(settings: DownloadSettings, download: _Download, target: Path) -> None:
    _console.print(f"Downloading {download.title} to {target.parent}. This happens once.")
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir()
    try:
        download.install(settings, target)
    except Exception as error:  # Neither library gives its errors a common base.
        cause = re.sub(r"//[^/@\s]+@", "//", " ".join(str(error).split()))[:400]
        raise SetupError(
            f"Could not download {download.title}. Check the network and the disk, or set "
            f"{PREFIX}{download.mirror_setting}, and run this again. The cause: {cause}"
        ) from error


@contextmanager
def _cache_errors(cache: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(f"Cannot use {cache} for downloads: {error.strerror}. Set {PREFIX}CACHE_DIR.") from None


@contextmanager
def _writing(target: Path) -> Iterator[None]:
    # Root's PostgreSQL runs as another user, who must be able to read the programs and not to change them.
    umask = os.umask(0o022)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.with_suffix(".lock").open("a") as lock:
            if not try_lock(lock.fileno()):
                _console.print("Waiting for another simwarden to finish its download.")
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    finally:
        os.umask(umask)


def _install_conda(wanted: Sequence[str], settings: DownloadSettings, target: Path) -> None:
    import rattler

    # rattler checks each package's hash and keeps only whole ones, so the next try goes on from there.
    packages = target.with_suffix(".packages")
    client = rattler.Client.default_client()

    async def install() -> None:
        records = await rattler.solve(
            [settings.conda_mirror or "conda-forge"],
            wanted,
            gateway=rattler.Gateway(cache_dir=packages / "index", client=client, show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, target, cache_dir=packages, client=client, execute_link_scripts=False)

    asyncio.run(install())
    shutil.rmtree(packages)


def _install_kafka(settings: DownloadSettings, target: Path) -> None:
    from jgo.constants import MAVEN_CENTRAL_URL
    from jgo.maven import MavenContext
    from jgo.parse import Coordinate

    # jgo would trust a half-written file left by an earlier try, so each try has a repository of its own.
    with tempfile.TemporaryDirectory(dir=target) as repository:
        mirror = (settings.maven_mirror or MAVEN_CENTRAL_URL).rstrip("/")
        maven = MavenContext(repo_cache=Path(repository), remote_repos={"central": mirror}, timeout=_TIMEOUT_S)
        with _console.status("Listing Kafka's jars"):
            wanted, needed = maven.resolver.resolve(
                [maven.create_dependency(Coordinate.parse(package)) for package in MAVEN_PACKAGES]
            )
        dependencies = [*wanted, *(each for each in needed if each.scope in ("compile", "runtime"))]
        for dependency in track(dependencies, "Kafka's jars", console=_console, transient=True):
            jar = dependency.artifact.resolve()
            # jgo only warns of a wrong checksum.
            with zipfile.ZipFile(jar) as archive:
                if archive.testzip():
                    raise zipfile.BadZipFile(f"{jar.name} is damaged")
            jar.rename(target / jar.name)
