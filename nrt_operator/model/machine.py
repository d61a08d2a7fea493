"""A node's hardware."""

from collections.abc import Mapping
from dataclasses import dataclass

from nrt_operator.model.quantity import hugepage_resource


@dataclass(frozen=True, slots=True)
class Cpu:
    id: int
    core: int
    """The lowest CPU id among its threads, which is unique on the machine, unlike the kernel's core id."""
    socket: int
    cache: int | None = None
    """The lowest CPU id among those that share its last-level cache."""


@dataclass(frozen=True)
class NumaZone:
    id: int
    cpus: frozenset[int]
    """Online CPUs only."""
    memory: int
    """In bytes, hugepages included."""
    hugepages: Mapping[int, int]
    """Page size in bytes, to number of pages."""
    distances: Mapping[int, int]

    @property
    def memory_capacity(self) -> dict[str, int]:
        """Bytes by resource name."""
        pools = {hugepage_resource(size): size * pages for size, pages in self.hugepages.items()}
        return {"memory": self.memory, **pools}


@dataclass(frozen=True)
class Machine:
    nodes: tuple[NumaZone, ...]
    """By rising id. A machine without NUMA has one, with id 0."""
    cpus: Mapping[int, Cpu]
    """The online CPUs by id."""

    @property
    def cpu_zones(self) -> dict[int, int]:
        """By rising CPU id. A CPU that no online NUMA node lists is left out."""
        return dict(sorted((cpu, node.id) for node in self.nodes for cpu in node.cpus))

    @property
    def threads_per_core(self) -> int:
        """As the kubelet reckons it, so 1 where only some cores have two threads."""
        return len(self.cpus) // len({cpu.core for cpu in self.cpus.values()})
