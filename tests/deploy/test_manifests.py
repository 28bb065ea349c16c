"""The files under deploy/ name only what exists. .ci/check-deploy gives each to its own tool."""

import json
import re
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from confluent_kafka.admin import AdminClient, ConfigResource, ConfigSource
from dotenv import dotenv_values

from cli.main import Role
from deploy.stack.downloads import MAVEN_PACKAGES
from deploy.stack.folder import claim_folder
from deploy.stack.kafka import Kafka
from deploy.stack.ports import free_port
from deploy.stack.service import running
from schemas.settings import PREFIX, Settings, SetupError
from scripts.reference import metrics
from streams.topics import Topics, ensure_topics
from tests.faults.servers import running_servers
from tests.support.stack import run_async, settings_from
from tests.support.waiting import wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"
FILES = sorted(path for folder in ("docker", "kubernetes") for path in (DEPLOY / folder).glob("[!.]*"))
COMPOSE = (DEPLOY / "docker/compose.yaml").read_text()
SERVICES = yaml.safe_load(re.sub(r"\$\{\w+:\?[^}]*\}", "from-dotenv", COMPOSE))["services"]
RULES = yaml.safe_load((DEPLOY / "monitoring/alerts.yaml").read_text())["groups"][0]["rules"]
PANELS = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())["panels"]
# Each query, with the text in which its labels are shown.
QUERIES = {rule["alert"]: (rule["expr"], rule["annotations"]["summary"]) for rule in RULES} | {
    panel["title"]: (target["expr"], target.get("legendFormat", ""))
    for panel in PANELS
    for target in panel.get("targets", [])
}


def labels_by_series():
    known = {"process_resident_memory_bytes": set()}
    for metric in metrics():
        if metric.kind == "histogram":
            known[f"{metric.name}_bucket"] = {*metric.labels, "le"}
        else:
            known[metric.name] = set(metric.labels)
    return {name: labels | {"job", "instance"} for name, labels in known.items()}


def unknown_names(query, shown=""):
    known = labels_by_series()
    series = re.findall(r"\b((?:simwarden|process)_\w+)(\{[^}]*\})?", query)
    assert series
    unknown = {name for name, _ in series} - known.keys()
    grouped = ",".join(re.findall(r"\b(?:by|on) \(([^)]*)\)", query))
    everywhere = re.findall(r"\w+", grouped) + re.findall(r"\{\{(?: \$labels\.)?(\w+)", shown)
    for name, matchers in series:
        unknown |= {*re.findall(r"(\w+)[=!~]", matchers), *everywhere} - known.get(name, set())
    return unknown


@pytest.mark.parametrize("name", QUERIES)
def test_a_query_names_only_metrics_and_labels_that_exist(name):
    assert unknown_names(*QUERIES[name]) == set()


def test_a_wrong_metric_or_label_would_be_found():
    assert unknown_names("simwarden_fleet_card") == {"simwarden_fleet_card"}
    wrong = 'max by (role) (simwarden_fleet_cards{status!="x"})', "{{state}} {{ $labels.kind }}"
    assert unknown_names(*wrong) == {"role", "status", "kind"}


def test_every_alert_has_a_unit_test():
    cases = yaml.safe_load((DEPLOY / "monitoring/alerts.test.yaml").read_text())["tests"]
    fired = {check["alertname"] for case in cases for check in case["alert_rule_test"] if check.get("exp_alerts")}
    assert fired == {rule["alert"] for rule in RULES}


def test_manifests_name_only_settings_roles_and_versions_that_exist():
    text = "".join(path.read_text() for path in FILES)
    assert {name.lower() for name in re.findall(rf"{PREFIX}(\w+)", text)} <= Settings.model_fields.keys()
    assert set(re.findall(r"\[run, (\w+)\]", text)) == set(Role)
    assert set(re.findall(r"(?:simwarden:|newTag: )(\d[\d.]+)", text)) == {version("simwarden")}
    assert SERVICES["kafka"]["image"].rpartition(":")[2] == MAVEN_PACKAGES[0].rpartition(":")[2]


def test_kubernetes_asks_for_three_replicas_and_probes_the_port_that_is_set():
    settings = settings_from(dotenv_values(DEPLOY / "kubernetes/settings.env"))
    assert settings.replicas == 3
    assert f"containerPort: {settings.metrics_port}" in (DEPLOY / "kubernetes/every-worker.yaml").read_text()
    assert f"containerPort: {settings.api_port}" in (DEPLOY / "kubernetes/api.yaml").read_text()


def test_three_brokers_get_three_replicas_and_two_must_confirm_a_write_even_while_one_is_down(programs, tmp_path):
    with running_servers(programs, tmp_path, brokers=3) as servers:
        admin = AdminClient({"bootstrap.servers": servers.brokers[1].bootstrap})

        def create_and_check(prefix, brokers_up):
            wait_for(lambda: len(admin.list_topics(timeout=30).brokers) == brokers_up)
            bootstrap = servers.brokers[1].bootstrap
            run_async(ensure_topics(settings_from({}, kafka_bootstrap=bootstrap, partitions=1, topic_prefix=prefix)))
            names = list(Topics(prefix).configs())
            wait_for(lambda: admin.list_topics(timeout=30).topics.keys() >= set(names))
            topics = admin.list_topics(timeout=30).topics
            assert {len(topics[name].partitions[0].replicas) for name in names} == {3}
            for described in admin.describe_configs([ConfigResource("topic", name) for name in names]).values():
                least = described.result(30)["min.insync.replicas"]
                assert (least.value, least.source) == ("2", ConfigSource.DYNAMIC_TOPIC_CONFIG.value)

        create_and_check("whole", brokers_up=3)
        servers.brokers[3].stop()
        create_and_check("degraded", brokers_up=2)


def test_more_replicas_than_brokers_are_refused_with_what_to_do(env):
    with pytest.raises(SetupError, match=r"too few brokers for 3 replicas.*SIMWARDEN_REPLICAS"):
        run_async(ensure_topics(settings_from(env, replicas=3)))


def test_compose_publishes_only_the_api_and_only_on_loopback():
    assert {name: each["ports"] for name, each in SERVICES.items() if "ports" in each} == {
        "api": ["127.0.0.1:8000:8000"]
    }


def test_a_broker_with_the_compose_files_settings_lets_in_only_its_password(programs, tmp_path):
    given = json.dumps([SERVICES["kafka"]["environment"], SERVICES["cards"]["environment"]])
    given = given.replace("kafka:9092", "127.0.0.1:9092").replace("//:9092", "//127.0.0.1:9092")
    ports = {}
    for port in ("9092", "9093", "9094"):
        ports[port] = str(free_port(taken=[int(each) for each in ports.values()]))
    broker, role = json.loads(re.sub(r"\b909[234]\b", lambda port: ports[port[0]], given))
    with claim_folder(tmp_path) as folder:
        kafka = Kafka(programs, folder)
        # As the image spells them.
        properties = {name.removeprefix("KAFKA_").lower().replace("_", "."): value for name, value in broker.items()}
        kafka.properties = properties | {"log.dirs": "data"}
        with running([kafka]):
            assert run_async(ensure_topics(settings_from(role, partitions=1))) == []
            with pytest.raises(SetupError, match="refused the user name or the password"):
                run_async(ensure_topics(settings_from(role, kafka_password="wrong")))
