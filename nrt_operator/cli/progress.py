"""A line on stderr that shows long work going on. Short work, and a stderr that is no terminal, get none."""

import asyncio
import sys
import time
from collections.abc import Coroutine

from nrt_operator.cli.output import note
from nrt_operator.inventory.reporter import Reporter, Result, Task
from nrt_operator.text.printable import printable

_QUIET_SECONDS = 0.7
_REDRAW_SECONDS = 0.1


class Progress(Task):
    """Redraws one line on the terminal, and erases it when the work ends."""

    def __init__(self, title: str) -> None:
        super().__init__(printable(title))
        self._due = time.monotonic() + _QUIET_SECONDS if sys.stderr.isatty() else float("inf")
        self._width = 0

    def __exit__(self, *_: object) -> None:
        if self._width:
            self._draw("")

    def count(self, done: int, total: int | None = None) -> None:
        if time.monotonic() >= self._due:
            self._draw(f"{self.title}: {done:,}" + (f" of {total:,}" if total else ""))

    def share(self, done: float) -> None:
        if time.monotonic() >= self._due:
            self._draw(f"{self.title}: {done:.0%}")

    async def until(self, work: Coroutine[object, object, Result]) -> Result:
        task, start = asyncio.create_task(work), time.monotonic()
        while not task.done():
            if time.monotonic() >= self._due:
                self._draw(f"{self.title}: {time.monotonic() - start:.0f} s")
            await asyncio.wait([task], timeout=_REDRAW_SECONDS)
        return task.result()

    def _draw(self, text: str) -> None:
        text = text[-79:]
        print(f"\r{text.ljust(self._width)}\r", end="", file=sys.stderr, flush=True)
        self._width = len(text)
        self._due = time.monotonic() + _REDRAW_SECONDS


TERMINAL = Reporter(note, Progress)
"""Shows a loader's notes and progress on stderr."""
