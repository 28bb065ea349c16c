"""The download cache, against a small mirror on loopback."""

import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from sys import executable

import pytest

from deploy.stack.downloads import MAVEN_PACKAGES, fetch_programs
from deploy.stack.settings import DownloadSettings, load_download_settings
from schemas.settings import SetupError
from tests.support.stack import variables
from tests.support.waiting import wait_for

FETCH = """
from deploy.stack.downloads import fetch_programs
from deploy.stack.settings import load_download_settings
fetch_programs(load_download_settings())
"""


def maven_files():
    jar = io.BytesIO()
    with zipfile.ZipFile(jar, "w") as archive:
        archive.writestr("Main.class", b"x" * 100_000)
    for package in MAVEN_PACKAGES:
        group, name, version = package.split(":")
        path = f"/{group.replace('.', '/')}/{name}/{version}/{name}-{version}"
        identity = f"<groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version>"
        yield f"{path}.pom", f"<project>{identity}</project>".encode()
        yield f"{path}.jar", jar.getvalue()


class Mirror(ThreadingHTTPServer):
    """Sends the first half of a jar at once, and the rest while `flowing` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Download)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = dict(maven_files())
        self.asked = []
        self.flowing = threading.Event()
        self.flowing.set()

    def jars_asked(self):
        return [path for path in self.asked if path.endswith(".jar")]

    def handle_error(self, *_):
        """Tests kill their clients."""


class Download(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        body = self.server.files.get(self.path, b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2])
        if self.path.endswith(".jar"):
            self.server.flowing.wait(60)
        self.wfile.write(body[len(body) // 2 :])

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror():
    with Mirror() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.flowing.set()
        server.shutdown()


@pytest.fixture
def lacking_kafka(programs, mirror, tmp_path):
    """The settings of a cache that holds everything but Kafka."""
    (tmp_path / programs.bin.parent.name).symlink_to(programs.bin.parent)
    return DownloadSettings(cache_dir=tmp_path, conda_mirror=mirror.url, maven_mirror=mirror.url)


@pytest.fixture
def start_fetch(start_process, lacking_kafka):
    return lambda: start_process([executable, "-c", FETCH], variables(**lacking_kafka.model_dump()))


def test_a_full_cache_needs_no_network(programs, download_settings, mirror):
    settings = download_settings.model_copy(update={"conda_mirror": mirror.url, "maven_mirror": mirror.url})
    assert fetch_programs(settings) == programs
    assert mirror.asked == []


def test_a_download_that_was_killed_is_done_again(start_fetch, lacking_kafka, mirror):
    mirror.flowing.clear()
    process = start_fetch()
    wait_for(lambda: [jar for jar in lacking_kafka.cache_dir.glob("kafka-*/**/*.jar") if jar.stat().st_size])
    process.kill()
    mirror.flowing.set()

    jars = fetch_programs(lacking_kafka).kafka_jars.glob("*.jar")
    assert [zipfile.is_zipfile(jar) for jar in jars] == [True, True]


def test_two_processes_share_one_download(start_fetch, mirror):
    mirror.flowing.clear()
    first = start_fetch()
    wait_for(mirror.jars_asked)
    second = start_fetch()
    wait_for(lambda: "Waiting for another simwarden" in second.log())
    mirror.flowing.set()

    assert (first.wait(), second.wait()) == (0, 0)
    assert len(mirror.jars_asked()) == len(MAVEN_PACKAGES)
    assert "Downloading Kafka" in first.log()


def test_a_damaged_jar_is_not_kept(lacking_kafka, mirror):
    mirror.files = {path: body.replace(b"xxx", b"xyx", 1) for path, body in mirror.files.items()}
    with pytest.raises(SetupError, match=r"^Could not download Kafka.*SIMWARDEN_MAVEN_MIRROR.*is damaged$"):
        fetch_programs(lacking_kafka)
    mirror.files = dict(maven_files())
    assert len(list(fetch_programs(lacking_kafka).kafka_jars.glob("*.jar"))) == len(MAVEN_PACKAGES)


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SetupError, match="Set SIMWARDEN_CACHE_DIR"):
        fetch_programs(DownloadSettings(cache_dir=tmp_path / "file"))


def test_a_mirror_that_is_no_url_is_named(monkeypatch):
    monkeypatch.setenv("SIMWARDEN_MAVEN_MIRROR", "aliyun")
    with pytest.raises(SetupError, match="SIMWARDEN_MAVEN_MIRROR is not valid"):
        load_download_settings()
