"""How a command finds the installation, and calls its API. Every failure is a `SetupError`."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from cli.env_file import read_env_file
from deploy.stack.folder import default_folder
from schemas.settings import PREFIX, Settings, SetupError, load_settings

_ADDRESSES = ("api_url", "kafka_bootstrap", "postgres_dsn")


def installation_settings(data_dir: Path | None = None) -> Settings:
    """Those of the `up` in `data_dir`; else the user's, if they name a server; else those of the running `up`."""
    own = load_settings()
    if data_dir is None and any(getattr(own, name) for name in _ADDRESSES):
        return own
    values = {name.removeprefix(PREFIX).lower(): value for name, value in _running_up(data_dir).items()}
    chosen: dict[str, Any] = {name: _decoded(name, value) for name, value in values.items() if value}
    if own.token:
        chosen["token"] = own.token
    return Settings(**chosen)


def _running_up(data_dir: Path | None) -> dict[str, str]:
    folders = [data_dir] if data_dir else [default_folder(demo) for demo in (False, True)]
    running = [variables for folder in folders if (variables := read_env_file(folder))]
    if len(running) > 1:
        raise SetupError(f"Two installations are running. Choose one with --data-dir: {folders[0]} or {folders[1]}")
    if not running and data_dir:
        raise SetupError(f"No `simwarden up` is running in {data_dir}.")
    if not running:
        raise SetupError(f"No `simwarden up` is running. Start one, give its --data-dir, or set {PREFIX}API_URL.")
    return running[0]


def _decoded(name: str, value: str) -> Any:
    """Settings decodes JSON only from the environment, over which these values must win."""
    known = Settings.model_fields.get(name)
    return json.loads(value) if known and isinstance(known.default, dict | list) else value


@dataclass(frozen=True)
class Client:
    url: str
    token: str = field(repr=False)
    timeout_s: float = 60

    def call(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        """The `data` of the reply. `body` is sent as JSON, and a parameter that is None is left out."""
        with self.open(method, path, None if body is None else json.dumps(body).encode(), **query) as reply:
            return self.read_json(reply)["data"]

    @contextmanager
    def open(self, method: str, path: str, body: Any = None, **query: Any) -> Iterator[HTTPResponse]:
        """A 2xx reply that is not read yet. `body` is bytes, or a binary file to stream."""
        with self.exchange(method, path, body, **query) as reply:
            if not 200 <= reply.status < 300:
                refusal = self.read_json(reply)
                if "msg" not in refusal:
                    raise self._stranger(reply)
                hint = f" Check {PREFIX}TOKEN." if reply.status == 401 else ""
                raise SetupError(f"{refusal['msg']}{hint}")
            yield reply

    @contextmanager
    def exchange(self, method: str, path: str, body: Any = None, **query: Any) -> Iterator[HTTPResponse]:
        """The reply, whatever its status."""
        given = urlencode({name: value for name, value in query.items() if value is not None}, errors="replace")
        try:
            # Not urllib, which would hand the token to the user's proxy, or to wherever a redirect leads.
            address = urlsplit(self.url)
            kind = HTTPSConnection if address.scheme == "https" else HTTPConnection
            connection = kind(address.netloc, timeout=self.timeout_s, blocksize=1 << 16)
        except (ValueError, HTTPException) as error:
            raise SetupError(f"{PREFIX}API_URL is not valid: {error}") from None
        with closing(connection):
            target = address.path.rstrip("/") + path + (given and f"?{given}")
            try:
                connection.request(method, target, body, {"Authorization": f"Bearer {self.token}".encode()})
                reply = connection.getresponse()
            except ValueError:
                # Its message would quote the token.
                raise SetupError(f"{PREFIX}TOKEN or {PREFIX}API_URL has a character that HTTP cannot carry.") from None
            except (OSError, HTTPException) as error:
                raise self._unreachable(error) from None
            yield reply

    def read(self, reply: HTTPResponse, size: int | None = None) -> bytes:
        try:
            return reply.read(size)
        except (OSError, HTTPException) as error:
            raise self._unreachable(error) from None

    def read_json(self, reply: HTTPResponse) -> dict[str, Any]:
        try:
            document = json.loads(self.read(reply))
        except ValueError:
            raise self._stranger(reply) from None
        if not isinstance(document, dict):
            raise self._stranger(reply)
        return document

    def _unreachable(self, error: Exception) -> SetupError:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0] or type(error).__name__
        return SetupError(f"No answer from the API at {self.url} ({cause}). Is it running? Check {PREFIX}API_URL.")

    def _stranger(self, reply: HTTPResponse) -> SetupError:
        return SetupError(f"{self.url} answered {reply.status}, and not as simwarden does. Check {PREFIX}API_URL.")


def connect(data_dir: Path | None = None) -> Client:
    settings = installation_settings(data_dir)
    url = settings.need("api_url")
    return Client(url, settings.need("admin_token" if settings.admin_token and not settings.token else "token"))
