"""A node after some of its pods have ended.

It follows `removeStaleState` of the CPU and memory managers and `UpdateAllocatedDevices` of the device manager in
kubelet 1.34, which run at the start of each admission.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from nrt_operator.admission.devices import UNKNOWN_ZONE, Devices
from nrt_operator.admission.masks import Mask, members
from nrt_operator.admission.memory import Memory
from nrt_operator.admission.node import NodeState
from nrt_operator.model.kubelet import WHOLE_POD, MemoryBlock
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt.counted_pods import CountedPods, Holding
from nrt_operator.nrt.topology import zone_name


def without_pods(
    node: NodeState, counted: CountedPods, leaving: Collection[str], requests: Iterable[Mapping[str, Amount]] = ()
) -> NodeState | None:
    """The node without the pods that have these hashes, or None if its object does not say what they hold.

    `node` is as it was read from the object. `requests` are those pods' `total_requests`, for the plain totals.
    """
    if not counted.has_holdings:
        return None
    pods = {key: pod.holdings for key, pod in counted.pods.items()}
    after = released(
        node, [pods[key] for key in leaving if key in pods], [held for key, held in pods.items() if key not in leaving]
    )
    if after is None:
        return None
    totals = dict(after.totals)
    for amounts in requests:
        totals.update({name: totals[name] + amount for name, amount in amounts.items() if name in totals})
    return after._replace(totals=totals)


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
