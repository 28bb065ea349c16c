"""While a broker is away, aiokafka logs every retry of every client: hundreds of lines a second."""

import logging

_QUIET_S = 10


class KafkaRepeats(logging.Filter):
    """Lets each of aiokafka's complaints through once in a while, so that a lasting one goes on showing."""

    def __init__(self) -> None:
        super().__init__()
        self._shown_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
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
