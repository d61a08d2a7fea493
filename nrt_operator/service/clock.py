"""The time, as a value to pass in, so that tests of what waits need not wait."""

import asyncio
import time
from contextlib import suppress


class Clock:
    """Monotonic time in seconds, and the ways to wait for it."""

    def now(self) -> float:
        return time.monotonic()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def wait_for(self, event: asyncio.Event, seconds: float) -> bool:
        """Waits until the event is set, but no longer than `seconds`. Returns whether it is set."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
        return event.is_set()


REAL_CLOCK = Clock()
