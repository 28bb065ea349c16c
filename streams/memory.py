"""How a worker with millions of rows keeps its memory small and the collector out of its way."""

import asyncio
import ctypes
import gc

_TRIM_S = 3


def collect_seldom() -> None:
    """Events and calls make few cycles. They outlive the default young generation, and set off full collections."""
    gc.set_threshold(100_000, 20, 100)


async def return_free_memory() -> None:
    """glibc keeps a backlog's freed buffers for itself, where rows cannot use them. Other C libraries do not."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while trim:
        await asyncio.sleep(_TRIM_S)
        trim(0)
