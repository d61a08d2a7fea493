"""Results on stdout, and all else on stderr."""

import json
import sys
from collections.abc import Iterable, Sequence

from nrt_operator.model.quantity import Amount, counts_bytes, format_quantity
from nrt_operator.model.text import printable


def print_data(data: object, style: str) -> None:
    if style == "json":
        print(json.dumps(data, indent=2))
        return
    import yaml

    class Dumper(yaml.CSafeDumper):
        def ignore_aliases(self, data: object) -> bool:
            return True

    sys.stdout.write(yaml.dump(data, Dumper=Dumper, sort_keys=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns as kubectl prints them: never wrapped or cut, so that grep and awk can read them."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("   ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def note(message: object) -> None:
    print(printable(str(message)), file=sys.stderr)


def readable(amount: Amount, resource: str) -> str:
    """For people: bytes in the largest unit, rounded down so that what is shown as free is free."""
    if counts_bytes(resource):
        for suffix, unit in (("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10)):
            if amount >= unit:
                return f"{int(amount * 10 // unit) / 10:g}{suffix}"
    return format_quantity(amount, resource)
