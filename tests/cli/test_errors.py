"""What a newcomer gets wrong. Each mistake is one line that says what to do, with no traceback and no secret.

Kafka's logins are in tests/streams/test_security.py, and the refusals that are `up`'s alone in tests/deploy.
"""

import os
import socket
import subprocess
import sys
from importlib.metadata import version
from urllib.parse import urlsplit

import pytest

from cli.failures import last_line
from cli.subcommands import SIMWARDEN
from schemas.settings import SetupError, load_settings
from tests.support.api import api_of
from tests.support.stack import fresh_installation, variables

SECRET = "s3cr3t-of-mine"


@pytest.fixture(scope="module")
def env(stack):
    with fresh_installation(stack) as values:
        yield values | variables(api_port=0)


@pytest.fixture
def port():
    """It is taken, and nothing listens on it."""
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        yield taken.getsockname()[1]


@pytest.fixture
def refusal(tmp_path):
    def run(command, env, **changes):
        given = os.environ | {"XDG_DATA_HOME": str(tmp_path)} | env | variables(**changes)
        done = subprocess.run([*SIMWARDEN, *command.split()], env=given, capture_output=True, text=True, timeout=60)
        (line,) = [line for line in done.stderr.splitlines() if not line.startswith("Downloading")]
        assert done.returncode == 1
        assert line.startswith("simwarden: ")
        assert SECRET not in done.stdout + done.stderr
        return line

    return run


def with_wrong_password(address):
    return address.replace(urlsplit(address).password, SECRET)


@pytest.mark.parametrize("command", ["migrate", "run cards"])
def test_kafka_is_unreachable(refusal, env, port, command):
    assert "Check SIMWARDEN_KAFKA_BOOTSTRAP" in refusal(command, env, kafka_bootstrap=f"127.0.0.1:{port}")


@pytest.mark.parametrize("command", ["migrate", "token list"])
def test_postgres_is_unreachable(refusal, env, port, command):
    line = refusal(command, env, postgres_dsn=f"postgresql://me:{SECRET}@127.0.0.1:{port}/fleet")
    assert "Cannot connect to PostgreSQL" in line
    assert "Check SIMWARDEN_POSTGRES_DSN" in line


@pytest.mark.parametrize("command", ["run api", "run projector"])
def test_a_wrong_postgres_password(refusal, env, command):
    line = refusal(command, env, postgres_dsn=with_wrong_password(env["SIMWARDEN_POSTGRES_DSN"]))
    assert "password authentication failed" in line
    assert "Check SIMWARDEN_POSTGRES_DSN" in line


@pytest.mark.parametrize("command", ["run cards", "run gateway"])
def test_a_wrong_redis_password(refusal, env, port, command):
    wrong = with_wrong_password(env["SIMWARDEN_REDIS_URL"])
    line = refusal(command, env, redis_url=wrong, gateway_url=f"http://127.0.0.1:{port}", gateway_token=SECRET)
    assert "invalid username-password pair" in line
    assert "Check SIMWARDEN_REDIS_URL" in line


@pytest.mark.parametrize(("command", "setting"), [("run api", "API_PORT"), ("run cards", "METRICS_PORT")])
def test_a_port_is_in_use(refusal, env, port, command, setting):
    line = refusal(command, env, **{setting: port})
    assert "address already in use" in line.lower()
    assert f"SIMWARDEN_{setting}" in line


def test_a_download_fails(refusal, port, tmp_path):
    line = refusal("up --port 0", {}, cache_dir=tmp_path, conda_mirror=f"http://me:{SECRET}@127.0.0.1:{port}/forge")
    assert "Could not download PostgreSQL" in line
    assert "SIMWARDEN_CONDA_MIRROR" in line
    assert f"127.0.0.1:{port}/forge/" in line


def test_the_api_is_unreachable_and_its_address_holds_a_password(refusal, port):
    assert "Is it running?" in refusal("status", {}, api_url=f"http://127.0.0.1:{port}", token=SECRET)
    assert "SIMWARDEN_API_URL" in refusal("status", {}, api_url=f"http://me:{SECRET}@127.0.0.1:{port}", token="t0k3n")
    assert "Start one" in refusal("status", {})


def test_a_database_that_was_never_migrated_serves_and_a_wrong_token_is_named(refusal, env, spawn):
    api = api_of(spawn("api"), env)
    assert api.get("/api/cards").expect(200)["total"] == 0
    assert "Check SIMWARDEN_TOKEN" in refusal("status", {}, api_url=api.url, token=SECRET)


@pytest.mark.parametrize("command", ["up", "run cards", "migrate", "status"])
def test_a_misspelt_setting_stops_every_command(refusal, command):
    line = refusal(command, {}, postgress_dsn=SECRET)
    assert line == "simwarden: SIMWARDEN_POSTGRESS_DSN is not a setting. Did you mean SIMWARDEN_POSTGRES_DSN?"


@pytest.mark.parametrize(
    ("dotenv", "complaint"),
    [
        (b"SIMWARDEN_PARTITIONS=many", "SIMWARDEN_PARTITIONS is not valid. partitions: Input should be a valid int"),
        (b"SIMWARDEN_CHANNELS={east}", "SIMWARDEN_CHANNELS is not valid. It should be JSON"),
        (b'SIMWARDEN_CHANNELS={"east":{"batchsize":5}}', "channels.east.batchsize: Extra inputs"),
        (b"SIMWARDEN_KAFKA_BOOTSTRAP=kafka:nine", "SIMWARDEN_KAFKA_BOOTSTRAP is not valid"),
        (b"SIMWARDEN_KAFKA_BOOTSTRAP=PLAINTEXT://kafka:9092", "host:port"),
        (b"SIMWARDEN_API_URL=localhost:8000", "write it as http://host:port"),
        (b"simwarden_gaurd=false", "Did you mean SIMWARDEN_GUARD?"),
        (b"SIMWARDEN_SHADOW=true", "SIMWARDEN_SHADOW is not a setting. Remove it."),
        ("# 注释".encode("gbk"), ".env is not UTF-8"),
    ],
)
def test_a_bad_line_in_dotenv(monkeypatch, tmp_path, dotenv, complaint):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_bytes(dotenv)
    with pytest.raises(SetupError) as refused:
        load_settings()
    assert complaint in last_line(refused.value)


def test_the_variables_of_a_kubernetes_service_are_no_misspellings(monkeypatch):
    for name, value in {"SERVICE_HOST": "10.0.0.1", "PORT": "tcp://10.0.0.1:80", "PORT_80_TCP_PORT": "80"}.items():
        monkeypatch.setenv(f"SIMWARDEN_{name}", value)
    assert load_settings().api_port == 8000


def test_a_server_that_quotes_a_secret_over_two_lines(monkeypatch):
    monkeypatch.setenv("SIMWARDEN_REDIS_URL", f"redis://:{SECRET}@cache")
    line = last_line(SetupError(f"bad AUTH {SECRET}\n\x1b[2J Use redis://:password@host:port/0."))
    assert line == r"simwarden: bad AUTH *** \x1b[2J Use redis://:password@host:port/0."


@pytest.mark.parametrize(("option", "shown"), [("--help", "Usage"), ("--version", f"simwarden {version('simwarden')}")])
def test_help_and_version_load_no_server_client(option, shown):
    command = [sys.executable, "-X", "importtime", *SIMWARDEN[1:], option]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert shown in done.stdout
    assert "typer" in loaded
    assert not loaded & {"schemas.settings", "aiokafka", "asyncpg", "redis", "aiohttp", "structlog"}
