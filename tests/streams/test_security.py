"""SASL and TLS, against a real broker that has a listener of each kind."""

import socket
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest
import trustme
from confluent_kafka.admin import AdminClient, ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from cryptography.hazmat.primitives import serialization

from cli.subcommands import SIMWARDEN
from deploy.stack.folder import claim_folder
from deploy.stack.kafka import Kafka
from deploy.stack.service import running
from schemas.settings import SetupError
from streams.clients import admin_client, connection
from tests.support.api import api_of
from tests.support.kafka import card, iccid
from tests.support.stack import run_async, settings_from, variables
from tests.support.waiting import wait_for

USER, PASSWORD, KEY_PASSWORD = "warden", "s3cret,=word", "key-s3cret"
LISTENERS = {"SECURE": "SASL_SSL", "LOGIN": "SASL_PLAINTEXT", "MUTUAL": "SSL"}
MODULES = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("pems"), trustme.CA()
    client = authority.issue_cert("client.example")
    key = serialization.load_pem_private_key(client.private_key_pem.bytes(), None)
    broker = authority.issue_cert("127.0.0.1")
    broker_key = serialization.load_pem_private_key(broker.private_key_pem.bytes(), None)

    def pkcs8(key, encryption):
        return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)

    contents = {
        "ca": authority.cert_pem.bytes(),
        "other_ca": trustme.CA().cert_pem.bytes(),
        "broker": pkcs8(broker_key, serialization.NoEncryption()) + broker.cert_chain_pems[0].bytes(),
        "cert": client.cert_chain_pems[0].bytes(),
        "key": pkcs8(key, serialization.BestAvailableEncryption(KEY_PASSWORD.encode())),
        "both": client.private_key_and_cert_chain_pem.bytes(),
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return SimpleNamespace(**{name: folder / name for name in [*contents, "missing"]})


@pytest.fixture(scope="module")
def broker(programs, pems, tmp_path_factory):
    """The addresses of its listeners, by name."""
    with claim_folder(tmp_path_factory.mktemp("broker")) as folder:
        kafka = Kafka(programs, folder)
        addresses = {name: f"127.0.0.1:{folder.port(name)}" for name in LISTENERS}
        for setting in ("listeners", "advertised.listeners"):
            kafka.properties[setting] += "".join(f",{name}://{address}" for name, address in addresses.items())
        protocols = LISTENERS | {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
        scram = f"{MODULES}.scram.ScramLoginModule required;"
        kafka.properties |= {
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": pems.broker,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": pems.ca,
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.secure.sasl.enabled.mechanisms": "SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.secure.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.secure.scram-sha-512.sasl.jaas.config": scram,
            "listener.name.login.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.login.plain.sasl.jaas.config": (
                f'{MODULES}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
            ),
        }
        with running([kafka]):
            admin = AdminClient({"bootstrap.servers": kafka.bootstrap})
            for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
                login = UserScramCredentialUpsertion(USER, ScramCredentialInfo(mechanism, 4096), PASSWORD.encode())
                admin.alter_user_scram_credentials([login])[USER].result()

            def known():
                return admin.describe_user_scram_credentials().result().get(USER)

            wait_for(lambda: (user := known()) and len(user.scram_credential_infos) == 2)
            yield addresses | {"PLAINTEXT": kafka.bootstrap}


@pytest.fixture
def ways(broker, pems):
    """The right settings for each listener, without `kafka_`."""
    login = {"username": USER, "password": PASSWORD}
    ways = {
        "SECURE": login | {"sasl_mechanism": "SCRAM-SHA-512", "ca_file": pems.ca},
        "LOGIN": login | {"sasl_mechanism": "PLAIN"},
        "MUTUAL": {"ca_file": pems.ca, "cert_file": pems.cert, "key_file": pems.key, "key_password": KEY_PASSWORD},
    }
    return {name: way | {"bootstrap": broker[name], "security_protocol": LISTENERS[name]} for name, way in ways.items()}


def kafka_variables(way):
    return variables(**{f"kafka_{name}": value for name, value in way.items() if value is not None})


def connect(way):
    async def brokers():
        async with admin_client(settings) as admin:
            return (await admin.describe_cluster())["brokers"]

    settings = settings_from(kafka_variables(way))
    return [f"{each['host']}:{each['port']}" for each in run_async(brokers())]


def refusal(way):
    with pytest.raises(SetupError) as caught:
        connect(way)
    assert "\n" not in str(caught.value)
    assert "s3cret" not in str(caught.value)
    return str(caught.value)


def test_every_role_takes_part_in_a_stop_over_scram_and_tls(ways, spawn, env, sandbox):
    secure = kafka_variables(ways["SECURE"])
    process = spawn("cards", "gateway", "projector", "api", api_port=0, **sandbox.env, **secure)
    api = api_of(process, env)

    api.publish(card("4", risk=True))

    wait_for(lambda: api.card("4")["stop_reason"] == "risk")
    assert sandbox.card(iccid("4"))["status"] == "stopped"
    assert process.terminate() == 0
    assert "s3cret" not in process.log()


def test_each_way_in(ways, pems):
    for name, changes in [
        ("SECURE", {"sasl_mechanism": "scram-sha-256", "security_protocol": "sasl_ssl"}),
        ("LOGIN", {}),
        ("MUTUAL", {}),
        ("MUTUAL", {"cert_file": pems.both, "key_file": None, "key_password": None}),
    ]:
        assert connect(ways[name] | changes) == [ways[name]["bootstrap"]]


def test_the_host_name_is_checked_unless_that_is_turned_off(ways, pems):
    way = ways["SECURE"] | {"bootstrap": ways["SECURE"]["bootstrap"].replace("127.0.0.1", "localhost")}

    assert "Hostname mismatch" in refusal(way)
    assert connect(way | {"check_hostname": False})
    assert "not trusted" in refusal(way | {"check_hostname": False, "ca_file": pems.other_ca})


def test_a_brokers_refusal_names_the_cause(ways, broker, pems):
    plain = {"security_protocol": "PLAINTEXT"}
    for name, changes, cause in [
        ("SECURE", {"password": "wrong"}, "refused the user name or the password"),
        ("LOGIN", {"username": "nobody"}, "refused the user name or the password"),
        ("SECURE", {"ca_file": pems.other_ca}, "certificate that is not trusted"),
        ("SECURE", {"ca_file": None}, "certificate that is not trusted"),
        ("SECURE", {"sasl_mechanism": "PLAIN"}, "does not offer this SASL mechanism"),
        ("LOGIN", {"bootstrap": broker["PLAINTEXT"]}, "does not use SASL"),
        ("SECURE", {"bootstrap": broker["PLAINTEXT"]}, "expects another protocol"),
        ("SECURE", plain, "expects another protocol"),
        ("LOGIN", plain, "expects another protocol"),
        ("MUTUAL", {"cert_file": None, "key_file": None, "key_password": None}, "a client certificate"),
    ]:
        assert cause in refusal(ways[name] | changes), (name, changes)


def test_a_broker_that_is_away_is_named_and_the_next_is_tried(ways):
    with closing(socket.socket()) as unused:
        unused.bind(("127.0.0.1", 0))
        away = f"127.0.0.1:{unused.getsockname()[1]}"

        assert f"Cannot reach Kafka at {away}" in refusal(ways["SECURE"] | {"bootstrap": away})
        assert connect(ways["SECURE"] | {"bootstrap": f"{away},{ways['SECURE']['bootstrap']}"})


def test_a_half_given_setting_is_refused_before_any_connection(ways, pems):
    for name, changes, cause in [
        ("SECURE", {"password": None}, "KAFKA_PASSWORD is not set"),
        ("SECURE", {"username": None}, "KAFKA_USERNAME is not set"),
        ("SECURE", {"sasl_mechanism": None}, "KAFKA_SASL_MECHANISM is not set"),
        ("SECURE", {"security_protocol": None}, "SECURITY_PROTOCOL to be SASL_SSL or SASL_PLAINTEXT"),
        ("SECURE", {"security_protocol": "SSL"}, "SECURITY_PROTOCOL to be SASL_SSL or SASL_PLAINTEXT"),
        ("LOGIN", {"ca_file": pems.ca}, "SECURITY_PROTOCOL to be SASL_SSL or SSL"),
        ("SECURE", {"ca_file": pems.missing}, "CA_FILE should name a PEM file of certificates (No such file"),
        ("SECURE", {"ca_file": pems.key}, "CA_FILE should name a PEM file"),
        ("MUTUAL", {"cert_file": None}, "KEY_FILE is set, which needs SIMWARDEN_KAFKA_CERT_FILE"),
        ("MUTUAL", {"key_file": None}, "Cannot load the client certificate"),
        ("MUTUAL", {"key_password": None}, "an encrypted key needs SIMWARDEN_KAFKA_KEY_PASSWORD"),
    ]:
        with pytest.raises(SetupError) as caught:
            connection(settings_from(kafka_variables(ways[name] | changes)))
        assert cause in str(caught.value)


@pytest.mark.parametrize("command", [["migrate"], ["run", "cards"]])
def test_a_wrong_password_is_all_that_a_command_prints(ways, command):
    env = kafka_variables(ways["SECURE"] | {"password": "wrong"})

    ended = subprocess.run([*SIMWARDEN, *command], env=env, capture_output=True, text=True, check=False)

    (line,) = (ended.stdout + ended.stderr).splitlines()
    assert line.startswith(f"simwarden: Kafka at {ways['SECURE']['bootstrap']} refused the user name or the password.")
    assert ended.returncode == 1
