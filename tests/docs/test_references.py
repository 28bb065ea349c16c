"""Whatever a page names exists: other pages, their headings, commands, options and settings."""

import re
from urllib.parse import unquote

import pytest
import yaml
from typer.main import get_command

from cli.main import app
from schemas.settings import PREFIX, Settings
from scripts.reference import pages as generated_pages
from tests.docs.pages import PAGES, ROOT, Page

COMMANDS = get_command(app)
each_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)


def leads_somewhere(page, link):
    file, _, anchor = unquote(link).partition("#")
    target = (page.path.parent / file).resolve() if file else page.path
    return target.exists() and target.is_relative_to(ROOT) and (not anchor or anchor in Page(target).anchors)


def is_a_command(line):
    command, words = COMMANDS, line.partition(" #")[0].split()[1:]
    while words and re.fullmatch(r"[a-z][a-z-]*", words[0]) and hasattr(command, "commands"):
        if (command := command.commands.get(words.pop(0))) is None:
            return False
    options = {"--help", *(name for option in command.params for name in (*option.opts, *option.secondary_opts))}
    return {word for word in words if word.startswith("--")} <= options


@each_page
def test_links_lead_somewhere(page):
    assert [link for link in page.links() if "://" not in link and not leads_somewhere(page, link)] == []


@each_page
def test_commands_and_settings_exist(page):
    lines = page.code_spans() + [line for block in page.blocks() for line in block.code.splitlines()]
    assert [line for line in lines if re.match(r"(scripts/)?simwarden [a-z-]", line) and not is_a_command(line)] == []
    assert {
        name.lower() for name in re.findall(rf"{PREFIX}([A-Z_]*[A-Z])\b", page.text)
    } <= Settings.model_fields.keys()


def test_a_wrong_link_or_command_would_be_found():
    links = ["docs/rules.md#real-name", "docs/rules.md#real-names", "docs/rule.md", "#nowhere"]
    assert [leads_somewhere(PAGES["README.md"], link) for link in links] == [True, False, False, False]
    lines = ["simwarden guard held --page 2", "simwarden guard hold", "simwarden guard held --pages 2"]
    assert [is_a_command(line) for line in lines] == [True, False, False]


@pytest.mark.parametrize("readme", ["README.md", "README.zh.md"])
def test_a_readme_lists_every_page(readme):
    assert PAGES.keys() - {readme} - set(PAGES[readme].links()) == set()


def test_every_bundled_asset_has_its_licence_listed():
    vendor = ROOT / "api/console/static/vendor"
    assets = {re.match(r"\w+", path.name)[0] for path in vendor.iterdir()}
    listed = {link.rpartition("/")[2] for link in PAGES["docs/installing.md"].links() if "/vendor/" in link}
    assert listed == {f"{asset}.LICENSE" for asset in assets}


def test_the_generated_pages_are_current():
    for path, text in generated_pages().items():
        assert path.read_text(encoding="utf-8") == text, "Run .venv/bin/python -m scripts.reference"


def test_every_alert_has_a_section_in_the_runbook():
    runbook = PAGES["docs/runbook.md"]
    for rule in yaml.safe_load((ROOT / "deploy/monitoring/alerts.yaml").read_text())["groups"][0]["rules"]:
        assert leads_somewhere(PAGES["README.md"], rule["annotations"]["runbook"])
        assert rule["alert"] in runbook.code_spans()
    migrations = "".join(path.read_text() for path in (ROOT / "stores/migrations").glob("*.sql"))
    installed = set(re.findall(r'"name": "([^"]+)", "metric"', migrations))
    assert installed
    assert installed <= set(runbook.headings)
