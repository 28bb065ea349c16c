"""Raises this process's limit on open files."""

import resource
from contextlib import suppress

_OPEN_FILES = 65_536


def allow_many_connections() -> None:
    """Each call in flight has one, and the usual soft limit of 1,024 files is below the default concurrency."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
