"""Wakes a worker's loops when there may be work for them, so that they are prompt under load and quiet at rest."""

import asyncio


class Listener:
    def __init__(self) -> None:
        self.rung = asyncio.Event()

    async def wait(self, timeout_s: float) -> None:
        """Returns at once if the bell has rung since the last return."""
        timer = asyncio.get_running_loop().call_later(timeout_s, self.rung.set)
        try:
            await self.rung.wait()
        finally:
            timer.cancel()
        self.rung.clear()


class Bell:
    def __init__(self) -> None:
        self._listeners: list[Listener] = []

    def listen(self) -> Listener:
        self._listeners.append(Listener())
        return self._listeners[-1]

    def ring(self) -> None:
        for listener in self._listeners:
            listener.rung.set()
