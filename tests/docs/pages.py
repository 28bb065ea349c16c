"""The Markdown pages, as GitHub reads them."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
_NOT_RUN = re.compile(r"<!-- not run: \S.* -->\s*")


@dataclass(frozen=True)
class Block:
    language: str
    code: str
    is_excused: bool
    # The lines of a `text` block that follows at once.
    prints: list[str]


class Page:
    def __init__(self, path):
        self.path = path
        self.name = str(path.relative_to(ROOT))
        self.text = path.read_text(encoding="utf-8")
        self._tokens = MarkdownIt("commonmark").enable("table").parse(self.text)

    def blocks(self):
        tokens = self._tokens
        for before, token, after in zip([tokens[0], *tokens[:-1]], tokens, [*tokens[1:], tokens[0]], strict=True):
            if token.type == "fence":
                prints = after.content.splitlines() if after.info == "text" else []
                yield Block(token.info, token.content, bool(_NOT_RUN.fullmatch(before.content)), prints)

    def links(self):
        return [span.attrs.get("href") or span.attrs["src"] for span in self._spans("link_open", "image")]

    def code_spans(self):
        return [span.content for span in self._spans("code_inline")]

    @cached_property
    def headings(self):
        return [self._tokens[n + 1].content for n, token in enumerate(self._tokens) if token.type == "heading_open"]

    @cached_property
    def anchors(self):
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in self.headings}

    def _spans(self, *kinds):
        return [span for token in self._tokens for span in token.children or () if span.type in kinds]


PAGES = {page.name: page for page in map(Page, sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]))}
