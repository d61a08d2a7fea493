"""Which CPUs the kubelet may hand out, and which it has."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from nrt_operator.accounting.holders import Holder
from nrt_operator.model.kubelet import KubeletView
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.machine import Machine


@dataclass(frozen=True)
class CpuPool:
    allocatable: frozenset[int]
    held: frozenset[int]

    @property
    def free(self) -> frozenset[int]:
        return self.allocatable - self.held


def cpu_pool(machine: Machine, view: KubeletView, holders: Iterable[Holder]) -> CpuPool:
    online = frozenset(machine.cpus)
    if not view.config.exclusive_cpus:
        return CpuPool(online - reserved_cpus(machine, view.config), frozenset())
    return CpuPool(online & view.allocatable.cpus, frozenset().union(*(holder.resources.cpus for holder in holders)))


def reserved_cpus(machine: Machine, config: KubeletConfig) -> frozenset[int]:
    """A reservation that names no CPUs is rounded up and taken from the first cores, as the static policy takes it."""
    if config.reserved_system_cpus:
        return config.reserved_system_cpus
    zone_of = {cpu: zone.id for zone in machine.nodes for cpu in zone.cpus}
    in_order = sorted(machine.cpus.values(), key=lambda cpu: (cpu.socket, zone_of.get(cpu.id, 0), cpu.core, cpu.id))
    return frozenset(cpu.id for cpu in in_order[: math.ceil(config.reserved("cpu"))])


def available_cpus(machine: Machine, config: KubeletConfig, pool: CpuPool) -> dict[int, int]:
    """The most CPUs that one container can get, by zone."""
    free = pool.free
    counts = {node.id: len(node.cpus & free) for node in machine.nodes}
    if not config.whole_cores_only:
        return counts
    # The request must be whole cores, and no more than the node has free away from reserved cores.
    reserved_cores = {cpu.core for cpu in machine.cpus.values() if cpu.id not in pool.allocatable}
    limit = sum(machine.cpus[cpu].core not in reserved_cores for cpu in free)
    threads = machine.threads_per_core
    return {zone: min(count, limit) // threads * threads for zone, count in counts.items()}
