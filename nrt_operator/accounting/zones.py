"""The ledger as the object's zones."""

from collections.abc import Collection, Sequence
from typing import TypeAlias

from nrt_operator.accounting.cpus import available_cpus
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import Ledger
from nrt_operator.model.machine import NumaZone
from nrt_operator.model.policies import STRICT_POLICIES
from nrt_operator.nrt import names
from nrt_operator.nrt.attributes import CPUSET, MEMORY_GROUP, MEMORY_GROUP_FREE
from nrt_operator.nrt.topology import NO_FIGURES, SCHEDULER_ZONE_LIMIT, Zone, ZoneResource, zone_name

_Figures: TypeAlias = dict[str, dict[int, ZoneResource]]
"""By resource, then by zone."""


def numa_zones(inputs: Inputs, ledger: Ledger, excluded: Collection[str]) -> list[Zone]:
    figures = _cpu_figures(inputs, ledger) | _memory_figures(inputs, ledger) | _device_figures(inputs, ledger)
    return [
        Zone(
            name=zone_name(node.id),
            costs={zone_name(other): distance for other, distance in node.distances.items()},
            attributes=_zone_attributes(node, inputs, ledger),
            resources={name: zones.get(node.id, NO_FIGURES) for name, zones in figures.items() if name not in excluded},
        )
        for node in inputs.machine.nodes
    ]


def with_gaps_filled(zones: Sequence[Zone]) -> list[Zone]:
    """The upstream scheduler indexes its list of zones by id, and crashes on a gap."""
    by_id = {zone.numa_id or 0: zone for zone in zones}
    highest = max((numa_id for numa_id in by_id if numa_id < SCHEDULER_ZONE_LIMIT), default=0)
    empty = dict.fromkeys(zones[0].resources, NO_FIGURES)
    for numa_id in set(range(highest)) - by_id.keys():
        by_id[numa_id] = Zone(name=zone_name(numa_id), attributes={names.PLACEHOLDER: "true"}, resources=empty)
    return [by_id[numa_id] for numa_id in sorted(by_id)]


def _cpu_figures(inputs: Inputs, ledger: Ledger) -> _Figures:
    available = available_cpus(inputs.machine, inputs.kubelet.config, ledger.cpus)
    return {
        "cpu": {
            node.id: ZoneResource(
                capacity=len(node.cpus),
                allocatable=len(node.cpus & ledger.cpus.allocatable),
                available=available[node.id],
            )
            for node in inputs.machine.nodes
        }
    }


def _memory_figures(inputs: Inputs, ledger: Ledger) -> _Figures:
    strict = inputs.kubelet.config.topology_manager_policy in STRICT_POLICIES
    figures: _Figures = {}
    for node in inputs.machine.nodes:
        memory = ledger.memory[node.id]
        # A zone in a group takes only pods that span the whole group, which a strict policy denies to a small pod.
        closed = strict and len(memory.group) > 1
        for name, capacity in node.memory_capacity.items():
            figures.setdefault(name, {})[node.id] = ZoneResource(
                capacity=capacity, allocatable=memory.allocatable[name], available=0 if closed else memory.free[name]
            )
    return figures


def _device_figures(inputs: Inputs, ledger: Ledger) -> _Figures:
    figures: _Figures = {}
    for name, pool in ledger.devices.items():
        known, healthy, free = pool.per_zone(pool.zones), pool.per_zone(pool.healthy), pool.per_zone(pool.free)
        if any(node.id in known for node in inputs.machine.nodes):
            figures[name] = {
                zone: ZoneResource(capacity=count, allocatable=healthy[zone], available=free[zone])
                for zone, count in known.items()
            }
    return figures


def _zone_attributes(zone: NumaZone, inputs: Inputs, ledger: Ledger) -> dict[str, str]:
    memory = ledger.memory[zone.id]
    return {
        **(CPUSET.entry(zone.cpus) if inputs.kubelet.config.exclusive_cpus else {}),
        **MEMORY_GROUP.entry(frozenset(memory.group)),
        **(MEMORY_GROUP_FREE.entry(memory.free) if len(memory.group) > 1 else {}),
    }
