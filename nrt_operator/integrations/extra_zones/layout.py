"""Where sockets and last-level caches are among the NUMA zones.

Their zones list no resources, so a consumer that adds up all zones counts nothing twice.
"""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from nrt_operator.model.cpuset import format_cpu_list
from nrt_operator.model.machine import Machine
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import NUMA_ZONE_TYPE, Topology, Zone, zone_name

SOCKET_TYPE, CACHE_TYPE = "Socket", "Cache"
_Groups: TypeAlias = Mapping[str, frozenset[int]]
"""Zone name, to its CPUs."""


def layout(machine: Machine, *, sockets: bool, caches: bool) -> dict[str, Zone]:
    """A zone with its parent and CPUs for each NUMA node that has CPUs, each socket and each cache, by name."""
    cpus = machine.cpus.values()
    nodes = {zone_name(node.id): node.cpus for node in machine.nodes if node.cpus}
    packages = _grouped("socket", ((cpu.socket, cpu.id) for cpu in cpus if sockets))
    shared = _grouped("cache", ((cpu.cache, cpu.id) for cpu in cpus if caches and cpu.cache is not None))
    # Between equal sets of CPUs, a socket holds a NUMA node, which holds a cache.
    wider_nodes = {name: members for name, members in nodes.items() if members not in packages.values()}
    levels = (
        (NUMA_ZONE_TYPE, nodes, packages),
        (SOCKET_TYPE, packages, wider_nodes),
        (CACHE_TYPE, shared, nodes | packages),
    )
    return {
        name: Zone(
            name=name,
            type=kind,
            parent=_smallest(members, parents),
            attributes={names.CPUSET: format_cpu_list(members)},
        )
        for kind, groups, parents in levels
        for name, members in groups.items()
    }


def with_layout(draft: Topology, zones: Mapping[str, Zone]) -> Topology:
    """The new zones come last, since schedulers find a NUMA zone by its place in the list."""
    numa = [
        zone.model_copy(update={"parent": place.parent, "attributes": zone.attributes | place.attributes})
        if (place := zones.get(zone.name))
        else zone
        for zone in draft.zones
    ]
    return draft.model_copy(
        update={"zones": (*numa, *(zone for zone in zones.values() if zone.type != NUMA_ZONE_TYPE))}
    )


def _grouped(prefix: str, pairs: Iterable[tuple[int, int]]) -> dict[str, frozenset[int]]:
    groups: dict[int, set[int]] = {}
    for group, cpu in pairs:
        groups.setdefault(group, set()).add(cpu)
    return {f"{prefix}-{group}": frozenset(groups[group]) for group in sorted(groups)}


def _smallest(cpus: frozenset[int], groups: _Groups) -> str | None:
    """The first of the smallest groups that hold all the CPUs."""
    holders = [name for name, members in groups.items() if cpus <= members]
    return min(holders, key=lambda name: len(groups[name]), default=None)
