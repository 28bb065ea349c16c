"""`simwarden up`, as a user runs it."""

import signal
import socket
import stat
from functools import cached_property

import psutil
import pytest

from cli.client import connect
from cli.env_file import read_env_file
from cli.subcommands import SIMWARDEN
from deploy.demo import CARDS
from deploy.json_client import JsonClient
from deploy.sandbox.client import SandboxClient
from deploy.stack.folder import claim_folder
from tests.support.processes import alive
from tests.support.stack import settings_from, variables
from tests.support.waiting import wait_for

ICCID, RISKY_ICCID = "89860012345678900004", "89860012345678900005"


class Up:
    def __init__(self, process, folder):
        self.process = process
        self.env_file = folder / "env"

    def wait_ready(self):
        wait_for(lambda: "simwarden is ready" in self.process.log() or self.process.poll() is not None, 120)
        assert self.process.poll() is None
        return self

    def refusal(self):
        assert self.process.wait() == 1
        (line,) = self.process.log().splitlines()
        return line

    @cached_property
    def env(self):
        return read_env_file(self.env_file.parent)

    @cached_property
    def api(self):
        return JsonClient(self.env["SIMWARDEN_API_URL"], self.env["SIMWARDEN_ADMIN_TOKEN"])

    def card(self, card_id):
        return self.api.send("GET", f"/api/cards/{card_id}").json()["data"] or {}

    def publish(self, *events):
        self.api.call("POST", "/api/events", [{"card_id": 4, **event} for event in events])

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def roles(self):
        commands = {process.pid: process.cmdline() for process in alive(psutil.Process(self.process.pid).children())}
        return {command[5]: pid for pid, command in commands.items() if command[3:5] == ["cli", "run"]}


@pytest.fixture
def folder(tmp_path):
    # pytest's folders are private, as root's home is.
    return tmp_path / "物联网 卡, 100%"


@pytest.fixture
def up(start_process, folder, programs, download_settings):
    def start(*options, port=0, **settings):
        command = [*SIMWARDEN, "up", "--data-dir", folder, "--port", str(port), *options]
        env = variables(cache_dir=download_settings.cache_dir, **settings)
        return Up(start_process(command, env, "up"), folder)

    return start


def test_a_fleet_outlasts_a_dead_role_ctrl_c_and_a_kill_and_then_gets_a_gateway(up, sandbox):
    unverified = {"type": "realname", "verified": False}
    chosen = {"partitions": 2, "session_timeout_s": 3, "cycle_days": '{"联通": 27}'}
    first = up(**chosen).wait_ready()
    assert stat.S_IMODE(first.env_file.stat().st_mode) == 0o600
    assert first.env["SIMWARDEN_API_URL"] in first.process.log()
    assert first.env["SIMWARDEN_ADMIN_TOKEN"] not in first.process.log()
    joined = settings_from(first.env)
    assert (joined.partitions, joined.cycle_days, joined.gateway_url) == (2, {"cucc": 27, "联通": 27}, None)
    roles = first.roles()
    assert roles.keys() == {"cards", "projector", "api"}

    psutil.Process(roles["projector"]).kill()
    registration = {"type": "card", "iccid": ICCID, "carrier": "cmcc", "real_name_status": 1, "network_status": 1}
    first.publish(registration | {"packages": [{"package_id": "p1", "limit_mb": None}]}, unverified, unverified)
    wait_for(lambda: first.card(4).get("reversal_count") == 2)
    assert first.roles()["projector"] != roles["projector"]

    assert "in use by another simwarden" in up(**chosen).refusal()
    assert first.env_file.exists()

    processes = first.descendants()
    first.process.send_signal(signal.SIGINT)
    assert first.process.wait() == 0
    assert not alive(processes)
    assert not first.env_file.exists()
    assert "Traceback" not in first.process.log()
    assert "database system is shut down" in (first.env_file.parent / "servers" / "postgres.log").read_text()

    second = up(**chosen).wait_ready()
    assert second.env == first.env
    assert second.card(4)["reversal_count"] == 2
    second.publish(unverified)
    wait_for(lambda: second.card(4)["pending_command"])

    processes = second.descendants()
    second.process.kill()
    wait_for(lambda: not alive(processes))
    assert not second.env_file.exists()

    login = {"kafka_security_protocol": "SASL_SSL", "kafka_password": "theirs", "kafka_ca_file": "missing.pem"}
    sandbox.set_card(ICCID, verified=False)
    third = up(**chosen, **sandbox.env, **login).wait_ready()
    assert "theirs" not in third.env.values()
    assert third.card(4)["real_name_status"] == 0
    third.publish(registration | {"card_id": 5, "iccid": RISKY_ICCID, "risk": True})
    wait_for(lambda: sandbox.calls(kind="stop", iccid=RISKY_ICCID, acted=True))
    assert third.process.terminate() == 0
    assert "holds real data" in up("--demo").refusal()


def test_the_demo_never_calls_the_users_gateway_and_a_real_fleet_never_the_demos(up, folder, sandbox):
    """That it stops and starts cards for each reason takes longer, and tests/docs has a demo running anyway."""
    token = r"it's my \\ $token"
    demo = up("--demo", admin_token=token, gateway_adapter="theirs:connect", **sandbox.env).wait_ready()
    assert demo.api.token == connect(folder).token == token
    log = demo.process.log()
    assert log.index("loaded the demo's fleet") < log.index('"role": "gateway"')
    wait_for(lambda: demo.api.call("GET", "/api/cards")["data"]["total"] == len(CARDS))

    demo.publish({"type": "card", "risk": True})
    own_sandbox = SandboxClient(demo.env["SIMWARDEN_GATEWAY_URL"], demo.env["SIMWARDEN_GATEWAY_TOKEN"])
    wait_for(lambda: own_sandbox.calls(kind="stop", acted=True))
    wait_for(lambda: own_sandbox.stats()["channels"].keys() == {"cmcc", "cucc", "ctcc"})
    assert (sandbox.calls(), sandbox.stats()["refused"]) == ([], 0)

    processes = demo.descendants()
    assert demo.process.terminate() == 0
    assert not alive(processes)
    assert "holds the demo's data" in up().refusal()
    assert "These are the demo's settings" in up(**demo.env).refusal()


def test_ctrl_c_while_the_servers_start_leaves_nothing(up, folder):
    starting = up()
    wait_for((folder / "servers" / "kafka.log").exists)
    processes = starting.descendants()
    starting.process.send_signal(signal.SIGINT)
    assert starting.process.wait() == 0
    assert not alive(processes)
    # Every server holds the lock, so this also finds any that started after the list was taken.
    with claim_folder(folder):
        assert "Traceback" not in starting.process.log()


def test_a_port_in_use_is_one_line(up):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        port = stranger.getsockname()[1]
        assert f"port {port}: Address already in use. Choose another --port" in up(port=port).refusal()


def test_a_file_of_the_users_named_env_is_left_alone(up, folder):
    folder.mkdir()
    (folder / "env").write_text("MINE=1\n")
    assert "is not simwarden's" in up().refusal()
    assert (folder / "env").read_text() == "MINE=1\n"
