"""Polling."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(
    condition: Callable[[], T | None],
    what: str | Callable[[], str] = "a condition",
    timeout: float = 30,
    interval: float = 0.02,
) -> T:
    """Returns the condition's first true value, or raises TimeoutError. A callable `what` is asked only then."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what() if callable(what) else what}")
        time.sleep(interval)
    return value
