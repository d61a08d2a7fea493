"""A node after some of its pods have ended.

It follows `removeStaleState` of the CPU and memory managers and `UpdateAllocatedDevices` of the device manager in
kubelet 1.34, which run at the start of each admission.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from nrt_operator.admission.devices import UNKNOWN_ZONE, Devices
from nrt_operator.admission.masks import Mask, members
from nrt_operator.admission.memory import Memory
from nrt_operator.admission.node import NodeState
from nrt_operator.model.kubelet import WHOLE_POD, MemoryBlock
from nrt_operator.nrt.counted_pods import HeldDevices, Holding
from nrt_operator.nrt.topology import numa_id, zone_name


def released(
    node: NodeState, freed: Sequence[Sequence[Holding]], kept: Sequence[Sequence[Holding]]
) -> NodeState | None:
    """The node with these holdings given back, or None if the object's CPU ids are unknown. Each list is by pod."""
    holdings = [holding for pod in freed for holding in pod]
    cpus, ids = node.cpus, sum(1 << cpu for cpu in frozenset[int]().union(*(each.cpus for each in holdings)))
    if cpus and ids:
        if node.missing.cores:
            return None
        cpus = cpus._replace(free=cpus.free | ids & sum(cpus.layout.zones) & ~cpus.layout.reserved)
    memory = _memory(node, node.memory, freed, kept) if node.memory else None
    devices = dict(node.devices)
    for held in (each for holding in holdings for each in holding.devices):
        if pool := devices.get(held.resource):
            place = UNKNOWN_ZONE if held.unknown_zone else _mask(node, held.zones)
            devices[held.resource] = _with_free(pool, place, held.total - held.unhealthy)
    return node._replace(cpus=cpus, memory=memory, devices=devices)


def taken_between(before: NodeState, after: NodeState) -> Holding:
    """What a pod holds whose admission turned one state into the other. `released` gives it back."""

    def ids(mask: Mask) -> tuple[int, ...]:
        return tuple(numa_id(before.zones[zone]) for zone in members(mask & ~UNKNOWN_ZONE))

    cpus = frozenset(members(before.cpus.free ^ after.cpus.free) if before.cpus and after.cpus else ())
    memory: list[MemoryBlock] = []
    if before.memory and after.memory:
        for name, group in product(before.memory.free, set(after.memory.groups)):
            if size := before.memory.free_in(group, name) - after.memory.free_in(group, name):
                memory.append(MemoryBlock(name, size, ids(group)))
    devices = (
        HeldDevices(name, ids(place), had - has, unknown_zone=place == UNKNOWN_ZONE)
        for name, pool in before.devices.items()
        for place, had, has in zip(pool.places, pool.free, after.devices[name].free, strict=True)
        if had > has
    )
    return Holding("", True, cpus, tuple(memory), tuple(devices))


def _mask(node: NodeState, zones: Iterable[int]) -> Mask:
    names = set(map(zone_name, zones))
    return sum(1 << index for index, name in enumerate(node.zones) if name in names)


def _with_free(pool: Devices, place: Mask, count: int) -> Devices:
    return pool.with_more(place, 0, count) if count else pool


def _blocks(pods: Sequence[Sequence[Holding]]) -> Iterator[MemoryBlock]:
    """A pod-level budget includes the memory of the pod's containers."""
    for pod in pods:
        budget = [holding for holding in pod if holding.container == WHOLE_POD and holding.memory]
        for holding in budget or pod:
            yield from holding.memory


def _memory(
    node: NodeState, memory: Memory, freed: Sequence[Sequence[Holding]], kept: Sequence[Sequence[Holding]]
) -> Memory:
    """A block goes back to its zones in rising order. A zone leaves its group with the last block that names it."""
    free, touched = {name: list(row) for name, row in memory.free.items()}, 0
    for resource, size, zones in _blocks(freed):
        touched |= (mask := _mask(node, zones))
        for zone in members(mask) if resource in free else ():
            returned = min(size, memory.allocatable[resource][zone] - free[resource][zone])
            free[resource][zone] += returned
            size -= returned
    emptied = touched & ~_mask(node, (zone for block in _blocks(kept) for zone in block.zones))
    groups = tuple(0 if emptied >> zone & 1 else group for zone, group in enumerate(memory.groups))
    return memory._replace(free={name: tuple(row) for name, row in free.items()}, groups=groups)
