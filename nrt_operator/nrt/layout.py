"""Attribute values that say what a zone's figures cannot: how CPUs pair up, and which devices span zones."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nrt_operator.errors import InputError
from nrt_operator.model.cpuset import MAX_ID, format_cpu_list, parse_cpu_list
from nrt_operator.text.printable import quoted

_DEVICE_GROUP = re.compile(r"([^@]+)@(\?|[\d,-]*)=(\d{1,9})/(\d{1,9})/(\d{1,9})", re.ASCII)


def format_cpu_lists(sets: Iterable[Iterable[int]]) -> str:
    return ";".join(map(format_cpu_list, sets))


def parse_cpu_lists(text: str) -> list[frozenset[int]]:
    return list(_id_lists(text.split(";")))


def _id_lists(parts: Iterable[str]) -> Iterator[frozenset[int]]:
    """A few characters can name thousands of ids, so their total is bounded."""
    total = 0
    for part in parts:
        total += len(ids := parse_cpu_list(part))
        if total > MAX_ID:
            raise InputError(f"an attribute names more than {MAX_ID:,} ids, which is the limit")
        yield ids


def format_cores(cores: Iterable[Iterable[int]]) -> str:
    """`0-3+8-11` is the cores {0, 8} to {3, 11}. A `;` starts a new run where the pattern changes."""
    runs: list[list[list[int]]] = []
    for core in sorted(map(sorted, cores)):
        if runs and _continues(runs[-1][-1], core):
            runs[-1].append(core)
        else:
            runs.append([core])
    return ";".join("+".join(map(format_cpu_list, zip(*run, strict=True))) for run in runs)


def _continues(previous: Sequence[int], core: Sequence[int]) -> bool:
    return len(previous) == len(core) and all(before < cpu for before, cpu in zip(previous, core, strict=True))


def parse_cores(text: str) -> list[tuple[int, ...]]:
    cores: list[tuple[int, ...]] = []
    lists = _id_lists(re.split("[;+]", text))
    for run in text.split(";"):
        threads = [sorted(next(lists)) for _ in run.split("+")]
        if len(set(map(len, threads))) > 1:
            raise InputError(f"{quoted(run)} does not pair its CPUs", "write cores like 0-3+8-11")
        cores += zip(*threads, strict=True)
    return cores


class DeviceGroup(NamedTuple):
    """The devices of one resource that sit on the same several zones, or on none."""

    resource: str
    zones: tuple[int, ...]
    capacity: int
    allocatable: int
    available: int
    unknown_zone: bool = False
    """Their plugin names only zones that the machine lacks. The kubelet then tries to align them, and cannot."""


def format_device_groups(groups: Iterable[DeviceGroup]) -> str:
    """Such as `example.com/flat@=2/2/1;example.com/wide@0-1=2/2/2`."""
    return ";".join(
        f"{group.resource}@{'?' if group.unknown_zone else format_cpu_list(group.zones)}"
        f"={group.capacity}/{group.allocatable}/{group.available}"
        for group in sorted(groups)
    )


def parse_device_groups(text: str) -> list[DeviceGroup]:
    matches = []
    for part in filter(None, text.split(";")):
        if not (match := _DEVICE_GROUP.fullmatch(part)):
            raise InputError(f"{quoted(part)} is not a group of devices such as example.com/gpu@0-1=2/2/1")
        matches.append(match)
    return [
        DeviceGroup(match[1], tuple(sorted(zones)), int(match[3]), int(match[4]), int(match[5]), match[2] == "?")
        for match, zones in zip(matches, _id_lists(match[2].strip("?") for match in matches), strict=True)
    ]
