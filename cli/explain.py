"""`simwarden explain`."""

import json
from urllib.parse import quote

from cli.client import Client
from cli.dialogue import printable
from schemas.api import Language

_HEADINGS = {"en": "To start it:", "zh": "复机条件："}


def print_explanation(client: Client, card: str, language: Language, as_json: bool) -> None:
    told = client.call("GET", f"/api/cards/{quote(card, safe='', errors='replace')}/explanation")
    if as_json:
        print(json.dumps(told, ensure_ascii=False))
        return
    why, to_start = told[language]["why"], told[language]["to_start"]
    lines = [f"{told['card_id']}  ICCID {told['iccid']}", *why]
    lines += ["", _HEADINGS[language], *(f"  {step}" for step in to_start)] if to_start else []
    print(*map(printable, lines), sep="\n")
