"""The one decoder: any publisher's object as typed, frozen values."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from nrt_operator.errors import InputError
from nrt_operator.model.kubelet_config import is_true
from nrt_operator.model.policies import FULL_PCPUS_ONLY, TopologyPolicy, TopologyScope
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt import attributes, names
from nrt_operator.nrt.attributes import Attribute
from nrt_operator.nrt.counted_pods import CountedPods
from nrt_operator.nrt.layout import DeviceGroup
from nrt_operator.nrt.pinning import Managers
from nrt_operator.nrt.topology import NO_FIGURES, Topology, ZoneResource

T = TypeVar("T")
_EMPTY: Mapping[str, Any] = MappingProxyType({})


class DecodedZone(NamedTuple):
    """One NUMA zone of an object."""

    name: str
    resources: Mapping[str, ZoneResource]
    costs: Mapping[str, int]
    cpus: frozenset[int]
    memory_group: frozenset[int]
    """The zones that its held memory spans. Empty while none is held, and in other publishers' objects."""
    memory_group_free: Mapping[str, Amount]
    """What is left in a group of several zones, where a strict policy's `available` is 0."""


@dataclass(frozen=True, slots=True)
class Decoded:
    """What an object says. A field is None or empty if its attribute is absent, or is named in `unreadable`."""

    topology: Topology
    zones: Mapping[int, DecodedZone]
    """The real NUMA zones, by rising id."""
    policy: TopologyPolicy | None
    scope: TopologyScope | None
    topology_options: Mapping[str, str]
    cpu_options: Mapping[str, str]
    memory_groups_enforced: bool
    pod_level_managers: bool
    kubelet_minor: int | None
    exclusive_cpus: bool | None
    """Whether the kubelet pins CPUs. Only our agent states that; `managers` has the answer for any publisher."""
    exclusive_memory: bool | None
    exclusive_devices: bool | None
    node_free: Mapping[str, Amount] | None
    cores: tuple[tuple[int, ...], ...] | None
    sockets: tuple[frozenset[int], ...]
    reserved_cpus: frozenset[int]
    free_cpus: frozenset[int]
    device_groups: tuple[DeviceGroup, ...]
    unlocated_devices: Mapping[str, Amount]
    excluded_resources: frozenset[str]
    unread_state_files: frozenset[str]
    kubelet_down: bool
    partial_page_sizes: frozenset[str]
    unreadable: Mapping[str, str]
    """By attribute name, a sentence on why it cannot be read."""

    @property
    def managers(self) -> Managers:
        """Which managers are on. Other publishers do not say, but list nothing allocatable for one that is off."""
        return Managers(
            self.offers("cpu") if self.exclusive_cpus is None else self.exclusive_cpus,
            self.offers("memory") if self.exclusive_memory is None else self.exclusive_memory,
            self.pod_level_managers,
        )

    def offers(self, resource: str) -> bool:
        """Whether any NUMA zone has some of the resource allocatable."""
        return any(
            zone.resources[resource].allocatable > 0 for zone in self.zones.values() if resource in zone.resources
        )

    @property
    def whole_cores_only(self) -> bool:
        return is_true(self.cpu_options.get(FULL_PCPUS_ONLY))

    @property
    def problem(self) -> str | None:
        """`stale` or `invalid`, if the controller has flagged the object."""
        return self.topology.labels.get(names.PROBLEM_LABEL)

    @property
    def counted_pods(self) -> CountedPods | None:
        """Which pods the figures include, if the object says. It is long, so it is decoded only on request."""
        return attributes.COUNTED_PODS.get(self.topology.attributes)

    def groups_of(self, resource: str) -> tuple[DeviceGroup, ...]:
        """The resource's devices that are in several zones, or in none."""
        return tuple(group for group in self.device_groups if group.resource == resource)

    def outside_groups(self, resource: str, numa_id: int) -> ZoneResource:
        """The devices that are in this zone alone. A zone's published figures include each group that reaches it."""
        figures = self.zones[numa_id].resources.get(resource, NO_FIGURES)
        groups = [group for group in self.groups_of(resource) if numa_id in group.zones]
        if not groups:
            return figures
        return ZoneResource(
            capacity=max(figures.capacity - sum(group.capacity for group in groups), 0),
            allocatable=max(figures.allocatable - sum(group.allocatable for group in groups), 0),
            available=max(figures.available - sum(group.available for group in groups), 0),
        )


def decode(topology: Topology) -> Decoded:
    """Never raises, so that one bad attribute hides no other. Keep the result rather than decode an object twice."""
    unreadable: dict[str, str] = {}
    stated = {**topology.attributes, names.POLICY: topology.policy, names.SCOPE: topology.scope}

    def read(attribute: Attribute[T], source: Mapping[str, str | None] = stated, owner: str = "the object") -> T | None:
        text = source.get(attribute.name)
        try:
            return None if text is None else attribute.decode(text)
        except InputError as error:
            unreadable.setdefault(attribute.name, f"{owner}'s {attribute.name} cannot be read: {error}")
            return None

    zones = {
        numa_id: DecodedZone(
            zone.name,
            zone.resources,
            zone.costs,
            read(attributes.CPUSET, zone.attributes, zone.name) or frozenset(),
            read(attributes.MEMORY_GROUP, zone.attributes, zone.name) or frozenset(),
            read(attributes.MEMORY_GROUP_FREE, zone.attributes, zone.name) or _EMPTY,
        )
        for numa_id, zone in topology.numa_zones.items()
    }
    return Decoded(
        topology,
        zones,
        policy=read(attributes.POLICY),
        scope=read(attributes.SCOPE),
        topology_options=read(attributes.TOPOLOGY_OPTIONS) or _EMPTY,
        cpu_options=read(attributes.CPU_OPTIONS) or _EMPTY,
        memory_groups_enforced=read(attributes.MEMORY_GROUPS_ENFORCED) is not False,
        pod_level_managers=bool(read(attributes.POD_LEVEL_MANAGERS)),
        kubelet_minor=read(attributes.KUBELET_MINOR),
        exclusive_cpus=read(attributes.EXCLUSIVE_CPUS),
        exclusive_memory=read(attributes.EXCLUSIVE_MEMORY),
        exclusive_devices=read(attributes.EXCLUSIVE_DEVICES),
        node_free=read(attributes.NODE_FREE),
        cores=read(attributes.CPU_CORES),
        sockets=read(attributes.CPU_SOCKETS) or (),
        reserved_cpus=read(attributes.RESERVED_CPUS) or frozenset(),
        free_cpus=read(attributes.FREE_CPUS) or frozenset(),
        device_groups=read(attributes.DEVICE_GROUPS) or (),
        unlocated_devices=read(attributes.UNLOCATED_DEVICES) or _EMPTY,
        excluded_resources=read(attributes.EXCLUDED_RESOURCES) or frozenset(),
        unread_state_files=read(attributes.UNREAD_STATE_FILES) or frozenset(),
        kubelet_down=bool(read(attributes.KUBELET_DOWN)),
        partial_page_sizes=read(attributes.PARTIAL_PAGE_SIZES) or frozenset(),
        unreadable=unreadable,
    )
