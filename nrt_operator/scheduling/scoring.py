"""How well a pod fits a node, and the scores that follow from that."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from statistics import fmean

from nrt_operator.admission.demand import Demand
from nrt_operator.admission.kubelet import Outcome
from nrt_operator.admission.masks import members
from nrt_operator.admission.node import NodeState
from nrt_operator.model.policies import STRICT_POLICIES, TopologyPolicy
from nrt_operator.scheduling.usage import judge_managers

MAX_SCORE = 10


def leftover(node: NodeState, demand: Demand, outcome: Outcome) -> float | None:
    """The share of the pod's zones that stays free beside it. None if the kubelet might not align the pod."""
    if node.policy not in STRICT_POLICIES:
        strict = node._replace(policy=TopologyPolicy.RESTRICTED)
        if node.policy != TopologyPolicy.BEST_EFFORT or not judge_managers(strict, demand).admitted:
            return None
    demand = demand.on(node)
    after, zones, count = outcome.node, list(members(reduce(or_, outcome.placed))), len(node.zones)
    rows: list[tuple[Sequence[int], Sequence[int]]] = [
        (pool.by_zone(pool.free, count), pool.by_zone(pool.known, count))
        for name, pool in after.devices.items()
        if name in demand.whole.devices and pool.has_zones
    ]
    if after.cpus and demand.whole.cpus:
        rows.append((after.cpus.available, [zone.bit_count() for zone in after.cpus.layout.zones]))
    if after.memory and not rows:
        rows.append(
            (after.memory.row(after.memory.free, "memory"), after.memory.row(after.memory.allocatable, "memory"))
        )
    shares = [sum(free[zone] for zone in zones) / max(sum(size[zone] for zone in zones), 1) for free, size in rows]
    return round(fmean(shares), 3) if shares else None


def scores(leftovers: Sequence[float | None], *, pack: bool) -> list[int]:
    """10 for the best nodes alone, 1 to 9 for the other aligned ones in proportion, and 0 for the rest."""
    known = set(leftovers) - {None}
    ranked = sorted((each for each in known if each is not None), reverse=not pack)
    by_leftover: dict[float | None, int] = {None: 0}
    for each in ranked[1:]:
        by_leftover[each] = MAX_SCORE - 1 - round((MAX_SCORE - 2) * (each - ranked[0]) / (ranked[-1] - ranked[0]))
    return [by_leftover.get(each, MAX_SCORE) for each in leftovers]
