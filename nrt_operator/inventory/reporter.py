"""How the loaders tell a command about warnings and progress, without printing anything themselves."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Self, TypeVar

Result = TypeVar("Result")


class Task:
    """One piece of long work, used as a context manager. This base class shows nothing."""

    def __init__(self, title: str) -> None:
        self.title = title

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def count(self, done: int, total: int | None = None) -> None:
        """Says how many items are done."""

    def share(self, done: float) -> None:
        """Says what fraction of the work is done."""

    async def until(self, work: Coroutine[object, object, Result]) -> Result:
        """Awaits work that cannot be counted."""
        return await work


@dataclass(frozen=True, slots=True)
class Reporter:
    """The callbacks that a command hands to a loader."""

    note: Callable[[str], None]
    progress: Callable[[str], Task]


SILENT = Reporter(lambda _: None, Task)
