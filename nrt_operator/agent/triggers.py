"""Merges every sign of change into one stream of wake-ups."""

import asyncio
import math
from dataclasses import dataclass

from nrt_operator.agent.freshness import FOLLOW_UPS
from nrt_operator.service.clock import Clock
from nrt_operator.service.pacing import TokenBucket

TIMER = "timer"
_QUIET = 0.002
_LONGEST_COALESCING = 0.015
_MOST_CAUSES = 5


@dataclass(frozen=True)
class Wakeup:
    """Why the node is to be read."""

    causes: tuple[str, ...]
    since: float
    """When the first of them came."""


class Triggers:
    """Paces the agent's loop: changes that come together share a reading, and a few more readings follow it."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._marked = asyncio.Event()
        self._causes: dict[str, None] = {}
        self._since = self._coalesce_until = 0.0
        self._last = Wakeup((TIMER,), 0)
        self._follow_ups: list[float] = []
        self._retry_at = math.inf
        # The kubelet allows 100 calls a second, 10 at once, to all its clients together.
        self._readings = TokenBucket(burst=6, interval=0.05, clock=clock)

    def mark(self, cause: str) -> None:
        """Asks for a reading."""
        if not self._causes:
            self._since = self._clock.now()
            self._coalesce_until = self._since + _LONGEST_COALESCING
        if len(self._causes) < _MOST_CAUSES:
            self._causes[cause] = None
        self._marked.set()

    def again_in(self, seconds: float) -> None:
        """Repeats the last wake-up, unless another comes first."""
        self._retry_at = min(self._retry_at, self._clock.now() + seconds)

    async def next(self, period: float) -> Wakeup:
        """Waits until the next reading is due, which is after `period` seconds at the latest."""
        now = self._clock.now()
        due = min([self._retry_at, *self._follow_ups])
        marked = await self._clock.wait_for(self._marked, min(due - now, period))
        served = now if marked else min(due, now + period)  # a timer may fire a little early
        if pause := self._readings.wait():
            await self._clock.sleep(pause)
        self._readings.spend()
        if self._causes:
            await self._coalesce()
            self._last, self._causes = Wakeup(tuple(self._causes), self._since), {}
            self._follow_ups = [self._clock.now() + delay for delay in FOLLOW_UPS]
        elif due - now > period:
            self._last = Wakeup((TIMER,), self._clock.now())
        # Only those that this reading serves: one that falls due while it is slow calls for another.
        self._follow_ups = [moment for moment in self._follow_ups if moment > max(self._clock.now(), served)]
        self._retry_at = math.inf
        return self._last

    async def _coalesce(self) -> None:
        self._marked.clear()
        while self._clock.now() < self._coalesce_until and await self._clock.wait_for(self._marked, _QUIET):
            self._marked.clear()
