"""From an object, ours or another publisher's, to the state of the node's managers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TypeAlias

from nrt_operator.admission.cpus import CpuLayout, Cpus
from nrt_operator.admission.devices import UNKNOWN_ZONE, Devices
from nrt_operator.admission.masks import Distances, Mask
from nrt_operator.admission.memory import Memory
from nrt_operator.admission.node import MissingFacts, NodeState
from nrt_operator.errors import InputError
from nrt_operator.model.kubelet_config import is_true
from nrt_operator.model.policies import (
    CPU_OPTIONS,
    FULL_PCPUS_ONLY,
    MOST_SEARCHED_ZONES,
    PREFER_CLOSEST_NUMA_NODES,
    STRICT_CPU_RESERVATION,
    TOPOLOGY_OPTIONS,
)
from nrt_operator.model.quantity import Amount
from nrt_operator.model.versions import NEWEST_KNOWN
from nrt_operator.nrt import names
from nrt_operator.nrt.decoded import Decoded, DecodedZone, decode
from nrt_operator.nrt.layout import DeviceGroup
from nrt_operator.nrt.names import is_extended, is_memory
from nrt_operator.nrt.topology import Topology

MAX_ZONES = 64
MAX_CPUS = 8192
_CpuSets: TypeAlias = tuple[frozenset[int], ...]
_MODELLED_CPU_OPTIONS = (FULL_PCPUS_ONLY, STRICT_CPU_RESERVATION)


def read_state(topology: Topology, *, empty: bool = False) -> NodeState:
    """The state of the node's managers. Raises InputError if the object cannot be judged.

    With `empty`, the node is taken to run no pod, and all its devices to be healthy.
    """
    return state_of(decode(topology), empty=empty)


def state_of(node: Decoded, *, empty: bool = False) -> NodeState:
    """`read_state` for an object that is decoded already."""
    zones, ids = list(node.zones.values()), tuple(node.zones)
    if not 0 < len(zones) <= MAX_ZONES:
        raise InputError(f"the object has {len(zones)} NUMA zones (type Node, named node-N), not 1 to {MAX_ZONES}")
    _check_figures(node.topology, empty)
    if node.unreadable:
        raise InputError(next(iter(node.unreadable.values())))
    empty_zones = 0
    if len(zones) > MOST_SEARCHED_ZONES:
        node = _without_empty_zones(node)
        zones, ids, empty_zones = list(node.zones.values()), tuple(node.zones), len(zones) - len(node.zones)
    resources = {name for zone in zones for name in zone.resources}
    closest = is_true(node.topology_options.get(PREFER_CLOSEST_NUMA_NODES))
    distances = _distances(zones) if closest else None
    managers = node.managers
    cpus, has_ids = _cpus(node, empty) if managers.cpu and node.offers("cpu") else (None, False)
    missing = MissingFacts(
        totals=empty or node.node_free is None,
        managers=node.exclusive_cpus is None,
        cores=not has_ids,
        memory_groups=node.exclusive_memory is None,
        distances=closest and distances is None,
        excluded=node.excluded_resources,
        cpu_options=tuple(
            name
            for name, value in node.cpu_options.items()
            if name not in CPU_OPTIONS or (is_true(value) and name not in _MODELLED_CPU_OPTIONS)
        ),
        topology_options=tuple(name for name in node.topology_options if name not in TOPOLOGY_OPTIONS),
        problem=None if empty else node.problem,
        warnings=tuple(_warnings(node, empty)),
        unlocated=tuple(
            (name, count // 1) for name, count in node.unlocated_devices.items() if is_extended(name) and count >= 1
        ),
        unlocated_free=empty,
    )
    return NodeState(
        tuple(zone.name for zone in zones),
        node.policy,
        node.scope,
        distances,
        cpus,
        _memory(node, filter(is_memory, resources), empty) if managers.memory and node.offers("memory") else None,
        _devices(zones, ids, resources.union(name for name, _ in missing.unlocated), node.device_groups, empty),
        _zone_totals(zones, resources, empty) if missing.totals else node.node_free or {},
        missing,
        node.pod_level_managers,
        node.kubelet_minor,
        empty_zones,
    )


def _without_empty_zones(node: Decoded) -> Decoded:
    """A machine such as the GB200 has dozens of zones that no manager can ever choose."""
    pins = node.managers.pins
    used = {
        numa_id: zone
        for numa_id, zone in node.zones.items()
        if any(figures.capacity and (name == "cpu" or pins(name)) for name, figures in zone.resources.items())
    }
    return replace(node, zones=used or node.zones)


def _warnings(node: Decoded, empty: bool) -> Iterator[str]:
    if (node.kubelet_minor or 0) > NEWEST_KNOWN:
        yield f"kubelet 1.{node.kubelet_minor} is newer than 1.{NEWEST_KNOWN}, whose rules this answer follows"
    if node.unread_state_files and not empty:
        yield "the agent cannot read the kubelet's state files, so less may be free"


def _check_figures(topology: Topology, empty: bool) -> None:
    """Which of two figures that contradict each other is right cannot be known. An empty node needs no `available`."""
    seen = set()
    for zone in topology.zones:
        if zone.numa_id is None:
            continue
        if zone.name in seen:
            raise InputError(f"the object lists {zone.name} twice", "`validate` lists every fault")
        seen.add(zone.name)
        for name, figures in zone.resources.items():
            if not 0 <= (0 if empty else figures.available) <= figures.allocatable <= figures.capacity:
                stated = ", ".join(f"{key} {value}" for key, value in figures.to_wire(name).items() if key != "name")
                raise InputError(f"the object's figures contradict each other: {zone.name} has {name} {stated}")


def _figures(zones: Sequence[DecodedZone], resource: str, field: str) -> tuple[int, ...]:
    """Whole and not negative, whatever the publisher wrote."""
    figures = []
    for zone in zones:
        amount = getattr(zone.resources.get(resource), field, 0)
        figures.append(amount // 1 if amount > 0 else 0)
    return tuple(figures)


def _distances(zones: Sequence[DecodedZone]) -> Distances | None:
    try:
        return tuple(tuple(zone.costs[other.name] for other in zones) for zone in zones)
    except KeyError:
        return None


def _zone_totals(zones: Sequence[DecodedZone], resources: Iterable[str], empty: bool) -> dict[str, Amount]:
    """Devices are left out: their manager counts them exactly."""
    field = "allocatable" if empty else "available"
    return {
        name: sum(getattr(zone.resources[name], field) for zone in zones if name in zone.resources)
        for name in resources
        if not is_extended(name) and any(_figures(zones, name, "allocatable"))
    }


def _bits(ids: Iterable[int]) -> int:
    return sum(1 << each for each in ids)


def _cpus(node: Decoded, empty: bool) -> tuple[Cpus, bool]:
    """The CPUs, and whether their ids are the real ones. Where attributes and figures disagree, the figures count."""
    zones, whole_cores = list(node.zones.values()), node.whole_cores_only
    available, threads = _figures(zones, "cpu", "allocatable" if empty else "available"), 1
    if node.cores is not None:
        layout = _layout(tuple(zone.cpus for zone in zones), node.sockets, node.cores, node.reserved_cpus)
        free = ~layout.reserved if empty else _bits(node.free_cpus)
        cpus = Cpus(layout, whole_cores, free & sum(layout.zones))
        if empty or cpus.available == available:
            return cpus, True
        threads = layout.threads_per_core
    layout = _plain_layout(tuple(map(max, _figures(zones, "cpu", "capacity"), available)), threads)
    free = sum(((1 << count) - 1) * (zone & -zone) for zone, count in zip(layout.zones, available, strict=True))
    return Cpus(layout, whole_cores, free), False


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
    """Made-up ids, with no structure below the zone."""
    if sum(counts) > MAX_CPUS:
        raise InputError(f"the object has more than {MAX_CPUS:,} CPUs, which is the limit")
    zones = tuple(((1 << count) - 1) << sum(counts[:index]) for index, count in enumerate(counts))
    return CpuLayout(zones, zones, zones, threads, 0, 0)


def _mask(members: Iterable[int], ids: Sequence[int]) -> Mask:
    return sum(1 << ids.index(member) for member in members if member in ids)


def _memory(node: Decoded, types: Iterable[str], empty: bool) -> Memory:
    zones, ids = list(node.zones.values()), tuple(node.zones)
    allocatable = {name: _figures(zones, name, "allocatable") for name in types}
    enforces_groups = node.memory_groups_enforced
    if empty:
        return Memory(allocatable, allocatable, (0,) * len(zones), enforces_groups)
    free = {name: _figures(zones, name, "available") for name in allocatable}
    groups = []
    for index, zone in enumerate(zones):
        if node.exclusive_memory is not None:
            groups.append(_mask(zone.memory_group, ids))
        else:
            groups.append(any(free[name][index] < allocatable[name][index] for name in free) << index)
        # In a group, a strict policy's `available` is 0 whatever is left.
        for name, size in zone.memory_group_free.items():
            if name in free:
                free[name] = (*free[name][:index], max(size // 1, 0), *free[name][index + 1 :])
    return Memory(allocatable, free, tuple(groups), enforces_groups)


def _devices(
    zones: Sequence[DecodedZone], ids: tuple[int, ...], resources: set[str], groups: Sequence[DeviceGroup], empty: bool
) -> dict[str, Devices]:
    if empty:
        groups = [group._replace(allocatable=group.capacity, available=group.capacity) for group in groups]
    return {
        name: _pool(
            name,
            ids,
            _figures(zones, name, "capacity"),
            _figures(zones, name, "capacity" if empty else "available"),
            tuple(group for group in groups if group.resource == name),
            any(_figures(zones, name, "capacity" if empty else "allocatable")),
        )
        for name in resources.union(group.resource for group in groups)
        if is_extended(name) and not name.startswith(names.DRA_PREFIX)
    }


@lru_cache(maxsize=1024)
def _pool(
    resource: str,
    ids: tuple[int, ...],
    known: tuple[int, ...],
    free: tuple[int, ...],
    groups: tuple[DeviceGroup, ...],
    healthy_in_zones: bool,
) -> Devices:
    """A zone's figures include the groups that reach it."""
    places: dict[Mask, tuple[int, int]] = {}
    for index, numa_id in enumerate(ids):
        shared = [group for group in groups if numa_id in group.zones]
        own_free = max(free[index] - sum(group.available for group in shared), 0)
        places[1 << index] = max(known[index] - sum(group.capacity for group in shared), own_free), own_free
    for group in groups:
        before = places.get(place := UNKNOWN_ZONE if group.unknown_zone else _mask(group.zones, ids), (0, 0))
        places[place] = before[0] + group.capacity, before[1] + group.available
    if len(places) > 2 * MAX_ZONES:
        raise InputError(f"the object has {resource} in more than {2 * MAX_ZONES} places, which is the limit")
    counts, available = zip(*places.values(), strict=True)
    healthy = healthy_in_zones or any(group.allocatable for group in groups)
    return Devices(resource, tuple(places), counts, available, (0,) * len(places), healthy)
