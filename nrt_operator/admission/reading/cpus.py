"""Reads the CPU manager's state from an object."""

from collections.abc import Iterable
from functools import lru_cache
from typing import TypeAlias

from nrt_operator.admission.cpus import CpuLayout, Cpus
from nrt_operator.admission.reading.figures import whole_figures
from nrt_operator.errors import InputError
from nrt_operator.nrt import names
from nrt_operator.nrt.decoded import Decoded

MAX_CPUS = 8192
_CpuSets: TypeAlias = tuple[frozenset[int], ...]


def read_cpus(node: Decoded, empty: bool) -> tuple[Cpus, bool]:
    """The CPUs, and whether their ids are the real ones. Where attributes and figures disagree, the figures count."""
    zones, whole_cores = list(node.zones.values()), node.whole_cores_only
    available, threads = whole_figures(zones, "cpu", "allocatable" if empty else "available"), 1
    if node.cores is not None:
        layout = _layout(tuple(zone.cpus for zone in zones), node.sockets, node.cores, node.reserved_cpus)
        free = ~layout.reserved if empty else _bits(node.free_cpus)
        cpus = Cpus(layout, whole_cores, free & sum(layout.zones))
        if empty or cpus.available == available:
            return cpus, True
        threads = layout.threads_per_core
    layout = _plain_layout(tuple(map(max, whole_figures(zones, "cpu", "capacity"), available)), threads)
    free = sum(((1 << count) - 1) * (zone & -zone) for zone, count in zip(layout.zones, available, strict=True))
    return Cpus(layout, whole_cores, free), False


def _bits(ids: Iterable[int]) -> int:
    return sum(1 << each for each in ids)


@lru_cache(maxsize=256)
def _layout(
    zones: _CpuSets, sockets: _CpuSets, cores: tuple[tuple[int, ...], ...], reserved_cpus: frozenset[int]
) -> CpuLayout:
    everything = sorted(cpu for core in cores for cpu in core)
    if not everything or everything[-1] >= MAX_CPUS:
        raise InputError(f"the object's {names.CPU_CORES} must name CPUs, with ids below {MAX_CPUS:,}")
    levels = [zones, sockets]
    if any(sorted(cpu for part in level for cpu in part) != everything for level in levels):
        raise InputError(f"the object's {names.CPU_CORES}, {names.CPU_SOCKETS} and zones' {names.CPUSET} disagree")
    reserved, core_bits = _bits(reserved_cpus), tuple(map(_bits, sorted(cores)))
    return CpuLayout(
        tuple(map(_bits, levels[0])),
        tuple(map(_bits, sockets)),
        core_bits,
        len(everything) // len(cores),
        reserved,
        sum(core for core in core_bits if core & reserved),
    )


@lru_cache(maxsize=256)
def _plain_layout(counts: tuple[int, ...], threads: int) -> CpuLayout:
    """A layout for an object that names no CPUs: the ids are made up, and only the zones are known."""
    if sum(counts) > MAX_CPUS:
        raise InputError(f"the object has more than {MAX_CPUS:,} CPUs, which is the limit")
    zones = tuple(((1 << count) - 1) << sum(counts[:index]) for index, count in enumerate(counts))
    return CpuLayout(zones, zones, zones, threads, 0, 0)
