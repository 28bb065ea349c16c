"""The same cards, saved in each way, give the same events."""

import csv
import io
import subprocess
import tracemalloc
from datetime import date

import openpyxl
import pytest

from api.sheets.cells import BadFileError
from api.sheets.workbooks import read_workbook
from cli.subcommands import SIMWARDEN
from tests.sheets.files import as_csv, as_xlsx, dry_run, iccid

HEADER = ["ICCID", "运营商", "手机号", "卡状态", "实名状态", "套餐流量", "到期时间", "标签"]
ROWS = [
    ["89860412345678901231", "中国移动", "14400000001", "正常", "未实名", "1.5GB", "2099-01-31", "电表"],
    ["898604A2345678901232", "中国移动", "14400000002", "停机", "已实名", "", "", "水表、南区"],
]
TABLE = [HEADER, *ROWS]
EVENTS = [
    {
        "type": "card", "card_id": ROWS[0][0], "iccid": ROWS[0][0], "carrier": "cmcc", "msisdn": "14400000001",
        "network_status": 1, "real_name_status": 0, "real_name_confirmed": False, "labels": ["电表"],
        "packages": [{"package_id": "imported", "limit_mb": 1536, "expires_at": "2099-02-01T00:00:00+08:00"}],
    },
    {
        "type": "card", "card_id": ROWS[1][0], "iccid": ROWS[1][0], "carrier": "cmcc", "msisdn": "14400000002",
        "network_status": 0, "real_name_status": 1, "labels": ["水表", "南区"],
    },
]  # fmt: skip
TYPED = [HEADER, [*ROWS[0][:2], 14400000001, *ROWS[0][3:6], date(2099, 1, 31), ROWS[0][7]], ROWS[1]]
ENGLISH = ["iccid", "CARRIER", "Phone Number", "Status", "Real-Name", "Data limit", "Expiry Date", "Tags"]


def each_cell(change):
    return [HEADER, *([change(cell) if cell else "" for cell in row] for row in ROWS)]


def other_sheets(book, _sheet):
    book.add_worksheet("说明").write_row(0, 0, ["请勿修改"])
    hidden = book.add_worksheet("旧")
    hidden.write_row(0, 0, HEADER)
    hidden.write_row(1, 0, [iccid(9), "cmcc"])
    hidden.hide()


def uncalculated():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in each_cell(lambda cell: f'="{cell}"'):
        book.active.append(row)
    book.save(file)
    return file.getvalue()


SAVED = {
    **{encoding: as_csv(TABLE, encoding) for encoding in ("utf-8", "utf-8-sig", "gbk", "utf-16")},
    **{f"separator {mark!r}": as_csv([["卡片清单, 一月"], [], *TABLE], delimiter=mark) for mark in ",;\t|"},
    "old Mac": as_csv(TABLE, lineterminator="\r", quoting=csv.QUOTE_ALL),
    "sep line": b"sep=;\r\n" + as_csv(TABLE, delimiter=";"),
    "blank rows and a total": as_csv([HEADER, [""] * 8, ROWS[0], [], HEADER, ROWS[1], ["合计", "2"]]),
    "English": as_csv([ENGLISH, *ROWS]),
    "reversed": as_csv(row[::-1] for row in TABLE),
    "formulas": as_csv(each_cell(lambda cell: f'="{cell}"')),
    "apostrophes": as_csv(each_cell(lambda cell: f"'{cell}")),
    "padding": as_csv(each_cell(lambda cell: f" {cell}\t")),
    "xlsx": as_xlsx(TYPED),
    "xlsx from 1904": as_xlsx(TYPED, date_1904=True),
    "xlsx with inline text": as_xlsx([["标题"], [], *([None, *row] for row in TYPED)], constant_memory=True),
    "xlsx with more sheets": as_xlsx(TYPED, other_sheets),
    "xlsx with merged cells": as_xlsx(TYPED, lambda _, sheet: sheet.merge_range("B2:B3", "中国移动")),
    "xlsx with a note beside it": as_xlsx(TYPED, lambda _, sheet: sheet.write("K2", "待核对")),
    "xlsx never calculated": uncalculated(),
}


@pytest.mark.parametrize("how", SAVED)
def test_however_it_was_saved(tmp_path, how):
    events, summary = dry_run(tmp_path, SAVED[how])

    assert summary["bad_rows"] == []
    assert events == dry_run(tmp_path, as_csv(TABLE))[0]
    assert [{name: event[name] for name in event if name != "event_id"} for event in events] == EVENTS


@pytest.mark.parametrize("encoding", ["gbk", "utf-8", "utf-16"])
@pytest.mark.parametrize("label", ["联通", "一号楼", "电", "é"])
def test_the_only_word_beyond_ascii_may_come_last(tmp_path, encoding, label):
    rows = [[iccid(number), "cmcc", "", "x" * 100_000] for number in range(12)]
    content = as_csv([["iccid", "carrier", "label", "notes"], *rows, [iccid(99), "cmcc", label]], encoding)

    assert dry_run(tmp_path, content)[0][-1]["labels"] == [label]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no header with a column named ICCID"),
        (as_csv(ROWS), "no header with a column named ICCID"),
        (as_csv([["iccid"], [iccid(1)]]), "give --carrier"),
        (as_csv([["iccid", "carrier", "运营商"]]), "'carrier' and '运营商' both give carrier"),
        (f'iccid,carrier\n{iccid(1)},"cmcc\n{iccid(2)},cmcc\n'.encode(), "Row 2 is not valid CSV"),
        (b"iccid,carrier\n\xff\xff\x81", "neither xlsx, nor text"),
        (b"\xd0\xcf\x11\xe0\xa1", "old .xls"),
        (as_xlsx(TABLE)[:-100], "not a readable xlsx"),
        (b"," * 2**21, "a line of over"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read(tmp_path, content, message):
    with pytest.raises(BadFileError, match=message):
        dry_run(tmp_path, content)


def test_a_workbook_is_not_held_in_memory():
    def peak(rows):
        content = as_xlsx([f"{number:0100d}"] for number in range(rows))
        tracemalloc.start()
        try:
            assert sum(1 for sheet in read_workbook(io.BytesIO(content), print) for _ in sheet.rows) == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(12_000) < peak(6_000) + 200_000


def run(*arguments, **options):
    return subprocess.run([*SIMWARDEN, *arguments], capture_output=True, check=False, **options)


def test_a_dry_run_needs_no_server_and_replay_does_what_it_foretold(tmp_path):
    rows = [
        ["iccid", "carrier", "status", "real_name", "stop_reason", "limit_mb", "used_mb", "expiry", "备注"],
        [iccid(1), "cmcc", "active", 1, "", 100, 100, ""],
        [iccid(2), "cmcc", "active", 1, "", 100, 0, "2020-01-01"],
        [iccid(3), "cmcc", "active", 0],
        [iccid(4), "cmcc", "stopped", 1, "no_package", 100],
        [iccid(5), "cmcc", "stopped", 1],
        [iccid(6), "cmcc", "销户", 1, "no_package", 100],
        ["8.98604E+19", "cmcc"],
    ]
    (tmp_path / "cards.csv").write_bytes(as_csv(rows))

    refused = run("import", tmp_path / "cards.csv", "--dry-run")
    done = run("import", "/dev/stdin", "--dry-run", "--skip-bad", input=as_csv(rows))
    replayed = run("replay", "-", input=done.stdout)

    assert (refused.returncode, refused.stdout, done.returncode, replayed.returncode) == (1, b"", 0, 0)
    for sentence in (
        "row 8: iccid: '8.98604E+19' was damaged by Excel",
        "were not read: '备注'",
        "Would stop at once: 2 (traffic_exhausted 1, no_package 1).",
        "Would start at once: 1.",
        "Stopped rows without a reason: 1.",
    ):
        assert sentence in done.stderr.decode()
    assert (replayed.stdout.count(b'"action":"stop"'), replayed.stdout.count(b'"action":"start"')) == (2, 1)
