"""How quickly a flood of dead letters is projected, listed and redriven.

    python -m bench.letters [--letters N]

Answers arrive for cards that were never registered, and one in 10,000 has a wrong field as well.
"""

import argparse
import asyncio
import time
from typing import Any

from bench.figures import percentiles
from bench.installation import Installation, wait_until
from bench.servers import scratch_stack
from deploy.json_client import JsonClient
from schemas.settings import Settings
from stores.postgres import single_connection

_PATH = "/api/admin/dead-letters"
_QUERIES = ("", "card_id=c77", "redriven=false", "cause=not+registered", "cause=verified", "cause=absent", "page=5000")


def answer(number: int) -> dict[str, Any]:
    verified = True if number % 10_000 else "yes"
    return {"type": "realname", "event_id": f"e{number}", "card_id": f"c{number}", "verified": verified}


def time_lists(api: JsonClient) -> None:
    for query in _QUERIES:
        delays = []
        for _ in range(20):
            began = time.perf_counter()
            api.call("GET", f"{_PATH}?{query}")
            delays.append(time.perf_counter() - began)
        print(f"  {query or 'no filter'}: {percentiles(delays)}")


async def vacuum(settings: Settings) -> None:
    async with single_connection(settings) as connection:
        await connection.execute("VACUUM ANALYZE dead_letters")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--letters", type=int, default=1_000_000)
    count = parser.parse_args().letters
    with scratch_stack() as (_, folder):
        installation = Installation(folder)
        api = installation.api
        installation.publish(map(answer, range(count)))
        with installation.running("cards"):
            installation.wait_until_processed()
        with installation.running("api"), installation.running("projector"):
            began = time.monotonic()
            wait_until(lambda: api.call("GET", f"{_PATH}?page_size=1")["data"]["total"] == count, 1)
            print(f"Projected {count / (time.monotonic() - began):,.0f} letters a second")
            asyncio.run(vacuum(Settings(_env_file=None, topic_prefix=installation.topics.prefix)))
            print("Lists, once vacuumed, as PostgreSQL does by itself within a minute or two:")
            time_lists(api)
            began, sent, left = time.monotonic(), 0, {"all": True}
            while left:
                done = api.call("POST", f"{_PATH}/redrive", left)["data"]
                sent, left = sent + done["redriven"], done["next"]
            print(f"Redrove {sent:,}, at {sent / (time.monotonic() - began):,.0f} a second")


if __name__ == "__main__":
    main()
