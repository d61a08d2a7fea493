"""Back-off and rate limits."""

import random

from nrt_operator.service.clock import REAL_CLOCK, Clock


class Backoff:
    """Doubling delays with jitter, so that a cluster's agents do not return at once."""

    def __init__(self, first: float, longest: float) -> None:
        self._first, self._longest = first, longest
        self._next = first

    def delay(self) -> float:
        delay, self._next = self._next, min(self._next * 2, self._longest)
        return delay * random.uniform(0.5, 1)

    def reset(self) -> None:
        self._next = self._first


class TokenBucket:
    """A token bucket: `burst` at once, then one each `interval` seconds."""

    def __init__(self, burst: int, interval: float, clock: Clock = REAL_CLOCK) -> None:
        self._burst, self._interval, self._clock = burst, interval, clock
        self._paid_until = 0.0

    def wait(self, tokens: int = 1) -> float:
        """The seconds until the bucket has that many tokens."""
        return max(self._paid_until - (self._burst - tokens) * self._interval - self._clock.now(), 0)

    def spend(self, tokens: int = 1) -> None:
        self._paid_until = max(self._paid_until, self._clock.now()) + tokens * self._interval
