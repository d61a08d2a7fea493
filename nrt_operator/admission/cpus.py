"""The CPU manager's static policy: in which zones a request fits, and which CPUs it gets.

It follows `generateCPUTopologyHints`, `Allocate` and `takeByTopologyNUMAPacked` of kubelet 1.34.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from nrt_operator.admission import masks
from nrt_operator.admission.hints import Hints, Shortfall
from nrt_operator.admission.masks import Family, Mask, members
from nrt_operator.admission.reasons import SMT, UNEXPECTED, Refusal, shortage, zone_names


@dataclass(frozen=True, eq=False)
class CpuLayout:
    """Each tuple is in the order of the kubelet's ids, which breaks its ties."""

    zones: tuple[int, ...]
    sockets: tuple[int, ...]
    cores: tuple[int, ...]
    threads_per_core: int
    reserved: int
    reserved_cores: int
    """The reserved CPUs and their siblings."""

    @cached_property
    def levels(self) -> tuple[tuple[int, ...], ...]:
        """From the largest kind of part to the smallest."""
        if len(self.sockets) >= sum(map(bool, self.zones)):
            return self.zones, self.sockets, self.cores
        return self.sockets, self.zones, self.cores

    @cached_property
    def _children(self) -> list[dict[int, list[int]]]:
        return [
            {part: [child for child in self.levels[level + 1] if child & part] for part in self.levels[level]}
            for level in range(2)
        ]

    def counts(self, cpus: int) -> tuple[int, ...]:
        return tuple((cpus & zone).bit_count() for zone in self.zones)

    def zones_of(self, cpus: int) -> Mask:
        return sum(1 << index for index, zone in enumerate(self.zones) if zone & cpus)

    def pack(self, pool: int, count: int) -> int:
        """Wholly free sockets, zones and cores while they fit, then single threads."""
        left = pool
        for level in range(3):
            for part in self._fullest_first(level, left) if count else ():
                if part & left == part and part.bit_count() <= count:
                    left ^= part
                    count -= part.bit_count()
        if count:
            threads = (cpu for core in self._fullest_first(2, left) for cpu in members(core & left))
            left ^= sum(1 << cpu for cpu in set(islice(threads, count)))
        return pool ^ left

    def _fullest_first(self, level: int, free: int) -> list[int]:
        def ordered(parts: Sequence[int]) -> list[int]:
            return sorted([part for part in parts if part & free], key=lambda part: (part & free).bit_count())

        parts = ordered(self.levels[0])
        for children in self._children[:level]:
            parts = [child for part in parts for child in ordered(children[part])]
        return parts


class Cpus(NamedTuple):
    layout: CpuLayout
    whole_cores: bool
    """full-pcpus-only"""
    free: int
    reusable: int = 0
    """Held by the init containers of the pod that is being admitted."""

    @property
    def available(self) -> tuple[int, ...]:
        """The most that one container can get in each zone, which is the published figure."""
        counts, threads = self.layout.counts(self.free), self.layout.threads_per_core
        if not self.whole_cores:
            return counts
        return tuple(min(count, self._on_free_cores) // threads * threads for count in counts)

    @property
    def _on_free_cores(self) -> int:
        return (self.free & ~self.layout.reserved_cores).bit_count()

    def allocate(self, count: int, mask: Mask, long_running: bool, names: Sequence[str]) -> tuple["Cpus", Mask]:
        """As many as possible inside the mask, and the rest anywhere. Returns the zones that they came from, too."""
        if self.whole_cores:
            self._check_whole_cores(count)
        layout, pool = self.layout, self.free | self.reusable
        if pool.bit_count() < count:
            raise shortage(UNEXPECTED, [CpuHints(self, count)], "", names)
        aligned = pool & sum(layout.zones[zone] for zone in members(mask))
        taken = layout.pack(aligned, min(count, aligned.bit_count()))
        taken |= layout.pack(pool ^ taken, count - taken.bit_count())
        reusable = self.reusable & ~taken if long_running else self.reusable | taken
        return Cpus(layout, self.whole_cores, self.free & ~taken, reusable), layout.zones_of(taken)

    def _check_whole_cores(self, count: int) -> None:
        threads = self.layout.threads_per_core
        if count % threads:
            rule = f"full-pcpus-only gives whole cores of {threads} threads"
            raise Refusal(SMT, f"needs {count} exclusive CPU{'s' * (count > 1)}; {rule}, so ask for a multiple")
        if count > self._on_free_cores:
            counted = "full-pcpus-only counts" + (", leaving out those of init containers," if self.reusable else "")
            raise Refusal(
                SMT, f"needs {count} exclusive CPUs; {counted} {self._on_free_cores} free on the node", ["cpu"]
            )


class CpuHints(Hints):
    def __init__(self, cpus: Cpus, count: int) -> None:
        self._layout, self._count = cpus.layout, count
        self._free = cpus.layout.counts(cpus.free | cpus.reusable)
        self._required = cpus.layout.zones_of(cpus.reusable) if cpus.reusable else 0
        self.zones = len(self._free)
        self.singles = sum(
            1 << zone for zone, free in enumerate(self._free) if free >= count and self._required in (0, 1 << zone)
        )

    def _fitting(self) -> Family:
        family = masks.holding(self._free, self._count) & masks.within(self._layout.zones_of(-1), self.zones)
        for zone in members(self._required):
            family &= masks.touching(1 << zone, self.zones)
        return family

    def _basis(self) -> Family:
        return masks.holding(self._layout.counts(-1), self._count)

    def shortfalls(self) -> list[Shortfall]:
        return [Shortfall("cpu", self._count, self._free)]

    def obstacles(self, names: Sequence[str]) -> Iterator[str]:
        if self._required:
            yield f"the CPUs of its init containers tie it to {zone_names(self._required, names)}"
