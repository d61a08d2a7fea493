"""Clocks for tests that must not wait."""

import asyncio

import looptime

from nrt_operator.service.clock import Clock


class FakeClock(Clock):
    """For code that only reads the time. It stands still until the test sets `time`."""

    def __init__(self):
        self.time = 1000.0

    def now(self):
        return self.time


class LoopClock(Clock):
    """For code that also sleeps. It tells the time of the event loop, which `run_simulated` provides."""

    def now(self):
        return asyncio.get_running_loop().time()


def run_simulated(coroutine, start=1000):
    """Like `asyncio.run`, but time jumps to the next timer whenever all tasks wait. They must do no real I/O."""
    with asyncio.Runner(loop_factory=lambda: looptime.new_event_loop(start=start, noop_cycles=0)) as runner:
        return runner.run(coroutine)
