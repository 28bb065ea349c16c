"""A fleet as a reseller's spreadsheet has it."""

import csv
from collections.abc import Iterator
from pathlib import Path

import xlsxwriter

from bench.workload import CARRIERS, DEVICE_SIZE, iccid

_HEADER = (
    "card_id",
    "ICCID",
    "运营商",
    "手机号",
    "IMEI",
    "设备号",
    "标签",
    "卡状态",
    "停机原因",
    "实名状态",
    "套餐流量",
    "到期时间",
)


def rows(cards: int) -> Iterator[tuple[str, ...]]:
    """A fifth are in devices and one in fifty is stopped. Labels are on half the cards, and on a thousandth."""
    yield _HEADER
    for n in range(cards):
        device = f"d{n // DEVICE_SIZE}" if n < cards // 5 else ""
        status = ("停机", "manual") if n % 50 == 0 else ("正常", "") if n % 101 else ("", "")
        names = (f"c{n}", iccid(n), CARRIERS[n % 3], f"144{n:010d}", f"86{n:013d}", device)
        yield (*names, f"half{n % 2}|customer{n % 1000}", *status, "已实名", "1.5GB", f"2099/1/{n % 28 + 1}")


def write_csv(folder: Path, cards: int) -> None:
    with (folder / "cards.csv").open("w", encoding="gbk", newline="") as file:
        csv.writer(file).writerows(rows(cards))


def write_xlsx(folder: Path, cards: int) -> None:
    # With shared strings, as Excel saves it.
    with xlsxwriter.Workbook(folder / "cards.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows(cards)):
            sheet.write_row(number, 0, row)
