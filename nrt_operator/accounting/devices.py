"""Device-plugin devices, by id."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from nrt_operator.accounting.holders import Holder
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.model.node import Node
from nrt_operator.nrt.names import is_extended


@dataclass(frozen=True)
class DevicePool:
    zones: Mapping[str, frozenset[int]]
    """Every known device, healthy or not."""
    healthy: frozenset[str]
    held: frozenset[str]

    @property
    def free(self) -> frozenset[str]:
        return self.healthy - self.held

    def per_zone(self, devices: Iterable[str]) -> Counter[int]:
        """A device on several zones counts in each, as in the kubelet's hints."""
        return Counter(zone for device in devices for zone in self.zones[device])


def device_pools(inputs: Inputs, holders: Iterable[Holder]) -> dict[str, DevicePool]:
    held: dict[str, dict[str, frozenset[int]]] = {}
    for holder in holders:
        for resource, devices in holder.resources.devices.items():
            held.setdefault(resource, {}).update(devices)
    healthy = inputs.kubelet.allocatable.devices
    pools = {}
    for resource in sorted({*healthy, *held, *inputs.earlier_devices}):
        zones = {**held.get(resource, {}), **healthy.get(resource, {})}
        with_earlier = {**zones, **inputs.earlier_devices.get(resource, {}), **healthy.get(resource, {})}
        # The Node's capacity counts unhealthy devices and not removed ones, which tells the two apart.
        if inputs.node and len(with_earlier) <= inputs.node.capacity.get(resource, 0):
            zones = with_earlier
        if zones:
            pools[resource] = DevicePool(zones, frozenset(healthy.get(resource, ())), frozenset(held.get(resource, ())))
    return pools


def unlocated_devices(node: Node, pools: Mapping[str, DevicePool], registered: Collection[str]) -> dict[str, int]:
    """How many the Node counts beyond the known ones: those that were unhealthy before the agent saw them."""
    counts = {}
    for resource, capacity in node.capacity.items():
        if resource in pools:
            counts[resource] = capacity // 1 - len(pools[resource].zones)
        # Behind any other there is no device plugin.
        elif resource in registered or (is_extended(resource) and node.allocatable.get(resource) == 0):
            counts[resource] = capacity // 1
    return {resource: count for resource, count in counts.items() if count > 0}
