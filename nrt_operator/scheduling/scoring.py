"""How well a pod fits a node, and the scores that follow from that.

kube-scheduler adds our score to those of its plugins. With the weights of the chart's profile, the order is the pod's
own preferences, then alignment, then the default spreading of replicas, then packing.
"""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from statistics import fmean
from typing import NamedTuple

from nrt_operator.admission.demand import Demand
from nrt_operator.admission.kubelet import Outcome
from nrt_operator.admission.masks import members
from nrt_operator.admission.node import NodeState
from nrt_operator.model.policies import STRICT_POLICIES, TopologyPolicy
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.usage import judge_managers

MAX_PACKING_SCORE = 10
_ALIGNED_ABOVE_SPREADING, _ALIGNED_BELOW_SPREADING = 20_000, 20
"""One point of the plugin PodTopologySpread is worth 100 of ours, and one point of an affinity 40,000."""


class Fit(NamedTuple):
    """How a node would hold a pod that it admits."""

    is_aligned: bool = False
    leftover: float | None = None
    """The share of the pod's zones that stays free beside it. None makes the node a last choice in packing."""
    pins_nothing: bool = False


def fit_of(node: NodeState, demand: Demand, outcome: Outcome) -> Fit:
    if node.policy not in STRICT_POLICIES:
        strict = node._replace(policy=TopologyPolicy.RESTRICTED)
        if node.policy != TopologyPolicy.BEST_EFFORT or not judge_managers(strict, demand).admitted:
            return Fit()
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
    return Fit(True, round(fmean(shares), 3) if shares else None)


def scores(pod: PodInfo, fits: Sequence[Fit], *, pack: bool) -> list[int]:
    """One score for each fit."""
    distinct, whole = set(fits), pod.demand.whole
    packing = packing_scores({fit.leftover for fit in distinct if fit.leftover is not None}, pack=pack)
    if whole.cpus or whole.devices or pod.demand.by_scope:
        # One plugin scores both the pod's own spreading and the default one.
        bonus = _ALIGNED_BELOW_SPREADING if pod.prefers_spreading else _ALIGNED_ABOVE_SPREADING
        by_fit = {fit: bonus * fit.is_aligned + packing.get(fit.leftover, 0) for fit in distinct}
    else:  # memory alone has nothing to be aligned with, and is best kept out of the zones that others need
        by_fit = {fit: MAX_PACKING_SCORE if fit.pins_nothing else packing.get(fit.leftover, 0) for fit in distinct}
    return [by_fit[fit] for fit in fits]


def packing_scores(leftovers: set[float], *, pack: bool) -> dict[float | None, int]:
    """10 for the best leftover alone, and 1 to 9 for the others in proportion."""
    ranked = sorted(leftovers, reverse=not pack)
    points: dict[float | None, int] = dict.fromkeys(ranked[:1], MAX_PACKING_SCORE)
    for each in ranked[1:]:
        behind = (each - ranked[0]) / (ranked[-1] - ranked[0])
        points[each] = MAX_PACKING_SCORE - 1 - round((MAX_PACKING_SCORE - 2) * behind)
    return points
