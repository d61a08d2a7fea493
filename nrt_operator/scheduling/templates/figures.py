"""A simulated state, written back as the object that the agent would publish for it."""

from collections.abc import Iterator, Mapping, Sequence

from nrt_operator.accounting.koordinator.tiers import BATCH_FREE
from nrt_operator.admission.devices import UNKNOWN_ZONE
from nrt_operator.admission.masks import members
from nrt_operator.admission.node import NodeState
from nrt_operator.model.policies import STRICT_POLICIES
from nrt_operator.nrt import names
from nrt_operator.nrt.attributes import DEVICE_GROUPS, FREE_CPUS, MEMORY_GROUP, MEMORY_GROUP_FREE, NODE_FREE
from nrt_operator.nrt.layout import DeviceGroup
from nrt_operator.nrt.topology import Topology, Zone

_OF_THE_MOMENT = (
    names.FINGERPRINT,
    names.FINGERPRINT_METHOD,
    names.PLACEMENT_METADATA,
    names.PLACEMENT_VECTOR,
    names.UNREAD_STATE_FILES,
    names.KUBELET_DOWN,
    names.COUNTED_PODS,
    names.NODE_FREE,
    names.FREE_CPUS,
    names.DEVICE_GROUPS,
    names.MEMORY_GROUP,
    names.MEMORY_GROUP_FREE,
    BATCH_FREE,
)


def with_state(model: Topology, name: str, state: NodeState) -> Topology:
    """It has the model's hardware and settings, and none of its metadata."""
    ids = tuple(numa_id for numa_id, zone in model.numa_zones.items() if zone.name in state.zones)
    attributes = _lasting(model.attributes)
    if names.NODE_FREE in model.attributes and not state.missing.totals:
        attributes |= NODE_FREE.entry(state.totals)
    if state.cpus and not state.missing.cores:
        attributes |= FREE_CPUS.entry(frozenset(members(state.cpus.free)))
    attributes |= DEVICE_GROUPS.entry(tuple(_device_groups(state, ids)))
    zones = [_zone(zone, state, ids) if zone.name in state.zones else zone for zone in model.zones]
    return Topology(name=name, topology_policies=model.topology_policies, attributes=attributes, zones=tuple(zones))


def _lasting(attributes: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in attributes.items() if name not in _OF_THE_MOMENT}


def _device_groups(state: NodeState, ids: Sequence[int]) -> Iterator[DeviceGroup]:
    for name, pool in state.devices.items():
        for place, known, free in zip(pool.places, pool.known, pool.free, strict=True):
            if place == UNKNOWN_ZONE:
                yield DeviceGroup(name, (), known, known, free, unknown_zone=True)
            elif place.bit_count() != 1:
                yield DeviceGroup(name, tuple(ids[zone] for zone in members(place)), known, known, free)


def _zone(zone: Zone, state: NodeState, ids: Sequence[int]) -> Zone:
    index, attributes = state.zones.index(zone.name), _lasting(zone.attributes)
    available = {name: pool.by_zone(pool.free, len(ids))[index] for name, pool in state.devices.items()}
    if state.cpus:
        available["cpu"] = state.cpus.available[index]
    if state.memory:
        free, group = {name: row[index] for name, row in state.memory.free.items()}, state.memory.groups[index]
        available |= free
        if group and not state.missing.memory_groups:
            attributes |= MEMORY_GROUP.entry(frozenset(ids[each] for each in members(group)))
            if group.bit_count() > 1:
                attributes |= MEMORY_GROUP_FREE.entry(free)
                available |= dict.fromkeys(free if state.policy in STRICT_POLICIES else (), 0)
    resources = {}
    for name, figures in zone.resources.items():
        allocatable = figures.capacity if name in state.devices else figures.allocatable
        update = {"allocatable": allocatable, "available": available.get(name, allocatable)}
        resources[name] = figures.model_copy(update=update)
    return zone.model_copy(update={"attributes": attributes, "resources": resources})
