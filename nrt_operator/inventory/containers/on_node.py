"""The containers of a node, as its kubelet reports them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from nrt_operator.accounting.hints.rules import PROVIDER, container_hints
from nrt_operator.accounting.holders import find_holders
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.diagnosis.alignment import Allocation, PlacedContainer, in_resource_order
from nrt_operator.model.kubelet import WHOLE_POD, Resources


def containers_on_node(inputs: Inputs, node: str) -> Iterator[PlacedContainer]:
    """Every container that the kubelet lists, and the init containers for which it still keeps something."""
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
        memory = (Allocation(block.resource, block.size, frozenset(block.zones)) for block in resources.memory)
        devices = (
            Allocation.of_devices(resource, ids.values(), tuple(sorted(ids)))
            for resource, ids in resources.devices.items()
        )
        container = PlacedContainer(
            key,
            name if name != WHOLE_POD else "(pod)",
            node,
            pods.get(key),
            cpu_allocation(resources.cpus, zones),
            resources.cpus,
            in_resource_order(memory),
            in_resource_order(devices),
            is_init=not listed,
        )
        yield with_ignored_devices(container)


def cpu_allocation(cpus: frozenset[int], zones: Mapping[int, int]) -> Allocation | None:
    """Exclusive CPUs with their zones, or None if there are none. `zones` is by CPU id."""
    return Allocation("cpu", len(cpus), frozenset(zones[cpu] for cpu in cpus if cpu in zones)) if cpus else None


def with_ignored_devices(container: PlacedContainer) -> PlacedContainer:
    """Marks the devices whose topology hints the pod's annotations turn off."""
    zoned = {held.resource: {"": held.zones} for held in container.devices if held.zones}
    if not zoned or container.spec is None:
        return container
    hints, _ = container_hints(container.pod, container.name, zoned, container.spec.annotations)
    return replace(container, ignored_devices=frozenset(name for name in zoned if PROVIDER + name not in hints))
