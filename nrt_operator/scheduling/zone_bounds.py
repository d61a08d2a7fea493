"""A quick test that rules out most of the states in which a kubelet would refuse a pod, without replaying it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from heapq import nlargest
from typing import NamedTuple, TypeAlias

from nrt_operator.admission.demand import Demand
from nrt_operator.admission.masks import members
from nrt_operator.admission.node import NodeState
from nrt_operator.model.policies import TopologyPolicy, TopologyScope
from nrt_operator.nrt.counted_pods import Holding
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


class ZoneBounds(NamedTuple):
    """What each zone lacks of each resource that the pod needs in one zone and that no zone has."""

    lacking: Sequence[dict[tuple[str, str], int]]

    @classmethod
    def of(cls, node: NodeState, demand: Demand) -> "ZoneBounds":
        return cls(
            [
                {(resource, zone): need - have for zone, have in zip(node.zones, free, strict=True)}
                for resource, need, free in _needs(node, demand.on(node))
                if need > max(free)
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


def _needs(node: NodeState, demand: Demand) -> Iterator[tuple[str, int, Sequence[int]]]:
    """Each resource that must come from one zone, with the need and what each zone has free."""
    if node.policy not in (TopologyPolicy.SINGLE_NUMA_NODE, TopologyPolicy.RESTRICTED):
        return
    always, zones = node.policy == TopologyPolicy.SINGLE_NUMA_NODE, len(node.zones)
    for request in [demand.whole] if node.scope == TopologyScope.POD else demand.containers:
        # Under `restricted` a request stays in one zone if an empty zone could hold it.
        if (cpus := node.cpus) and (always or request.cpus <= max(cpus.layout.counts(-1))):
            yield "cpu", request.cpus, cpus.layout.counts(cpus.free)
        if memory := node.memory if always else None:
            yield from ((name, size, memory.row(memory.free, name)) for name, size in request.memory.items())
        for name, count in request.devices.items():
            pool = node.devices.get(name)
            if pool and pool.has_zones and (always or count <= max(pool.by_zone(pool.known, zones))):
                yield name, count, pool.by_zone(pool.free, zones)
