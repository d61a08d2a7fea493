"""The kernel's two spellings of a set of CPU or zone ids: the list `0-3,8` and the mask `00000000,0000010f`."""

import re
from collections.abc import Iterable

from nrt_operator.errors import InputError
from nrt_operator.text.printable import quoted

MAX_ID = 65535
_SPAN = re.compile(r"\s*(\d{1,5})(?:-(\d{1,5}))?\s*", re.ASCII)
_MASK = re.compile(r"[0-9a-fA-F]{1,16384}")


def parse_cpu_list(text: str) -> frozenset[int]:
    if not text.strip():
        return frozenset()
    ids: list[int] = []
    for first, last in sorted(_span(part, text) for part in text.split(",")):
        # Starting past the ids already taken keeps overlapping spans from costing more than one.
        ids.extend(range(max(first, ids[-1] + 1) if ids else first, last + 1))
    return frozenset(ids)


def _span(part: str, text: str) -> tuple[int, int]:
    if match := _SPAN.fullmatch(part):
        first, last = int(match[1]), int(match[2] or match[1])
        if first <= last <= MAX_ID:
            return first, last
    raise InputError(f"{quoted(text)} is not a CPU list", f"write ids up to {MAX_ID} like 0-3,8")


def parse_cpu_mask(text: str) -> frozenset[int]:
    digits = text.strip().replace(",", "")
    if not _MASK.fullmatch(digits):
        raise InputError(f"{quoted(text)} is not a CPU mask such as 00000000,000000ff")
    return frozenset(cpu for cpu, bit in enumerate(reversed(f"{int(digits, 16):b}")) if bit == "1")


def format_cpu_list(ids: Iterable[int]) -> str:
    spans: list[list[int]] = []
    for cpu in sorted(ids):
        if spans and spans[-1][1] == cpu - 1:
            spans[-1][1] = cpu
        else:
            spans.append([cpu, cpu])
    return ",".join([f"{first}-{last}" if first < last else str(first) for first, last in spans])
