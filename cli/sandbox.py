"""`simwarden sandbox`: the imitation carrier gateway, until a signal comes."""

import asyncio
import secrets
import signal

import uvloop

from cli.logs import configure_logs
from cli.open_files import allow_many_connections
from deploy.sandbox.server import serving_sandbox
from schemas.settings import PREFIX, load_settings


def run_sandbox(port: int) -> None:
    configure_logs()
    token = load_settings().gateway_token
    allow_many_connections()
    uvloop.run(_serve(port, token.get_secret_value() if token else None))


async def _serve(port: int, given_token: str | None) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    token = given_token or secrets.token_hex(24)
    async with serving_sandbox(port, token) as url:
        # As settings, ready for .env. A token that the user chose stays out of the output.
        token_line = "" if given_token else f"{PREFIX}GATEWAY_TOKEN={token}\n"
        print(f"{token_line}{PREFIX}GATEWAY_URL={url}", flush=True)
        await stop.wait()
