"""The life of a long-running program: its loops run until a signal comes or one of them fails."""

import asyncio
import gc
import logging
import os
import signal
import threading
from collections.abc import Coroutine
from typing import Any

log = logging.getLogger(__name__)

_EXIT_WITHIN = 10.0


def calm_garbage_collector() -> None:
    """Makes collections rare and short, since a full one takes longer than a publication. Call it after all imports."""
    gc.freeze()
    gc.set_threshold(10_000)  # a reading makes thousands of objects, none of them in a cycle


class Shutdown:
    """Runs a program's loops, and stops them on SIGTERM or SIGINT, or when one of them ends."""

    def __init__(self) -> None:
        self._stop = asyncio.Event()
        self.catch_signals()

    @property
    def stopping(self) -> bool:
        return self._stop.is_set()

    def catch_signals(self) -> None:
        """Installs the signal handlers. Call it again after each start of kopf, which replaces them."""
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)

    async def run(self, *loops: Coroutine[Any, Any, object]) -> None:
        tasks = [asyncio.create_task(coroutine) for coroutine in (self._stop.wait(), *loops)]
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        self._stop.set()
        log.info("stopping")
        # kopf's own last resort is a SIGKILL to itself, which does nothing to pid 1.
        last_resort = threading.Timer(_EXIT_WITHIN, os._exit, [1])
        last_resort.daemon = True
        last_resort.start()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        for task in ended:
            task.result()
