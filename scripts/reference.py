"""Writes docs/settings.md and docs/metrics.md from the code: `.venv/bin/python -m scripts.reference`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, get_args, get_origin

from prometheus_client.metrics import MetricWrapperBase
from pydantic import SecretStr
from pydantic.fields import FieldInfo

from schemas import metrics as catalogue
from schemas.settings import PREFIX, Settings

DOCS = Path(__file__).parents[1] / "docs"

_NOTICE = "<!-- Made from {} by `python -m scripts.reference`. Change it there. -->\n"
# Each section begins at a name, and runs in the order of the source to the next section's. They are in page order.
_SETTING_SECTIONS = {
    "kafka_bootstrap": "Kafka",
    "postgres_dsn": "Other servers",
    "topic_prefix": "Topics and workers",
    "api_host": "Ports and clients",
    "reversal_threshold": "Rules",
    "recheck_interval_s": "Polling",
    "guard": "Safety",
    "channels": "Channels",
    "cache_dir": "Downloads",
}
_METRIC_SECTIONS = {
    "CONSUMER_LAG": "The whole installation, on the API",
    "REQUESTS": "The api role",
    "EVENTS": "The cards role",
    "CALL_SECONDS": "The gateway role",
    "PROJECTED": "The projector role",
}
_SET_THROUGH_THE_API = ("safety",)

_SETTINGS = """# Settings

Set these in the environment, or in `.env` in the working folder. The environment wins, and an empty value is no value.
Give every process the same ones. Names that end in `_S` are seconds, and maps are JSON. A `SIMWARDEN_` name that is not
on this page is refused, since it is most likely a misspelling.
"""
_METRICS = """# Metrics

[Monitoring](monitoring.md#metrics) says where they are served, and how to scrape them. Every API process shows the same
figures for the whole installation, so take their `max` and not their `sum`. One that cannot be read is absent, and a
total over partitions covers those that serve. `kind` is a task type, `stop` or `start`, except on alert deliveries.
"""


@dataclass(frozen=True)
class Metric:
    constant: str
    name: str
    kind: str
    labels: tuple[str, ...]
    meaning: str


def metrics() -> Iterator[Metric]:
    for constant, value in vars(catalogue).items():
        if isinstance(value, MetricWrapperBase):
            (family,), labels = value.describe(), value._labelnames
        elif isinstance(value, partial):
            family, labels = value(), value.keywords["labels"]
        else:
            continue
        name = family.name + "_total" * (family.type == "counter")
        yield Metric(constant, name, family.type, tuple(labels), family.documentation)


def pages() -> dict[Path, str]:
    settings = {
        name: (f"`{PREFIX}{name.upper()}`", _default(field), _meaning(name, field))
        for name, field in Settings.model_fields.items()
        if name not in _SET_THROUGH_THE_API
    }
    figures = {
        metric.constant: (f"`{metric.name}`", metric.kind, _listed(metric.labels), metric.meaning)
        for metric in metrics()
    }
    return {
        DOCS / "settings.md": _NOTICE.format("schemas/settings.py")
        + _SETTINGS
        + _tables(_SETTING_SECTIONS, ("Setting", "Default", "Meaning"), settings),
        DOCS / "metrics.md": _NOTICE.format("schemas/metrics.py")
        + _METRICS
        + _tables(_METRIC_SECTIONS, ("Metric", "Type", "Labels", "Holds"), figures),
    }


def _tables(sections: Mapping[str, str], columns: Sequence[str], rows: Mapping[str, Sequence[str]]) -> str:
    head = f"{_row(columns)}{'|---' * len(columns)}|\n"
    tables = {title: f"\n## {title}\n\n{head}" for title in sections.values()}
    title = ""
    for name, cells in rows.items():
        title = sections.get(name, title)
        tables[title] += _row(cells)
    return "".join(tables.values())


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def _default(field: FieldInfo) -> str:
    if field.default is None or field.default_factory:
        return ""
    return f"`{field.default if isinstance(field.default, str) else json.dumps(field.default)}`"


def _meaning(name: str, field: FieldInfo) -> str:
    if not field.description:
        raise ValueError(f"The setting {name} needs a docstring.")
    kinds = get_args(field.annotation)
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    notes = [f"One of {_listed(choices)}."] * bool(choices) + ["**Secret.**"] * (SecretStr in kinds)
    return " ".join([*notes, *field.description.split()])


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
