"""The containers of a node, as its object shows them from outside."""

from collections.abc import Iterator, Mapping

from nrt_operator.diagnosis.alignment import Allocation, PlacedContainer, Zones, in_resource_order
from nrt_operator.diagnosis.containers import with_ignored_devices
from nrt_operator.model.pod import Pod
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt import names
from nrt_operator.nrt.decoded import Decoded
from nrt_operator.nrt.names import is_extended, is_memory
from nrt_operator.nrt.numaplacement import ContainerName
from nrt_operator.nrt.pinning import ALL_MANAGERS, pinned_requests


def by_placement(pod: Pod, node: Decoded | None, placed: Mapping[ContainerName, int]) -> Iterator[PlacedContainer]:
    """The pod's requests say what is pinned, and the placement attributes say in which one zone."""
    managers = node.managers if node else ALL_MANAGERS
    for container in pod.long_running_containers:
        zone = placed.get(ContainerName(pod.key, container.name))
        zones = None if zone is None else frozenset({zone})
        held = in_resource_order(
            Allocation(name, amount, _device_zones(node, name, zone) if node and is_extended(name) else zones)
            for name, amount in pinned_requests(pod, container, managers).items()
        )
        yield with_ignored_devices(
            PlacedContainer(
                pod.key,
                container.name,
                pod.node_name or "",
                pod,
                cpus=next((each for each in held if each.resource == "cpu"), None),
                memory=tuple(each for each in held if is_memory(each.resource)),
                devices=tuple(each for each in held if is_extended(each.resource)),
            )
        )


def _device_zones(node: Decoded, resource: str, zone: int | None) -> Zones:
    """A placement names no devices, so their zones are known only if all that the container may hold share them."""
    if resource not in node.topology.devices:
        return frozenset()
    if zone is None or names.DEVICE_GROUPS in node.unreadable:
        return None
    if not (groups := node.groups_of(resource)):
        return frozenset({zone})
    taken: dict[Zones, Amount] = {
        None if group.unknown_zone else frozenset(group.zones): group.capacity - group.available
        for group in groups
        if zone in group.zones or not group.zones
    }
    if zone in node.zones:
        local = node.outside_groups(resource, zone)
        taken[frozenset({zone})] = local.capacity - local.available
    places = [place for place, count in taken.items() if count > 0]
    return places[0] if len(places) == 1 else None
