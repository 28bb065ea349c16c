"""`simwarden up`: the servers and every role on this machine, until a signal comes."""

import os
import signal
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from types import FrameType

import structlog

from cli.env_file import chosen_variables, env_file, remove_stale_env_file
from cli.logs import configure_logs
from cli.subcommands import Role, Sandbox, run_migration
from deploy.demo import DEMO_VARIABLES, lively_fleet
from deploy.json_client import JsonClient, ReplyError
from deploy.sandbox.client import SandboxClient
from deploy.stack.downloads import fetch_programs
from deploy.stack.folder import DataFolder, claim_folder, default_folder
from deploy.stack.ports import LOOPBACK, check_port
from deploy.stack.servers import running_stack
from deploy.stack.service import running
from deploy.stack.settings import load_download_settings
from schemas.settings import PREFIX, Settings, SetupError, load_settings
from stores.console_sessions import LINK_LASTS_S

log = structlog.get_logger(__name__)

_GATEWAY_URL = f"{PREFIX}GATEWAY_URL"
_GATEWAY_TOKEN = f"{PREFIX}GATEWAY_TOKEN"
_ADMIN_TOKEN = f"{PREFIX}ADMIN_TOKEN"
# Begins the token of the demo's sandbox, so that its settings can be told from a real gateway's.
_DEMO_MARK = "simwarden-demo-"


def run_everything(demo: bool, data_dir: Path | None, port: int | None) -> None:
    configure_logs()
    settings = load_settings()
    if not demo:
        _refuse_the_demos_settings(settings)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    # Leaving the block undoes the steps in reverse: the env file, the roles, the sandbox, the servers, the lock.
    with suppress(KeyboardInterrupt), ExitStack() as started:
        folder = started.enter_context(claim_folder(data_dir or default_folder(demo)))
        remove_stale_env_file(folder)
        api_port = _api_port(settings.api_host, settings.api_port if port is None else port, folder)
        api_url = _api_url(settings.api_host, api_port)
        _check_purpose(folder, demo)

        programs = fetch_programs(load_download_settings())
        log.info("starting the servers", data_dir=str(folder.path))
        _warn_of_unused_servers(settings)
        stack = started.enter_context(running_stack(programs, folder, light_load=demo))
        variables = chosen_variables(settings) | stack.variables() | {f"{PREFIX}API_PORT": str(api_port)}
        if _ADMIN_TOKEN not in variables:
            variables[_ADMIN_TOKEN] = folder.secret("admin-token")
        if demo:
            variables |= DEMO_VARIABLES | _start_sandbox(folder, started)

        env = _environment(variables)
        run_migration(env)

        def start(*roles: str) -> None:
            started.enter_context(running([Role(name, env | _metrics_port(settings, name)) for name in roles]))

        api = JsonClient(api_url, variables[_ADMIN_TOKEN])
        if demo:
            start("cards", "projector", "api")
            started.enter_context(lively_fleet(api, SandboxClient(variables[_GATEWAY_URL], variables[_GATEWAY_TOKEN])))
            # Only now, since a sandbox that has just started would call every card active, verified and unused.
            start("gateway")
        else:
            start("cards", "projector", "api", *(["gateway"] if _GATEWAY_URL in variables else []))

        _announce(api, started.enter_context(env_file(folder, variables, api_url)), variables, demo)
        started.callback(log.info, "stopping")
        threading.Event().wait()


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    # A second Ctrl-C ends us at once, and the tethers then end the rest. Supervisors may send SIGTERM twice.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


def _refuse_the_demos_settings(settings: Settings) -> None:
    """The guides have their reader load the demo's env file, and a real fleet may be the next thing in that shell."""
    if settings.gateway_token and settings.need("gateway_token").startswith(_DEMO_MARK):
        raise SetupError(
            "These are the demo's settings, so real cards would be polled and stopped at its sandbox. "
            "Use a shell that has not loaded the demo's env file."
        )


def _check_purpose(folder: DataFolder, demo: bool) -> None:
    """Real commands must never end at the sandbox, nor the demo's at a carrier."""
    purpose = "demo" if demo else "live"
    if folder.remember("purpose", lambda: purpose) != purpose:
        holds, remedy = ("real data", "Leave out --demo") if demo else ("the demo's data", "Add --demo")
        raise SetupError(f"{folder.path} holds {holds}. {remedy}, or choose another --data-dir.")


def _api_port(host: str, wanted: int, folder: DataFolder) -> int:
    port = wanted or folder.port("api")
    try:
        check_port(host, port)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise SetupError(
            f"The API cannot listen on {host} port {port}: {cause}. Choose another --port or {PREFIX}API_HOST."
        ) from None
    return port


def _api_url(host: str, port: int) -> str:
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _warn_of_unused_servers(settings: Settings) -> None:
    for name in ("kafka_bootstrap", "postgres_dsn", "redis_url"):
        if getattr(settings, name):
            log.warning(f"{PREFIX}{name.upper()} is ignored: up has servers of its own. To use yours, use run.")


def _start_sandbox(folder: DataFolder, started: ExitStack) -> dict[str, str]:
    """Returns the settings that replace the user's own gateway."""
    port = folder.port("sandbox")
    token = _DEMO_MARK + folder.secret("sandbox-token")
    variables = {_GATEWAY_URL: f"http://{LOOPBACK}:{port}", _GATEWAY_TOKEN: token}
    started.enter_context(running([Sandbox(port, _environment(variables))]))
    return variables


def _environment(variables: dict[str, str]) -> dict[str, str]:
    # Settings ignore the case of a name, so one of the user's in lower case could otherwise win over ours.
    return {name: value for name, value in os.environ.items() if name.upper() not in variables} | variables


def _metrics_port(settings: Settings, role: str) -> dict[str, str]:
    """Each worker is a process of its own, so they take consecutive ports."""
    step = {"projector": 1, "gateway": 2}.get(role, 0)
    return {f"{PREFIX}METRICS_PORT": str(settings.metrics_port + step)} if settings.metrics_port else {}


def _sign_in_link(api: JsonClient) -> str:
    try:
        return f"{api.url}{api.call('POST', '/api/admin/sign-in-links')['data']['path']}"
    except (OSError, ReplyError) as error:
        raise SetupError(f"Could not make a link to the console: {error}") from None


def _announce(api: JsonClient, env_path: Path, variables: dict[str, str], demo: bool) -> None:
    if demo:
        gateway = f"the sandbox, at {variables[_GATEWAY_URL]}"
    elif _GATEWAY_URL in variables:
        gateway = f"the one at {_GATEWAY_URL}"
    else:
        gateway = f"none, so commands stay on their topic. {_GATEWAY_URL} names one."
    print(
        "simwarden is ready. Ctrl-C stops it.",
        f"  Console:  {_sign_in_link(api)}",
        f"            This link signs you in once, within {LINK_LASTS_S // 60} minutes. After that, use the token.",
        f"  API:      {api.url}",
        f"  Token:    {_ADMIN_TOKEN} in {env_path}",
        f"  Gateway:  {gateway}",
        sep="\n",
        flush=True,
    )
