"""Whether a container's CPUs, memory and devices are in the same NUMA zones."""

from collections.abc import Collection, Iterable, Set
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from nrt_operator.model.pod import Pod, PodName
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt.topology import resource_order

Zones: TypeAlias = frozenset[int] | None
"""NUMA zone ids. Empty for what has no zone, and None where they are not known."""


def is_away(zones: Set[int], devices: Iterable[Collection[int]]) -> bool:
    """Whether CPUs or memory in these zones are away from the devices, which are each given by their zones.

    They are if some of them are in a zone that has none of the devices, or if a device has none of them near it.
    """
    zoned = [device for device in devices if device]
    return bool(zones and zoned) and (bool(set(zones).difference(*zoned)) or any(map(zones.isdisjoint, zoned)))


class Allocation(NamedTuple):
    """What a container holds of one resource."""

    resource: str
    amount: Amount
    zones: Zones
    ids: tuple[str, ...] = ()
    device_zones: frozenset[frozenset[int]] = frozenset()
    """The zones of each device. Where this is empty, every device is in all of `zones`."""

    @classmethod
    def of_devices(cls, resource: str, zones: Collection[frozenset[int]], ids: tuple[str, ...] = ()) -> "Allocation":
        """Devices of one resource, given the zones of each."""
        return cls(resource, len(zones), frozenset[int]().union(*zones), ids, frozenset(zones))


def in_resource_order(allocations: Iterable[Allocation]) -> tuple[Allocation, ...]:
    return tuple(sorted(allocations, key=lambda allocation: resource_order(allocation.resource)))


@dataclass(frozen=True, slots=True)
class PlacedContainer:
    """A container with what is pinned for it, and in which zones."""

    pod: PodName
    name: str
    node: str
    spec: Pod | None
    """None on a node whose API server was not asked."""
    cpus: Allocation | None = None
    cpu_ids: frozenset[int] = frozenset()
    memory: tuple[Allocation, ...] = ()
    devices: tuple[Allocation, ...] = ()
    is_init: bool = False
    """An init container, for which the kubelet keeps CPUs and devices after it has ended."""
    ignored_devices: frozenset[str] = frozenset()
    """The resources whose topology hints the pod's annotations turn off. They need not be aligned."""

    @property
    def misalignment(self) -> str | None:
        """What is not aligned, or None if nothing is known to be."""
        pinned = self.pinned_zones()
        devices = [
            zones
            for held in self.devices
            if held.zones and held.resource not in self.ignored_devices
            for zones in held.device_zones or [held.zones]
        ]
        if away := [what for what, zones in pinned.items() if is_away(zones, devices)]:
            return f"{' and '.join(away)} away from devices"
        return "CPUs and memory apart" if len(pinned) == 2 and pinned["CPUs"] != pinned["memory"] else None

    @property
    def aligned(self) -> bool | None:
        """None if it is not known, or if neither CPUs nor memory are pinned."""
        if self.misalignment:
            return False
        return True if self.pinned_zones() and self.is_known else None

    @property
    def is_known(self) -> bool:
        """Whether the zones of all that it holds are known."""
        return all(held.zones is not None for held in (self.cpus, *self.memory, *self.devices) if held)

    def pinned_zones(self) -> dict[str, set[int]]:
        pinned = {"CPUs": [self.cpus] if self.cpus else [], "memory": self.memory}
        zones = {what: {zone for each in held for zone in each.zones or ()} for what, held in pinned.items()}
        return {what: ids for what, ids in zones.items() if ids}


def split_pods(containers: Iterable[PlacedContainer]) -> list[PodName]:
    """The pods whose running containers are pinned to different zones, as the scope `container` allows."""
    places: dict[PodName, set[frozenset[int]]] = {}
    for each in containers:
        if not each.is_init and (zones := frozenset[int]().union(*each.pinned_zones().values())):
            places.setdefault(each.pod, set()).add(zones)
    return sorted(pod for pod, zones in places.items() if len(zones) > 1)
