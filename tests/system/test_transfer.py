"""Import, export, explain and status, as commands and as routes, through the real roles."""

import csv
import io
import json
from contextlib import closing
from urllib.parse import urlencode

import openpyxl
import pytest

from stores.imports import import_lock
from tests.sheets.files import as_csv, as_xlsx, iccid
from tests.support.api import api_of
from tests.support.processes import Roles, simwarden
from tests.support.stack import fresh_installation, settings_from, variables
from tests.support.waiting import wait_for

HEADER = ["card_id", "iccid", "carrier", "status", "real_name", "label", "limit", "used", "expiry"]
ODD = [
    {"card_id": "=1+1", "labels": ["@SUM(A1)", "a|b"], "msisdn": "+8613800000000", "channel": "-2"},
    {"card_id": "007", "labels": {"客户": "甲,乙"}, "imei": "012345678901234", "realname_policy": "none"},
    {"card_id": " 'x ", "labels": ["N/A"], "device_id": "1.0", "category": "industry", "standalone": True},
    {"card_id": "1E+5", "network_status": 0, "stop_reason": "no_package", "real_name_status": 0, "packages": []},
    {"card_id": '="a"', "packages": [{"package_id": "-", "limit_mb": 1.024, "used_mb": 0.00002, "reset": "daily"}]},
    {"card_id": "<r>", "packages": [{"package_id": "p", "expires_at": "2020-01-01T00:00:00Z"}, {"package_id": "q"}]},
    {"card_id": "电表", "network_status": 1, "real_name_status": 1, "packages": [{"package_id": "不限"}]},
]


@pytest.fixture(scope="module")
def installation(stack, tmp_path_factory):
    with fresh_installation(stack) as env:
        own = env | variables(api_port=0, assume_commands_succeed=True)
        log = tmp_path_factory.mktemp("logs") / "roles.log"
        with closing(Roles(["api", "projector", "cards"], own, log)) as roles:
            api = api_of(roles, env)
            yield api, env | variables(api_url=api.url)


@pytest.fixture
def api(installation):
    return installation[0]


@pytest.fixture
def run(installation, tmp_path):
    def run(*arguments, env=installation[1]):
        return simwarden(env, *arguments, cwd=tmp_path)

    return run


def upload(api, content, **query):
    return api.request("POST", f"/api/import?{urlencode(query)}", content)


def counts(summary):
    return summary["new"], summary["changed"], summary["unchanged"]


def test_importing_again_keeps_what_upstream_did_since(api, run, tmp_path):
    row = ["kept", iccid(1), "移动", "正常", "已实名", "old", "1GB", "10MB", "2099-01-31"]
    (tmp_path / "cards.csv").write_bytes(as_csv([HEADER, row], "gbk"))
    first = run("import", "cards.csv")
    assert first.returncode == 0, first.stderr
    assert first.stderr.index("Would stop at once: 0") < first.stderr.index("Writing")
    api.publish(
        {"type": "package", "card_id": "kept", "package_id": "top-up", "limit_mb": 5, "priority": 1},
        {"type": "package", "card_id": "kept", "package_id": "imported", "expires_at": None},
        *({"type": "carddata", "card_id": "kept", "used_mb": used} for used in (100, 130)),
    )

    assert counts(upload(api, as_csv([HEADER, row])).expect(200)) == (0, 0, 1)
    assert counts(upload(api, as_xlsx([HEADER, [*row[:5], "new", "2GB", *row[7:]]])).expect(200)) == (0, 1, 0)

    card = wait_for(lambda: (card := api.card("kept"))["packages"][0]["limit_mb"] == 2048 and card)
    packages = [(each["package_id"], each["used_mb"], each["expires_at"]) for each in card["packages"]]
    assert (card["labels"], packages) == (["new"], [("imported", 40, None), ("top-up", 0, None)])
    assert api.get("/api/admin/audit-log", route="simwarden import").expect(200)["total"] == 1


def test_bad_rows_import_nothing_unless_skipped(api):
    api.publish({"type": "card", "card_id": "owner", "iccid": iccid(10), "carrier": "cmcc"})
    content = as_csv([HEADER, ["thief", iccid(10), "cmcc"], ["good", iccid(11), "cmcc"]])

    refused = upload(api, content)
    tried = upload(api, content, dry_run=True, skip_bad=True).expect(200)
    done = upload(api, content, skip_bad=True).expect(200)

    assert [bad["row"] for bad in refused.expect(422)["bad_rows"]] == [2]
    assert f"row 2: another card has the ICCID {iccid(10)}: 'owner'" in refused.msg
    assert [(each["written"], each["new"], each["bad"]) for each in (tried, done)] == [(False, 1, 1), (True, 1, 1)]
    wait_for(lambda: api.card("good"))
    assert api.get("/api/cards/thief").status == 404
    assert "no header" in upload(api, b"hello").msg


def test_the_stops_that_it_foretells_are_those_that_happen(api, run):
    online = {"type": "card", "carrier": "foretold", "network_status": 1, "real_name_status": 1}
    api.publish(
        {"type": "device", "device_id": "empty", "packages": []},
        online | {"card_id": "cut", "iccid": iccid(20), "packages": [{"package_id": "imported", "used_mb": 50}]},
    )
    rows = [["cut", iccid(20), "10MB", ""], ["pooled", iccid(21), "", "empty"], ["fine", iccid(22), "", "absent"]]
    content = as_csv([["status", "card_id", "iccid", "limit", "device"], *(["active", *row] for row in rows)])

    assert upload(api, content, carrier="foretold").expect(200)["would_stop"] == {
        "traffic_exhausted": 1,
        "no_package": 1,
    }

    wait_for(lambda: api.get("/api/cards", carrier="foretold", network_status=0).expect(200)["total"] == 2)
    explained = run("explain", iccid(20))
    assert "because its data ran out" in explained.stdout
    assert "has used 50 of 10 MB" in explained.stdout
    assert "所属设备 empty" in run("explain", "pooled", "--lang", "zh").stdout
    assert run("explain", "a/b").stderr == "simwarden: card_id: no card 'a/b' is registered\n"


async def test_one_import_at_a_time(installation, api):
    async with import_lock(settings_from(installation[1])):
        assert upload(api, as_csv([HEADER])).status == 409


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_an_export_is_safe_to_open_and_imports_again_without_loss(api, run, tmp_path, suffix):
    def states():
        cards = api.get("/api/cards", carrier=suffix).expect(200)["items"]
        return [{name: card[name] for name in card.keys() - {"version", "updated_at", "stop_cause"}} for card in cards]

    def remove():
        api.publish(*({"type": "card_removed", "card_id": card["card_id"]} for card in ODD))
        wait_for(lambda: not states())

    api.publish(*({"type": "card", "carrier": suffix, "iccid": iccid(30 + at)} | card for at, card in enumerate(ODD)))
    before = wait_for(lambda: len(found := states()) == len(ODD) and found)

    assert run("export", f"cards.{suffix}", "--carrier", suffix).returncode == 0
    content = (tmp_path / f"cards.{suffix}").read_bytes()
    if suffix == "csv":
        cells = [cell for row in csv.reader(io.StringIO(content.decode())) for cell in row]
        assert (cells[0], f"{iccid(30)}\t" in cells) == ("\ufeffcard_id", True)
        assert [cell for cell in cells if cell.startswith(tuple("=+-@\t\r"))] == []
    else:
        cells = [cell for row in openpyxl.load_workbook(io.BytesIO(content)).active for cell in row]
        assert {cell.data_type for cell in cells} == {"s", "n"}
        assert {iccid(30), "=1+1", "电表"} <= {cell.value for cell in cells}
    assert counts(upload(api, content).expect(200)) == (0, 0, len(ODD))
    remove()
    upload(api, content).expect(200)
    after = wait_for(lambda: len(found := states()) == len(ODD) and found)
    # One package had expired when it arrived, so it starts when it arrives again.
    for card in (card for card in before + after if card["card_id"] == "<r>"):
        del card["packages"][0]["starts_at"]
    assert after == before
    remove()


def test_a_failed_export_leaves_the_last_one(run, tmp_path):
    (tmp_path / "cards.csv").write_text("last")

    failed = run("export", "cards.csv", "--stop-reason", "bored")

    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("cards.csv", "last")]


def test_status_finds_a_running_up_by_its_folder(installation, run, tmp_path):
    (tmp_path / "env").write_text("".join(f"{name}='{value}'\n" for name, value in installation[1].items()))

    shown = wait_for(lambda: (done := run("status", "--data-dir", ".", env={})).returncode == 0 and done.stdout)

    assert "kafka ok, postgres ok, redis ok" in shown
    assert "cards 1" in shown
    assert json.loads(run("status", "--json").stdout)["attention"] == []
    wrong = run("status", env=installation[1] | variables(token="wrong"))
    assert (wrong.returncode, "Check SIMWARDEN_TOKEN" in wrong.stderr) == (1, True)
    assert "No `simwarden up` is running" in run("status", env={"XDG_DATA_HOME": str(tmp_path)}).stderr
