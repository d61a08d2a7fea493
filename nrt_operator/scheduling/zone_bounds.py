"""A quick test that rules out most of the states in which a kubelet would refuse a pod, without replaying it."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from heapq import nlargest
from typing import NamedTuple, TypeAlias

from nrt_operator.admission.demand import Demand, Request
from nrt_operator.admission.masks import members
from nrt_operator.admission.node import NodeState
from nrt_operator.model.policies import STRICT_POLICIES, TopologyPolicy, TopologyScope
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt.counted_pods import Holding
from nrt_operator.nrt.names import is_memory
from nrt_operator.nrt.topology import zone_name

ByZone: TypeAlias = Counter[tuple[str, str]]
"""Amounts by resource and by the zone's name."""


def held_by_zone(node: NodeState, holdings: Iterable[Holding]) -> ByZone:
    """The most that the end of one pod can free. What spans several zones counts in each."""
    held: ByZone = Counter()
    for holding in holdings:
        if node.cpus and holding.cpus:
            cpus = sum(1 << cpu for cpu in holding.cpus)
            for zone in members(node.cpus.layout.zones_of(cpus)):
                held["cpu", node.zones[zone]] += (cpus & node.cpus.layout.zones[zone]).bit_count()
        for resource, size, zones in (
            *holding.memory,
            *((each.resource, each.total, each.zones) for each in holding.devices),
        ):
            for zone in zones:
                held[resource, zone_name(zone)] += size
    return held


class _Supply(NamedTuple):
    """A resource that a request must get from one zone, if the request is no larger than `up_to`."""

    resource: str
    free: Sequence[int]
    most_free: int
    up_to: float
    is_memory: bool


class ZoneSupply(NamedTuple):
    """What each zone has free of the resources that the node's policy keeps in one zone."""

    supplies: tuple[_Supply, ...] = ()
    by_pod: bool = False

    @classmethod
    def of(cls, node: NodeState) -> "ZoneSupply":
        gaps = node.missing
        if node.policy not in STRICT_POLICIES or gaps.problem or gaps.unlocated or gaps.topology_options:
            return cls()
        supplies = (
            _Supply(name, free, max(free), up_to, is_memory(name))
            for name, free, up_to in _rows(node)
            if name not in gaps.excluded
        )
        return cls(tuple(supplies), node.scope == TopologyScope.POD)

    def shortages(self, demand: Demand) -> list[tuple[_Supply, int]]:
        """Each resource that the pod needs in one zone and no zone has, with the need. Any one means a refusal."""
        if demand.by_scope:  # its need depends on the kubelet's version
            return []
        return [
            (supply, need)
            for supply in self.supplies
            # Where no zone has a whole pod's memory, the manager gives no hint, and then places each container alone.
            for request in ((demand.whole,) if self.by_pod and not supply.is_memory else demand.containers)
            if supply.most_free < (need := _need(request, supply.resource)) <= supply.up_to
        ]


def amount_in(requests: Mapping[str, Amount], resource: str) -> int:
    """The most that a pod with these requests can hold of a resource."""
    return math.ceil(requests.get(resource, 0))


def _need(request: Request, resource: str) -> int:
    return request.cpus if resource == "cpu" else request.memory.get(resource) or request.devices.get(resource, 0)


def _rows(node: NodeState) -> Iterator[tuple[str, Sequence[int], float]]:
    """Under `restricted` a request stays in one zone if an empty zone could hold it."""
    always, zones = node.policy == TopologyPolicy.SINGLE_NUMA_NODE, len(node.zones)
    if (cpus := node.cpus) and not node.missing.cpu_options:
        yield "cpu", cpus.layout.counts(cpus.free), math.inf if always else max(cpus.layout.counts(-1))
    if node.memory and always:
        yield from ((name, free, math.inf) for name, free in node.memory.free.items())
    for name, pool in node.devices.items():
        if pool.has_zones:
            yield name, pool.by_zone(pool.free, zones), math.inf if always else max(pool.by_zone(pool.known, zones))


class ZoneBounds(NamedTuple):
    """What each zone lacks of each resource that the pod needs in one zone and that no zone has."""

    lacking: Sequence[dict[tuple[str, str], int]]

    @classmethod
    def of(cls, node: NodeState, demand: Demand) -> "ZoneBounds":
        return cls(
            [
                {(supply.resource, zone): need - have for zone, have in zip(node.zones, supply.free, strict=True)}
                for supply, need in ZoneSupply.of(node).shortages(demand.on(node))
            ]
        )

    def met_by(self, freed: Iterable[ByZone]) -> bool:
        """False if the pod surely does not fit, even with these amounts given back."""
        gains = list(freed)
        return all(
            any(sum(each[place] for each in gains) >= lack for place, lack in zones.items()) for zones in self.lacking
        )

    def met_by_best(self, held: Collection[ByZone], count: int) -> bool:
        """False if no choice of that many pods can free enough."""
        return all(
            any(sum(nlargest(count, [each[place] for each in held])) >= lack for place, lack in zones.items())
            for zones in self.lacking
        )
