"""The last line of a command that could not do its work."""

from contextlib import suppress

from cli.dialogue import printable
from schemas.redaction import Redactor, secrets_of
from schemas.settings import Settings, SetupError, read_environment


def last_line(error: SetupError) -> str:
    """The message may quote a server or a library, and either may quote a secret or run to several lines."""
    message = str(error)
    with suppress(SetupError):  # the complaint is then about the settings, and quotes no value
        message = Redactor(secrets_of(read_environment(Settings))).hide_secrets(message)
    return f"simwarden: {printable(' '.join(message.splitlines()))}"
