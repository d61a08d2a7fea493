"""What each container of a node holds and where, from its kubelet or from its object."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from nrt_operator.accounting.hints.rules import PROVIDER, container_hints
from nrt_operator.accounting.holders import find_holders
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.diagnosis.alignment import Allocation, PlacedContainer, in_resource_order
from nrt_operator.model.kubelet import WHOLE_POD, MemoryBlock, Resources
from nrt_operator.model.pod import Pod
from nrt_operator.nrt.counted_pods import CountedPods, Holding
from nrt_operator.nrt.decoded import Decoded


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
        devices = (
            Allocation.of_devices(resource, ids.values(), tuple(sorted(ids)))
            for resource, ids in resources.devices.items()
        )
        container = PlacedContainer(
            key,
            _shown(name),
            node,
            pods.get(key),
            cpu_allocation(resources.cpus, zones),
            resources.cpus,
            _memory(resources.memory),
            in_resource_order(devices),
            is_init=not listed,
        )
        yield with_ignored_devices(container)


def containers_in_object(pod: Pod, node: Decoded, counted: CountedPods | None) -> list[PlacedContainer] | None:
    """The pod's containers by the attribute `countedPods`, or None if that does not say what they hold."""
    entry = counted.get(pod.uid) if counted and counted.has_holdings else None
    if entry is None or not entry.admitted:
        return None
    holdings = {each.name: Holding(each.name) for each in pod.long_running_containers}
    holdings |= {each.container: each for each in entry.holdings}
    pins = any(each.cpus for each in entry.holdings)
    zones = {cpu: numa_id for numa_id, zone in node.zones.items() for cpu in zone.cpus} if pins else {}
    return [with_ignored_devices(_from_holding(pod, each, zones)) for each in holdings.values()]


def _from_holding(pod: Pod, holding: Holding, cpu_zones: Mapping[int, int]) -> PlacedContainer:
    devices = []
    for resource in {each.resource for each in holding.devices}:
        held = [each for each in holding.devices if each.resource == resource]
        places = frozenset(frozenset(each.zones) for each in held)
        devices.append(
            Allocation(resource, sum(each.total for each in held), frozenset[int]().union(*places), (), places)
        )
    return PlacedContainer(
        pod.key,
        _shown(holding.container),
        pod.node_name or "",
        pod,
        cpu_allocation(holding.cpus, cpu_zones),
        holding.cpus,
        _memory(holding.memory),
        in_resource_order(devices),
        is_init=not holding.long_running,
    )


def _shown(container: str) -> str:
    return "(pod)" if container == WHOLE_POD else container


def _memory(blocks: Iterable[MemoryBlock]) -> tuple[Allocation, ...]:
    return in_resource_order(Allocation(block.resource, block.size, frozenset(block.zones)) for block in blocks)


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
