"""The catalogues against each other, and against everything that looks a word up."""

import re
from pathlib import Path
from string import Formatter
from typing import get_args

from api import console
from api.app import OPERATIONS
from api.console import lists
from api.console.actions import ACTIONS
from api.console.forms import Kind as FieldKind
from api.console.forms import fields_of
from api.console.language import CATALOGUES, MESSAGES, Words, moment, number
from api.console.pages import PAGES
from api.console.tables import Table
from api.replies import Failure
from schemas import alerts, api_access, api_bulk, api_cleanup, api_safety, api_tasks, changes, fields, polls, safety

ROUTES = {f"{operation.method} {operation.path}": operation for operation in OPERATIONS}
TABLES = [table for table in vars(lists).values() if isinstance(table, Table)]
KEYS = CATALOGUES["en"].keys()


def values_of(literal):
    return [value for each in get_args(literal) for value in (values_of(each) if get_args(each) else [each]) if value]


def test_both_languages_have_the_same_keys_and_blanks():
    def blanks(language):
        texts = CATALOGUES[language].items()
        return {key: {name for _, name, _, _ in Formatter().parse(text) if name} for key, text in texts}

    assert blanks("en") == blanks("zh")


def test_no_template_or_module_names_a_missing_key():
    sections = "|".join({key.partition(".")[0] for key in KEYS})
    sources = [path for path in Path(console.__file__).parent.rglob("*") if path.suffix in (".html", ".py")]
    pattern = re.compile(rf"""["']((?:{sections})\.\w+)["'](?! ~)""")
    named = {key for path in sources for key in pattern.findall(path.read_text())}
    files = {key for key in named if key.endswith((".html", ".css", ".js"))}

    assert len(named) > 150
    assert named - files - KEYS == set()


def test_all_that_is_described_has_words():
    needed = {f"page.{page.name}" for page in PAGES} | {f"do.{name}" for name in ACTIONS}
    needed |= {f"failure.{failure.name.lower()}" for failure in Failure}
    needed |= {f"kind.{kind}" for kind in get_args(changes.Kind)} | {f"type.{kind}" for kind in get_args(FieldKind)}
    needed |= {f"evidence.{blocker}" for blocker in get_args(fields.Blocker)}
    for table in TABLES:
        needed |= {f"table.{table.name}", f"empty.{table.name}", *(f"field.{name}" for name in table.filters.split())}
        needed |= {f"field.{column.label}" for column in table.columns}
        assert set(table.filters.split()) <= fields_of(ROUTES[table.route].query).keys()
    for action in ACTIONS.values():
        needed |= {f"field.{name.removeprefix('filters.')}" for name in action.asked.split()}
    for literal in (
        *(fields.StopReason, fields.Allowance, fields.Category, safety.BudgetKind, polls.ItemStatus),
        *(alerts.Level, alerts.RuleState, alerts.AlertStatus, alerts.ReceiverKind, api_access.Outcome),
        *(api_bulk.BulkKind, api_bulk.BulkStatus, api_bulk.Verdict, api_safety.Remedy, api_tasks.TaskStatus),
        *(api_cleanup.HistoryTable, api_cleanup.RunStatus),
    ):
        needed |= {f"word.{value}" for value in values_of(literal)}
    needed |= {f"metric.{metric}" for metric in get_args(alerts.Metric)}

    assert needed - KEYS == set()


def test_every_reworded_message_is_still_one_that_the_product_writes():
    root = Path(console.__file__).parents[2]
    folders = ("api", "agents/rules", "schemas", "stores")
    source = "".join(path.read_text() for folder in folders for path in (root / folder).rglob("*.py"))
    # A long text is written as several that Python joins.
    source = re.sub(r'"\n +f?"', "", source)

    parts = {part for texts in MESSAGES.values() for english in texts for part in english.split("{}")}
    assert {part for part in parts if part not in source} == set()
    assert Words("zh").message(
        "到期: '1/2/2027' could be A or B. Write the year first, or give --date-order dmy or mdy"
    ) == ("到期: '1/2/2027' 可能是 A 或 B，请把年份写在最前，或在上方选择日期顺序")


def test_numbers_times_and_plurals():
    en, zh = Words("en"), Words("zh")

    assert [number(value) for value in (0, 1000, 10.04, None)] == ["0", "1,000", "10", "—"]
    assert [en("review.stop", n=n) for n in (1, 2000)] == ["This stops 1 card.", "This stops 2,000 cards."]
    assert [zh.duration(seconds) for seconds in (90, 1800, 5400, 86400)] == ["90 秒", "30 分钟", "90 分钟", "1 天"]
    assert moment("2026-01-31T16:00:00Z") == "2026-02-01 00:00:00"
    assert moment("9999-12-31T23:59:59Z") == "9999-12-31 23:59:59"
