"""While a broker is away, aiokafka logs every retry of every client: hundreds of lines a second."""

import logging

from aiokafka.errors import KafkaError

_QUIET_S = 10


class KafkaRepeats(logging.Filter):
    """Lets each of aiokafka's complaints through once in a while, so that a lasting one goes on showing."""

    def __init__(self) -> None:
        super().__init__()
        self._shown_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if _is_unawaited_copy(record):
            return False
        if not record.name.startswith("aiokafka") or record.levelno < logging.WARNING:
            return True
        place = (record.pathname, record.lineno)
        if place not in self._shown_at and "GroupCoordinatorNotAvailableError" in record.getMessage():
            # A new cluster takes a moment to elect one, which is worth a line only if it lasts.
            self._shown_at[place] = record.created
        if 0 <= record.created - self._shown_at.get(place, 0) < _QUIET_S:
            return False
        self._shown_at[place] = record.created
        return True


def _is_unawaited_copy(record: logging.LogRecord) -> bool:
    """A batch that fails also fails a future that aiokafka seldom awaits. Its sender has had the same error."""
    error = record.exc_info[1] if record.exc_info else None
    return isinstance(error, KafkaError) and record.getMessage().startswith("Future exception was never retrieved")
