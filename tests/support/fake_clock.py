"""A clock that moves only when a test moves it."""

import asyncio

from nrt_operator.service.clock import Clock


class FakeClock(Clock):
    """Set `time` to jump, or await `advance` to also wake each sleeper at its own time."""

    def __init__(self, time=1000.0):
        self.time = time
        self._sleepers = {}

    def now(self):
        return self.time

    async def sleep(self, seconds):
        if seconds <= 0:
            return await asyncio.sleep(0)
        woken = asyncio.get_running_loop().create_future()
        self._sleepers[woken] = self.time + seconds
        try:
            await woken
        finally:
            self._sleepers.pop(woken, None)

    async def wait_for(self, event, seconds):
        waits = [asyncio.ensure_future(event.wait()), asyncio.ensure_future(self.sleep(seconds))]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        return event.is_set()

    async def advance(self, seconds=0.0):
        """Lets the other tasks run until `seconds` later. They must not wait for real I/O."""
        end = self.time + seconds
        await _let_others_run()
        while self._sleepers and min(self._sleepers.values()) <= end:
            woken = min(self._sleepers, key=self._sleepers.get)
            self.time = max(self.time, self._sleepers.pop(woken))
            if not woken.done():
                woken.set_result(None)
            await _let_others_run()
        self.time = max(self.time, end)


async def _let_others_run():
    for _ in range(30):
        await asyncio.sleep(0)
