"""Results on stdout, and all else on stderr."""

import os
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeAlias

from nrt_operator.model.quantity import readable as readable
from nrt_operator.text.printable import printable

Colour: TypeAlias = Literal["bold", "dim", "red", "green", "yellow"]
Paint: TypeAlias = Callable[[str, Colour], str]

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33}
_NARROWEST = 60


def print_data(data: object, style: str) -> None:
    if style == "json":
        from pydantic_core import to_json  # with an indent, the standard library's encoder is ten times as slow

        print(to_json(data, indent=2, ensure_ascii=True).decode().replace("\x7f", "\\u007f"))
        return
    import yaml

    class Dumper(yaml.CSafeDumper):
        def ignore_aliases(self, data: object) -> bool:
            return True

    sys.stdout.write(yaml.dump(data, Dumper=Dumper, sort_keys=False))


def table_lines(header: Sequence[str], rows: Iterable[Sequence[str]], gap: int = 3) -> list[str]:
    """Columns as kubectl prints them: never wrapped or cut, so that grep and awk can read them."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) + gap for column in zip(*lines, strict=True)]
    return ["".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip() for line in lines]


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print("\n".join(table_lines(header, rows)))


def note(message: object) -> None:
    print(printable(str(message)), file=sys.stderr)


def painter() -> Paint:
    """Colours only on a terminal, and not under NO_COLOR. The text must be `printable` already."""
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return lambda text, _: text
    return lambda text, colour: f"\x1b[{_CODES[colour]}m{text}\x1b[0m" if text else ""


def screen_width() -> int:
    """80 in a pipe."""
    return max(shutil.get_terminal_size().columns, _NARROWEST)


def wrapped(label: str, text: str, width: int) -> list[str]:
    """Prose that hangs from its label. Names are never split, so that they can be copied."""
    text = printable(text)
    if len(label) + len(text) <= width:
        return [label + text]
    hanging = " " * len(label)
    return textwrap.wrap(
        text, width, initial_indent=label, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
    )
