"""Lets long work share the event loop with the probes and the watches."""

from collections.abc import Iterable
from typing import TypeVar

from nrt_operator.service.clock import Clock

T = TypeVar("T")
_SLICE = 0.01


class TimeSlices:
    """Await `pause` whenever `is_over`. The others then get the loop for `rest` seconds."""

    def __init__(self, clock: Clock, rest: float = 0.001) -> None:
        self._clock, self._rest = clock, rest
        self._ends = clock.now() + _SLICE
        self.has_paused = False

    @property
    def is_over(self) -> bool:
        return self._clock.now() > self._ends

    async def pause(self) -> None:
        await self._clock.sleep(self._rest)
        self._ends, self.has_paused = self._clock.now() + _SLICE, True

    async def finish(self, steps: Iterable[T]) -> T | None:
        """Goes through the steps of a search, with pauses between them, and returns the last."""
        last = None
        for last in steps:  # noqa: B007
            if self.is_over:
                await self.pause()
        return last
