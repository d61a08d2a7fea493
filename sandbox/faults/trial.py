"""One fault, from its cause to the object being up to date again."""

import random
import time
from typing import NamedTuple

from sandbox.faults.catalogue import API, FAULTS
from sandbox.faults.stage import Stage


class Outcome(NamedTuple):
    fault: str
    recovery: float
    """Seconds from the end of the cause until the object was up to date."""
    breaches: list[str]
    """All but lateness, which is for the caller to judge."""


def inject(stage: Stage, fault: str, rng: random.Random) -> Outcome:
    start = time.monotonic()
    for _ in FAULTS[fault].cause(stage, rng):
        time.sleep(rng.uniform(1.5, 4))
    ended = time.monotonic()
    untrue = stage.wait_until_true(2 * API)
    recovery = time.monotonic() - ended
    time.sleep(0.5)  # for the recorder to have the version that was just read
    breaches = [*stage.breaches(start), *([f"never up to date again: {untrue}"] if untrue else [])]
    for process, start_again in ((stage.agent, stage.start_agent), (stage.controller, stage.start_controller)):
        if process.returncode is not None or "Traceback" in process.log:
            breaches.append(f"the {process.name} ended or logged a traceback:\n{process.tail()}")
            process.kill()
            start_again()
    return Outcome(fault, recovery, breaches)
