"""From an object, ours or another publisher's, to the state of the node's managers."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from nrt_operator.admission.cpus import CpuLayout, Cpus
from nrt_operator.admission.devices import ASTRAY, Devices
from nrt_operator.admission.masks import Distances, Mask
from nrt_operator.admission.memory import Memory
from nrt_operator.admission.node import MissingFacts, NodeState
from nrt_operator.errors import InputError
from nrt_operator.model.cpuset import parse_cpu_list
from nrt_operator.model.kubelet_config import is_true
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt import names
from nrt_operator.nrt.layout import DeviceGroup, parse_cores, parse_cpu_lists, parse_device_groups
from nrt_operator.nrt.names import is_extended, is_memory
from nrt_operator.nrt.topology import Topology, Zone
from nrt_operator.text.printable import quoted

MAX_ZONES = 64
MAX_CPUS = 8192
POLICIES = ("single-numa-node", "restricted", "best-effort", "none")
SCOPES = ("container", "pod")
_MODELLED_CPU_OPTIONS = ("full-pcpus-only", "strict-cpu-reservation")


def read_state(topology: Topology, *, empty: bool = False) -> NodeState:
    """With `empty`, as if it ran no pod and all its devices were healthy. Raises InputError if it cannot be judged."""
    by_id, attributes = topology.numa_zones, topology.attributes
    zones, ids = list(by_id.values()), tuple(by_id)
    if not 0 < len(zones) <= MAX_ZONES:
        raise InputError(f"the object has {len(zones)} NUMA zones (type Node, named node-N), not 1 to {MAX_ZONES}")
    _check_figures(topology, empty)
    resources = {name for zone in zones for name in zone.resources}
    cpu_options = _options_set(attributes.get(names.CPU_OPTIONS, ""))
    closest = "prefer-closest-numa-nodes" in _options_set(attributes.get(names.TOPOLOGY_OPTIONS, ""))
    distances = _distances(zones) if closest else None
    cpus, has_ids = None, False
    if _is_pinned("cpu", zones, attributes.get(names.EXCLUSIVE_CPUS)):
        cpus, has_ids = _cpus(zones, attributes, "full-pcpus-only" in cpu_options, empty)
    pins_memory = _is_pinned("memory", zones, attributes.get(names.EXCLUSIVE_MEMORY))
    missing = MissingFacts(
        totals=empty or names.NODE_FREE not in attributes,
        managers=names.EXCLUSIVE_CPUS not in attributes,
        cores=not has_ids,
        memory_groups=names.EXCLUSIVE_MEMORY not in attributes,
        distances=closest and distances is None,
        excluded=frozenset(filter(None, attributes.get(names.EXCLUDED_RESOURCES, "").split(","))),
        cpu_options=tuple(option for option in cpu_options if option not in _MODELLED_CPU_OPTIONS),
        warnings=() if empty else _warnings(topology),
        unlocated=_unlocated(attributes.get(names.UNLOCATED_DEVICES, "")),
        unlocated_free=empty,
    )
    devices = resources.union(name for name, _ in missing.unlocated)
    return NodeState(
        tuple(zone.name for zone in zones),
        _one_of(topology.policy, POLICIES, "policy"),
        _one_of(topology.scope, SCOPES, "scope"),
        distances,
        cpus,
        _memory(zones, ids, filter(is_memory, resources), attributes, empty) if pins_memory else None,
        _devices(zones, ids, devices, _device_groups(attributes.get(names.DEVICE_GROUPS, "")), empty),
        _zone_totals(zones, resources, empty) if missing.totals else names.parse_amounts(attributes[names.NODE_FREE]),
        missing,
    )


def _check_figures(topology: Topology, empty: bool) -> None:
    """Which of two figures that contradict each other is right cannot be known. An empty node needs no `available`."""
    seen = set()
    for zone in topology.zones:
        if zone.numa_id is None:
            continue
        if zone.name in seen:
            raise InputError(f"the object lists {zone.name} twice; `validate` lists every fault")
        seen.add(zone.name)
        for name, figures in zone.resources.items():
            if not 0 <= (0 if empty else figures.available) <= figures.allocatable <= figures.capacity:
                stated = ", ".join(f"{key} {value}" for key, value in figures.to_wire(name).items() if key != "name")
                raise InputError(f"the object's figures contradict each other: {zone.name} has {name} {stated}")


def _one_of(value: str | None, choices: Sequence[str], what: str) -> str | None:
    if value is None or value in choices:
        return value
    raise InputError(f"the object's topology manager {what} {quoted(value)} is none of {', '.join(choices)}")


@lru_cache(maxsize=64)
def _options_set(text: str) -> tuple[str, ...]:
    return tuple(name for name, value in names.parse_pairs(text).items() if is_true(value))


@lru_cache(maxsize=64)
def _unlocated(text: str) -> tuple[tuple[str, int], ...]:
    counts = names.parse_amounts(text)
    return tuple((name, count // 1) for name, count in counts.items() if is_extended(name) and count >= 1)


def _warnings(topology: Topology) -> tuple[str, ...]:
    warnings = []
    if problem := topology.labels.get(names.PROBLEM_LABEL):
        warnings.append(f"the controller has flagged the object as {problem}")
    if names.UNREAD_STATE_FILES in topology.attributes:
        warnings.append("the agent cannot read the kubelet's state files, so less may be free")
    return tuple(warnings)


def _figures(zones: Sequence[Zone], resource: str, field: str) -> tuple[int, ...]:
    """Whole and not negative, whatever the publisher wrote."""
    figures = []
    for zone in zones:
        amount = getattr(zone.resources.get(resource), field, 0)
        figures.append(amount // 1 if amount > 0 else 0)
    return tuple(figures)


def _is_pinned(resource: str, zones: Sequence[Zone], stated: str | None) -> bool:
    """Other publishers list what the pod-resources API calls allocatable, which is nothing while a manager is off."""
    return stated != "false" and any(_figures(zones, resource, "allocatable"))


def _distances(zones: Sequence[Zone]) -> Distances | None:
    try:
        return tuple(tuple(zone.costs[other.name] for other in zones) for zone in zones)
    except KeyError:
        return None


def _zone_totals(zones: Sequence[Zone], resources: Iterable[str], empty: bool) -> dict[str, Amount]:
    """Devices are left out: their manager counts them exactly."""
    field = "allocatable" if empty else "available"
    return {
        name: sum(getattr(zone.resources[name], field) for zone in zones if name in zone.resources)
        for name in resources
        if not is_extended(name) and any(_figures(zones, name, "allocatable"))
    }


def _bits(ids: Iterable[int]) -> int:
    return sum(1 << each for each in ids)


def _cpus(zones: Sequence[Zone], attributes: Mapping[str, str], whole_cores: bool, empty: bool) -> tuple[Cpus, bool]:
    """And whether the ids are the real ones. Where the attributes contradict the figures, the figures count."""
    available, threads = _figures(zones, "cpu", "allocatable" if empty else "available"), 1
    if names.CPU_CORES in attributes:
        layout = _layout(
            tuple(zone.attributes.get(names.CPUSET, "") for zone in zones),
            attributes.get(names.CPU_SOCKETS, ""),
            attributes[names.CPU_CORES],
            attributes.get(names.RESERVED_CPUS, ""),
        )
        free = ~layout.reserved if empty else _bits(parse_cpu_list(attributes.get(names.FREE_CPUS, "")))
        cpus = Cpus(layout, whole_cores, free & sum(layout.zones))
        if empty or cpus.available == available:
            return cpus, True
        threads = layout.threads_per_core
    layout = _plain_layout(tuple(map(max, _figures(zones, "cpu", "capacity"), available)), threads)
    free = sum(((1 << count) - 1) * (zone & -zone) for zone, count in zip(layout.zones, available, strict=True))
    return Cpus(layout, whole_cores, free), False


@lru_cache(maxsize=256)
def _layout(zone_texts: tuple[str, ...], socket_text: str, core_text: str, reserved_text: str) -> CpuLayout:
    zones, sockets, cores = map(parse_cpu_list, zone_texts), parse_cpu_lists(socket_text), parse_cores(core_text)
    everything = sorted(cpu for core in cores for cpu in core)
    if not everything or everything[-1] >= MAX_CPUS:
        raise InputError(f"the object's {names.CPU_CORES} must name CPUs, with ids below {MAX_CPUS:,}")
    levels = [list(zones), sockets]
    if any(sorted(cpu for part in level for cpu in part) != everything for level in levels):
        raise InputError(f"the object's {names.CPU_CORES}, {names.CPU_SOCKETS} and zones' {names.CPUSET} disagree")
    reserved, core_bits = _bits(parse_cpu_list(reserved_text)), tuple(map(_bits, sorted(cores)))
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


@lru_cache(maxsize=256)
def _group_mask(text: str, ids: tuple[int, ...]) -> Mask:
    return _mask(parse_cpu_list(text), ids)


def _memory(
    zones: Sequence[Zone], ids: tuple[int, ...], types: Iterable[str], attributes: Mapping[str, str], empty: bool
) -> Memory:
    allocatable = {name: _figures(zones, name, "allocatable") for name in types}
    enforces_groups = attributes.get(names.MEMORY_GROUPS_ENFORCED) != "false"
    if empty:
        return Memory(allocatable, allocatable, (0,) * len(zones), enforces_groups)
    free = {name: _figures(zones, name, "available") for name in allocatable}
    groups = []
    for index, zone in enumerate(zones):
        if names.EXCLUSIVE_MEMORY in attributes:
            groups.append(_group_mask(zone.attributes.get(names.MEMORY_GROUP, ""), ids))
        else:
            groups.append(any(free[name][index] < allocatable[name][index] for name in free) << index)
        # In a group, a strict policy's `available` is 0 whatever is left.
        remainder = zone.attributes.get(names.MEMORY_GROUP_FREE)
        for name, size in names.parse_amounts(remainder).items() if remainder else ():
            if name in free:
                free[name] = (*free[name][:index], max(size // 1, 0), *free[name][index + 1 :])
    return Memory(allocatable, free, tuple(groups), enforces_groups)


_device_groups = lru_cache(maxsize=256)(parse_device_groups)


def _devices(
    zones: Sequence[Zone], ids: tuple[int, ...], resources: set[str], groups: Sequence[DeviceGroup], empty: bool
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
        before = places.get(place := ASTRAY if group.astray else _mask(group.zones, ids), (0, 0))
        places[place] = before[0] + group.capacity, before[1] + group.available
    if len(places) > 2 * MAX_ZONES:
        raise InputError(f"the object has {resource} in more than {2 * MAX_ZONES} places, which is the limit")
    counts, available = zip(*places.values(), strict=True)
    healthy = healthy_in_zones or any(group.allocatable for group in groups)
    return Devices(resource, tuple(places), counts, available, (0,) * len(places), healthy)
