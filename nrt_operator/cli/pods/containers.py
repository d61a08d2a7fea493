"""What `pods` knows of a container, from the kubelet or from the placement attributes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from nrt_operator.accounting.holders import find_holders
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.placement import listed_devices, long_running_containers
from nrt_operator.errors import InputError
from nrt_operator.integrations.dra.pods import HeldDevice
from nrt_operator.integrations.hints.alignment import lies_away
from nrt_operator.integrations.hints.rules import PROVIDER, container_hints
from nrt_operator.integrations.koordinator.annotations import read_bindings
from nrt_operator.integrations.koordinator.cpus import moved_pods
from nrt_operator.integrations.koordinator.tiers import cgroup_values, pod_qos, pod_tier, uses_koordinator
from nrt_operator.model.cpuset import format_cpu_list
from nrt_operator.model.kubelet import WHOLE_POD, Resources
from nrt_operator.model.pod import Container, Pod, PodName
from nrt_operator.model.quantity import Amount, format_quantity
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.nrt.layout import parse_device_groups
from nrt_operator.nrt.names import is_extended, is_memory
from nrt_operator.nrt.numaplacement import ContainerName
from nrt_operator.nrt.topology import Topology, resource_order, zone_name
from nrt_operator.simulation.fragmentation import is_pinned

Zones: TypeAlias = frozenset[int] | None
"""Empty for what has no zone; None where it is not known."""


class Share(NamedTuple):
    """What a container holds of one resource."""

    resource: str
    amount: Amount
    zones: Zones
    ids: tuple[str, ...] = ()

    def to_json(self) -> Json:
        zones = None if self.zones is None else [zone_name(zone) for zone in sorted(self.zones)]
        amount = format_quantity(self.amount, self.resource)
        return {"resource": self.resource, "amount": amount, "zones": zones, "ids": list(self.ids) or None}


@dataclass(frozen=True, slots=True)
class Placed:
    pod: PodName
    name: str
    node: str
    spec: Pod | None
    """None on a node whose API server was not asked."""
    cpus: Share | None = None
    cpu_ids: frozenset[int] = frozenset()
    memory: tuple[Share, ...] = ()
    devices: tuple[Share, ...] = ()
    is_init: bool = False
    """An init container, for which the kubelet keeps CPUs and devices after it has ended."""

    def with_claimed(self, devices: Iterable[HeldDevice]) -> "Placed":
        by_resource: dict[str, list[HeldDevice]] = {}
        for device in devices:
            by_resource.setdefault(device.resource, []).append(device)
        shares = [
            Share(
                resource,
                len(held),
                frozenset(device.zone for device in held if device.zone is not None),
                tuple(f"{device.id.pool}/{device.id.name}" for device in held),
            )
            for resource, held in by_resource.items()
        ]
        return replace(self, devices=(*self.devices, *shares))

    @property
    def misalignment(self) -> str | None:
        pinned = self._pinned
        hints = self._hints().values()
        if away := [what for what, zones in pinned.items() if lies_away(zones, hints)]:
            return f"{' and '.join(away)} away from devices"
        return "CPUs and memory apart" if len(pinned) == 2 and pinned["CPUs"] != pinned["memory"] else None

    @property
    def aligned(self) -> bool | None:
        """None if it is not known, or if neither CPUs nor memory are pinned."""
        if self.misalignment:
            return False
        return True if self._pinned and self.is_known else None

    @property
    def is_known(self) -> bool:
        return all(share.zones is not None for share in (self.cpus, *self.memory, *self.devices) if share)

    @property
    def _pinned(self) -> dict[str, set[int]]:
        shares = {"CPUs": [self.cpus] if self.cpus else [], "memory": self.memory}
        zones = {what: {zone for share in held for zone in share.zones or ()} for what, held in shares.items()}
        return {what: ids for what, ids in zones.items() if ids}

    def _hints(self) -> dict[str, Sequence[int]]:
        """As the agent's metric has them, so without those that the pod's annotations deny; and DRA devices."""
        zoned = {share.resource: share.zones for share in self.devices if share.zones}
        claimed = {name: sorted(zones) for name, zones in zoned.items() if name.startswith(names.DRA_PREFIX)}
        plugged = {name: {"": zones} for name, zones in zoned.items() if name not in claimed}
        hints, _ = container_hints(self.pod, self.name, plugged, self.spec.annotations if self.spec else {})
        return {**{name.removeprefix(PROVIDER): zones for name, zones in hints.items()}, **claimed}

    @property
    def koordinator(self) -> Json | None:
        """The cgroup values are the whole pod's."""
        if self.spec is None or not uses_koordinator(self.spec):
            return None
        values = cgroup_values(self.spec)
        cgroup = values and dict(zip(("cpuShares", "cpuQuota", "memoryLimit"), values, strict=True))
        return {"tier": pod_tier(self.spec), "qosClass": pod_qos(self.spec), "cgroup": cgroup}

    def to_json(self) -> Json:
        return {
            "namespace": self.pod.namespace,
            "pod": self.pod.name,
            "container": self.name,
            "init": self.is_init,
            "node": self.node,
            "qosClass": self.spec and self.spec.qos_class,
            "cpus": self.cpus and self.cpus.to_json() | {"ids": format_cpu_list(self.cpu_ids) or None},
            "memory": [share.to_json() for share in self.memory],
            "devices": [share.to_json() for share in self.devices],
            "aligned": self.aligned,
            "reason": self.misalignment,
            "koordinator": self.koordinator,
        }


def by_kubelet(inputs: Inputs, node: str) -> Iterator[Placed]:
    pods = {pod.key: pod for pod in inputs.pods}
    held = {
        (key, name): (Resources(), True)
        for key, containers in inputs.kubelet.listed.items()
        for name in containers
        if not (key in pods and pods[key].finished)
    }
    held |= {
        (each.pod, each.container): (each.resources, each.listed) for each in find_holders(inputs.kubelet, inputs.pods)
    }
    zones = inputs.machine.cpu_zones
    for (key, name), (resources, listed) in held.items():
        yield Placed(
            key,
            name if name != WHOLE_POD else "(pod)",
            node,
            pods.get(key),
            _cpu_share(resources.cpus, zones),
            resources.cpus,
            _in_order(Share(block.resource, block.size, frozenset(block.zones)) for block in resources.memory),
            _in_order(
                Share(resource, len(ids), frozenset().union(*ids.values()), tuple(sorted(ids)))
                for resource, ids in resources.devices.items()
            ),
            is_init=not listed,
        )


def by_requests(pod: Pod, topology: Topology | None, placed: Mapping[ContainerName, int]) -> Iterator[Placed]:
    """From outside: the requests say what is pinned, and the placement where."""
    for container in long_running_containers(pod):
        zone = placed.get(ContainerName(pod.key, container.name))
        shares = _in_order(_pinned_shares(pod, container, topology, None if zone is None else frozenset({zone})))
        yield Placed(
            pod.key,
            container.name,
            pod.node_name or "",
            pod,
            cpus=next((share for share in shares if share.resource == "cpu"), None),
            memory=tuple(share for share in shares if is_memory(share.resource)),
            devices=tuple(share for share in shares if is_extended(share.resource)),
        )


def _pinned_shares(pod: Pod, container: Container, topology: Topology | None, zones: Zones) -> Iterator[Share]:
    managed = pod.qos_class == "Guaranteed" and not pod.has_pod_level_resources
    for name, amount in container.resources.requested.items():
        if not amount:
            continue
        if is_extended(name):
            yield Share(name, amount, zones if topology is None else _device_zones(topology, name, zones))
        elif managed and (is_memory(name) or (name == "cpu" and amount.denominator == 1)) and _pins(topology, name):
            yield Share(name, amount, zones)


def _device_zones(topology: Topology, resource: str, container_zones: Zones) -> Zones:
    """The object does not say who holds a device, so it is known only if all that the container may hold lie alike."""
    if resource not in listed_devices(topology):
        return frozenset()
    try:
        groups = parse_device_groups(topology.attributes.get(names.DEVICE_GROUPS, ""))
    except InputError:
        return None
    groups = [group for group in groups if group.resource == resource]
    if not groups or not container_zones:
        return container_zones
    (numa_id,) = container_zones
    taken: dict[Zones, Amount] = {
        None if group.astray else frozenset(group.zones): group.capacity - group.available
        for group in groups
        if numa_id in group.zones or not group.zones
    }
    if (zone := topology.numa_zones.get(numa_id)) and (figures := zone.resources.get(resource)):
        # A zone's figures include the groups that reach it.
        in_groups = sum(count for place, count in taken.items() if place)
        taken[container_zones] = figures.capacity - figures.available - in_groups
    places = [place for place, count in taken.items() if count > 0]
    return places[0] if len(places) == 1 else None


def _pins(topology: Topology | None, resource: str) -> bool:
    """Other publishers leave out, or list with nothing allocatable, what a manager that is off would hand out."""
    if topology is None:
        return True
    if names.EXCLUSIVE_CPUS in topology.attributes:
        return is_pinned(topology, resource)
    return any(zone.resources[resource].allocatable for zone in topology.zones if resource in zone.resources)


def as_koordinator_runs(containers: Sequence[Placed], zones: Mapping[int, int], skipped: list[str]) -> list[Placed]:
    """One node's, with koordlet's choice of CPUs in place of the kubelet's. `zones` is by CPU id."""
    pods = {each.pod: each.spec for each in containers if each.spec}.values()
    moved = moved_pods(pods, read_bindings(pods, frozenset(zones), skipped))
    return [
        replace(each, cpus=_cpu_share(moved[each.pod], zones), cpu_ids=moved[each.pod])
        if each.pod in moved and not each.is_init
        else each
        for each in containers
    ]


def _cpu_share(cpus: frozenset[int], zones: Mapping[int, int]) -> Share | None:
    return Share("cpu", len(cpus), frozenset(zones[cpu] for cpu in cpus if cpu in zones)) if cpus else None


def _in_order(shares: Iterable[Share]) -> tuple[Share, ...]:
    return tuple(sorted(shares, key=lambda share: resource_order(share.resource)))
