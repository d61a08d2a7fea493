"""The names to reconcile, now or later."""

from collections import OrderedDict

from nrt_operator.service.clock import REAL_CLOCK, Clock
from nrt_operator.service.pacing import Backoff


class WorkQueue:
    """Holds each name once, in the order of arrival. A name that failed comes back after a growing delay."""

    def __init__(self, clock: Clock = REAL_CLOCK) -> None:
        self._clock = clock
        self._now: OrderedDict[str, None] = OrderedDict()
        self._later: dict[str, float] = {}
        self._retries: dict[str, Backoff] = {}

    def add(self, name: str) -> None:
        self._now[name] = None

    def add_at(self, name: str, due: float) -> None:
        self._later[name] = min(due, self._later.get(name, due))

    def failed(self, name: str) -> None:
        self.add_at(name, self._clock.now() + self._retries.setdefault(name, Backoff(0.5, 60)).delay())

    def succeeded(self, name: str) -> None:
        self._retries.pop(name, None)

    @property
    def failing(self) -> bool:
        return bool(self._retries)

    def add_those_due(self) -> None:
        now = self._clock.now()
        for name in [name for name, due in self._later.items() if due <= now]:
            del self._later[name]
            self.add(name)

    def take(self) -> str | None:
        return self._now.popitem(last=False)[0] if self._now else None

    @property
    def next_due(self) -> float:
        return 0 if self._now else min(self._later.values(), default=float("inf"))
