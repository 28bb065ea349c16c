"""One backup, taken while events waited for the card agent and changes for the projector, and what it restores."""

import json
import stat
import zipfile
from types import SimpleNamespace

import pytest
from pogo_core.util import migrate as pogo

from agents.recovery.archive import open_archive
from agents.recovery.backup import back_up
from agents.recovery.restore import restore_all
from schemas.settings import SetupError
from stores.migrate import MIGRATIONS
from stores.postgres import schema_name, single_connection
from streams.topics import ensure_topics
from streams.upkeep import partition_counts
from tests.recovery.installation import CARDS, POOLS, installation, package, pool_used, result
from tests.support.api import CONFIGS, Api
from tests.support.kafka import card, event, moment, unverified
from tests.support.stack import fresh_installation, run_async
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def past(stack, tmp_path_factory):
    """The backup, and what the installation went on to write after it."""
    path = tmp_path_factory.mktemp("backups") / "backup.zip"
    with fresh_installation(stack) as env, installation(env, tmp_path_factory) as old:
        old.start("cards", "projector", "api")
        old.seed()
        token = old.api.as_role("viewer").token
        old.api.post("/api/admin/sign-in-links").expect(200)
        config = old.api.post(CONFIGS, {"name": "实名 \\N"}).expect(200)
        old.stop()

        old.start("cards")
        old.kafka.publish(card("unprojected"), event("carddata", "c1", used_mb=0))
        old.kafka.publish(*unverified("another stranger"), *unverified("c0", 3))
        wait_for(lambda: len(old.kafka.commands()) == 3)
        old.kafka.wait_until_processed()
        old.stop()
        old.kafka.publish(card("unread"), event("carddata", "d0m0", used_mb=30), event("carddata", "c1", used_mb=100))
        printed = old.run("backup", path)

        old.start("cards")
        wait_for(lambda: len(old.kafka.commands()) == 4)
        renewal = event("package", "c1", **package("renewal", 500))
        old.kafka.publish(*map(result, old.kafka.commands()), renewal, event("realname", "c0", verified=True))
        wait_for(lambda: len(old.kafka.commands()) == 6)
        old.kafka.wait_until_processed()
        old.stop()
        yield SimpleNamespace(
            site=old, path=path, printed=printed, token=token, config=config, renewal=renewal,
            commands=old.kafka.commands(), changes=old.kafka.changes(),
        )  # fmt: skip


def restore(site, path, replace=False):
    with open_archive(path) as archive:
        return run_async(restore_all(site.settings, archive, replace=replace))


def test_only_its_owner_can_read_a_backup_and_none_is_overwritten(past):
    before = past.path.read_bytes()
    assert stat.S_IMODE(past.path.stat().st_mode) == 0o600
    assert str(past.path) in past.printed
    with pytest.raises(SetupError, match="exists already"):
        run_async(back_up(past.site.settings, past.path))
    assert (list(past.path.parent.iterdir()), past.path.read_bytes()) == ([past.path], before)


def test_a_backup_holds_no_console_session(past):
    with open_archive(past.path) as archive, archive.open_table("console_sessions") as rows:
        assert rows.read() == b""


def test_a_restore_keeps_everything_sends_nothing_and_repeats_no_number(past, site):
    assert "shadow mode" in site.run("restore", past.path)
    site.start("cards")  # with no API to tell it of shadow mode
    wait_for(lambda: site.kafka.state("c1")["pending_command"]["status"] == "shadowed")
    site.start("projector", "api")
    site.settle()
    api = site.api

    assert site.kafka.commands() == []
    assert api.get("/api/cards").expect(200)["total"] == CARDS + 2
    assert [entry["kind"] for entry in api.timeline("unprojected")] == ["registered"]
    assert site.kafka.changes("unprojected") == [], "consumers have had that change"
    assert (api.card("unread")["network_status"], pool_used(site, "d0")) == (1, 30)
    assert site.query("SELECT card_id FROM dead_letters ORDER BY 1") == [("another stranger",), ("stranger",)]
    assert Api(api.url, past.token).get(f"{CONFIGS}/{past.config['id']}").expect(200) == past.config
    assert api.post(CONFIGS, {"name": "next"}).expect(200)["id"] == past.config["id"] + 1
    assert site.budget() == (2, 6)

    api.publish(past.renewal, *(event("carddata", member, used_mb=60) for member in POOLS["d1"][:2]))
    wait_for(lambda: all(api.card(member)["allowance"] == "traffic_exhausted" for member in POOLS["d1"]))
    api.publish(event("package", device_id="d1", **package("more", 100)))
    wait_for(lambda: not any(api.card(card_id)["pending_command"] for card_id in ["c1", *POOLS["d1"]]))
    api.post("/api/admin/shadow/leave", {}).expect(200)
    wait_for(lambda: len(site.kafka.commands()) >= 3)
    site.settle()

    # The stops that were in flight go again. Those that were held, in a channel's shadow or renewed do not.
    in_flight = {command["card_id"] for command in past.commands[:3]}
    assert sorted(command["card_id"] for command in site.kafka.commands()) == sorted(in_flight)
    assert site.budget() == (2, 6)
    assert min(each["sequence"] for each in site.kafka.commands()) > max(each["sequence"] for each in past.commands)
    assert min(each["version"] for each in site.kafka.changes() if each.get("card_id") != "unread") > max(
        each["version"] for each in past.changes
    )
    refusal = site.refusal("restore", past.path, "--replace")
    assert refusal == "simwarden: Stop these roles first: cards, projector, api."


def test_data_is_replaced_only_when_asked_and_an_interrupted_restore_can_be_run_again(past, site, break_off):
    site.kafka.publish(card("mine", at=moment(1e9)))
    with pytest.raises(SetupError, match=r"events holds data.*--replace"):
        restore(site, past.path)
    assert len(site.kafka.values(site.kafka.topics.events)) == 1

    break_off(2)
    with pytest.raises(InterruptedError):
        restore(site, past.path, replace=True)
    with pytest.raises(SetupError, match="A restore has not finished"):
        run_async(ensure_topics(site.settings))
    restore(site, past.path)
    site.set()
    assert sorted(each["card_id"] for each in site.kafka.values(site.kafka.topics.events)) == ["c1", "d0m0", "unread"]
    assert site.run("rebuild") == f"Rebuilt {CARDS + 1} cards and {len(POOLS)} devices.\n"

    for deleted in site.kafka.admin.delete_topics(list(site.kafka.topics.configs())).values():
        deleted.result()
    with pytest.raises(SetupError, match=r"The schema .* holds data"):
        restore(site, past.path)


def test_a_backup_from_before_a_migration_is_migrated(past, site, tmp_path):
    async def undo_two_migrations(settings):
        async with single_connection(settings) as connection:
            await pogo.rollback(connection, MIGRATIONS, schema_name=schema_name(settings), count=2)

    restore(site, past.path)
    before = site.listings()
    run_async(undo_two_migrations(site.settings))
    site.query("CREATE TABLE notes AS SELECT 'not ours'")
    run_async(back_up(site.settings, tmp_path / "older.zip"))
    site.set(topic_prefix=site.settings.topic_prefix + ".second", partitions=2)
    assert restore(site, tmp_path / "older.zip") == ["notes"]
    assert site.listings() == before


def _rewritten(source, path, manifest=None, without=None):
    with zipfile.ZipFile(source) as whole, zipfile.ZipFile(path, "w") as copy:
        for name in set(whole.namelist()) - {without}:
            content = whole.read(name)
            copy.writestr(name, json.dumps(json.loads(content) | (manifest or {})) if ".json" in name else content)


def _flipped(source, path):
    _rewritten(source, path)
    path.write_bytes(path.read_bytes().replace(b"unprojected", b"unprotected", 1))


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda source, path: None, "Cannot read"),
        (lambda source, path: path.write_text("card_id,iccid\n"), "not a simwarden backup"),
        (lambda source, path: path.write_bytes(source.read_bytes()[:-40]), "is damaged"),
        (lambda source, path: path.write_bytes(source.read_bytes()[400:]), "is damaged"),
        (_flipped, "wrong checksum"),
        (lambda source, path: _rewritten(source, path, without="simwarden-backup.json"), "not a simwarden backup"),
        (lambda source, path: _rewritten(source, path, without="kafka/cards/0.msgpack"), "is missing"),
        (lambda source, path: _rewritten(source, path, {"state_format": 99}), "A later version"),
    ],
)
def test_a_file_that_is_not_a_whole_backup_is_refused(past, tmp_path, spoil, complaint):
    spoil(past.path, tmp_path / "bad.zip")
    with pytest.raises(SetupError, match=complaint), open_archive(tmp_path / "bad.zip"):
        pass


def test_nothing_is_written_for_a_truncated_backup_or_a_wrong_prefix(past, site, tmp_path):
    (cut := tmp_path / "cut.zip").write_bytes(past.path.read_bytes()[:5000])
    assert "is damaged" in site.refusal("restore", cut)
    with pytest.raises(SetupError, match="Kafka has no topic"):
        run_async(back_up(site.settings, tmp_path / "empty.zip"))
    assert run_async(partition_counts(site.settings)) == {}
    assert site.query("SELECT FROM pg_tables WHERE schemaname = current_schema()") == []
    assert list(tmp_path.iterdir()) == [cut]
