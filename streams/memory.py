"""How a worker with millions of rows keeps its memory small and the collector out of its way."""

import asyncio
import ctypes
import gc

from streams.bell import Bell

_TRIM_S = 3
_UNTIL_THERE_IS_WORK_S = 3600


def collect_seldom() -> None:
    """Events make many short-lived objects and few cycles, so frequent collections find nothing."""
    gc.set_threshold(100_000, 20, 100)


async def return_free_memory(bell: Bell) -> None:
    """glibc keeps a backlog's freed buffers for itself, where rows cannot use them. Other C libraries do not."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    work = bell.listen()
    while trim:
        await work.wait(_UNTIL_THERE_IS_WORK_S)
        await asyncio.sleep(_TRIM_S)
        trim(0)
