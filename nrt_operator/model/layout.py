"""Attribute values that say what a zone's figures cannot: how CPUs pair up, and which devices lie across zones."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nrt_operator.model.cpuset import format_cpu_list, parse_cpu_list
from nrt_operator.model.errors import InputError
from nrt_operator.model.text import quoted

_DEVICE_GROUP = re.compile(r"([^@]+)@([\d,-]*)=(\d{1,9})/(\d{1,9})/(\d{1,9})", re.ASCII)


def format_cpu_lists(sets: Iterable[Iterable[int]]) -> str:
    return ";".join(map(format_cpu_list, sets))


def parse_cpu_lists(text: str) -> list[frozenset[int]]:
    return [parse_cpu_list(part) for part in text.split(";")]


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
    for run in text.split(";"):
        threads = [sorted(parse_cpu_list(part)) for part in run.split("+")]
        if len(set(map(len, threads))) > 1:
            raise InputError(f"{quoted(run)} does not pair its CPUs; write cores like 0-3+8-11")
        cores += zip(*threads, strict=True)
    return cores


class DeviceGroup(NamedTuple):
    """The devices of one resource that sit on the same several zones, or on none."""

    resource: str
    zones: tuple[int, ...]
    capacity: int
    allocatable: int
    available: int


def format_device_groups(groups: Iterable[DeviceGroup]) -> str:
    """Such as `example.com/flat@=2/2/1;example.com/wide@0-1=2/2/2`."""
    return ";".join(
        f"{group.resource}@{format_cpu_list(group.zones)}={group.capacity}/{group.allocatable}/{group.available}"
        for group in sorted(groups)
    )


def parse_device_groups(text: str) -> list[DeviceGroup]:
    groups = []
    for part in filter(None, text.split(";")):
        if not (match := _DEVICE_GROUP.fullmatch(part)):
            raise InputError(f"{quoted(part)} is not a group of devices such as example.com/gpu@0-1=2/2/1")
        zones = tuple(sorted(parse_cpu_list(match[2])))
        groups.append(DeviceGroup(match[1], zones, int(match[3]), int(match[4]), int(match[5])))
    return groups
