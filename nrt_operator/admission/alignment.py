"""Whether an admission gives a pod that demands alignment all that it pins in the fewest zones."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations
from operator import or_

from nrt_operator.admission.demand import Demand
from nrt_operator.admission.kubelet import Outcome
from nrt_operator.admission.node import NodeState
from nrt_operator.admission.reasons import zone_names

_MOST_ZONES_TO_COMBINE = 8


def lack_of_alignment(node: NodeState, demand: Demand, outcomes: Sequence[Outcome]) -> str | None:
    """Why the pod might not be aligned in one of these outcomes, or None."""
    if demand.whole.cpus and not node.cpus and len(node.zones) > 1:
        return "it requires alignment, but the node's CPU manager pins no CPUs"
    if not demand.whole.cpus and any(each.whole.cpus for each in demand.by_scope.values()) and len(node.zones) > 1:
        return "it requires alignment, but this kubelet pins no CPUs for a pod with pod-level resources"
    used = max((reduce(or_, each.placed) for each in outcomes), key=int.bit_count)
    if used.bit_count() <= 1 or used.bit_count() <= (fewest := fewest_zones(node, demand)):
        return None
    wanted = "one zone" if fewest == 1 else f"{fewest} zones"
    return f"it requires alignment in {wanted}, but the kubelet could give it {zone_names(used, node.zones)}"


def fewest_zones(node: NodeState, demand: Demand) -> int:
    """That could hold the pod on an empty node. On a large node, each resource is taken by itself."""
    needs, zones = list(_needs(node, demand)), range(len(node.zones))
    if len(zones) > _MOST_ZONES_TO_COMBINE:
        ordered = [(sorted(sizes, reverse=True), need) for sizes, need in needs]
        return next((n for n in zones if all(sum(sizes[:n]) >= need for sizes, need in ordered)), len(zones))
    sets = (chosen for size in zones for chosen in combinations(zones, size))
    holding = (chosen for chosen in sets if all(sum(sizes[zone] for zone in chosen) >= need for sizes, need in needs))
    return len(next(holding, zones))


def _needs(node: NodeState, demand: Demand) -> Iterator[tuple[Sequence[int], int]]:
    """For each resource that the pod pins, what each zone has in all and what the pod needs."""
    whole = demand.whole
    if node.cpus:
        yield node.cpus.layout.counts(~node.cpus.layout.reserved), whole.cpus
    if node.memory:
        yield from ((node.memory.row(node.memory.allocatable, name), size) for name, size in whole.memory.items())
    for name, count in whole.devices.items():
        if (pool := node.devices.get(name)) and pool.has_zones:
            yield pool.by_zone(pool.known, len(node.zones)), count
