"""Merges every sign of change into one stream of wake-ups."""

import asyncio
import math
import time
from dataclasses import dataclass

from nrt_operator.service.pacing import TokenBucket, wait_for_event

TIMER = "timer"
_QUIET = 0.002
_LONGEST_COALESCING = 0.015
# Admission, `List` and the API do not change at one instant, and a pod's end may write no file at all.
_LOOK_AGAIN = (0.012, 0.04, 0.2, 1.2)
_MOST_CAUSES = 5


@dataclass(frozen=True)
class Wakeup:
    causes: tuple[str, ...]
    since: float
    """When the first of them came."""


class Triggers:
    def __init__(self) -> None:
        self._marked = asyncio.Event()
        self._causes: dict[str, None] = {}
        self._since = self._coalesce_until = 0.0
        self._last = Wakeup((TIMER,), 0)
        self._looks: list[float] = []
        self._recall = math.inf
        # The kubelet allows 100 calls a second, 10 at once, to all its clients together.
        self._readings = TokenBucket(burst=6, interval=0.05)

    def mark(self, cause: str) -> None:
        if not self._causes:
            self._since = time.monotonic()
            self._coalesce_until = self._since + _LONGEST_COALESCING
        if len(self._causes) < _MOST_CAUSES:
            self._causes[cause] = None
        self._marked.set()

    def hurry(self) -> None:
        """No further sign belongs with those marked so far."""
        if self._causes:
            self._coalesce_until = 0.0
            self._marked.set()

    def again_in(self, seconds: float) -> None:
        """Repeats the last wake-up, unless another comes first."""
        self._recall = min(self._recall, time.monotonic() + seconds)

    async def next(self, period: float) -> Wakeup:
        now = time.monotonic()
        self._looks = [moment for moment in self._looks if moment > now]
        due = min([self._recall, *self._looks])
        await wait_for_event(self._marked, min(due - now, period))
        if pause := self._readings.wait():
            await asyncio.sleep(pause)
        self._readings.spend()
        if self._causes:
            await self._coalesce()
            self._last, self._causes = Wakeup(tuple(self._causes), self._since), {}
            self._looks = [time.monotonic() + delay for delay in _LOOK_AGAIN]
        elif due - now > period:
            self._last = Wakeup((TIMER,), time.monotonic())
        self._recall = math.inf
        return self._last

    async def _coalesce(self) -> None:
        self._marked.clear()
        while time.monotonic() < self._coalesce_until and await wait_for_event(self._marked, _QUIET):
            self._marked.clear()
