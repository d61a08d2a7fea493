"""Which pods to preempt, so that a node's kubelet admits a pod of higher priority.

It follows `SelectVictimsOnNode` and `pickOneNodeForPreemption` of kube-scheduler, with the kubelet's admission in place
of the plugins.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import accumulate
from typing import NamedTuple

from nrt_operator.nrt.counted_pods import pod_hash
from nrt_operator.scheduling.budgets import Budgets
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.reservation import Cause, fits_in_turn
from nrt_operator.scheduling.zone_bounds import ZoneBounds, ZoneSupply, amount_in, held_by_zone

MOST_CANDIDATES = 100
"""With this many nodes found, the search goes on only for one that breaks no budget, as kube-scheduler's does."""


class Preemption(NamedTuple):
    """A way to run a pod on one node. Without victims, the pods that are leaving already make the room."""

    node: str
    victims: tuple[PodInfo, ...] = ()
    """The most important first."""
    broken_budgets: int = 0
    is_slow: bool = False
    """It also waits for a pod with a long grace period, which kube-scheduler would not count as gone."""

    @property
    def cost(self) -> tuple[float, ...]:
        """The lowest is chosen."""
        priorities = [victim.priority for victim in self.victims]
        highest = max(priorities, default=-math.inf)
        earliest = min((_start_time(each) for each in self.victims if each.priority == highest), default=0)
        # The offset makes every victim add to the sum, also one of negative priority.
        return (
            self.is_slow,
            self.broken_budgets,
            highest,
            sum(each + 2**31 for each in priorities),
            len(priorities),
            -earliest,
        )


def preemptions(
    nodes: Iterable[NodeInfo],
    pod: PodInfo,
    budgets: Budgets,
    kept: Mapping[str, Collection[str]] = {},
    at_least: int = 1,
) -> Iterator[Preemption | None]:
    """Tries the most promising nodes first, and yields after each step. `kept` has `select_victims`' by node.

    It goes on until it has found `at_least` so many nodes.
    """
    bounds = []
    for node in nodes:
        if (bound := _least_cost(node, pod)) is not None:
            bounds.append((bound, node.name, node))
        yield None
    found, best = 0, None
    for bound, name, node in sorted(bounds, key=lambda each: each[:2]):
        is_enough = found >= at_least
        if (
            best
            and is_enough
            and not (best.is_slow or best.broken_budgets)
            and (found >= MOST_CANDIDATES or best.cost[2] < bound)
        ):
            return
        if (
            best
            and is_enough
            and best.broken_budgets
            and found >= MOST_CANDIDATES
            and _least_cost(node, pod, budgets) is None
        ):
            yield None
        elif plan := _select_victims(node, pod, budgets, kept.get(name, ())):
            found, best = found + 1, min(best or plan, plan, key=lambda each: each.cost)
            yield plan
        else:
            yield None


def best_preemption(plans: Iterable[Preemption | None]) -> Preemption | None:
    return min(filter(None, plans), key=lambda plan: plan.cost, default=None)


def select_victims(node: NodeInfo, pod: PodInfo, budgets: Budgets, kept: Collection[str] = ()) -> Preemption | None:
    """The least important pods whose end lets the pod run here, or None. Those with the UIDs in `kept` go anyway."""
    return None if _least_cost(node, pod) is None else _select_victims(node, pod, budgets, kept)


def _select_victims(node: NodeInfo, pod: PodInfo, budgets: Budgets, kept: Collection[str]) -> Preemption | None:
    if node.obstacle(pod):
        return None
    drained = node.drained()
    going = [each for each in drained.pods if each.uid in kept]
    start = drained.without(going)
    choices: Iterable[list[PodInfo]] = [[]] if has_room(start, pod) else _choices(start, pod, budgets)
    plan = best_preemption(preemption_of(node.name, [*going, *choice], budgets) for choice in choices)
    slow = [each for each in node.pods if each.drains_slowly and each.priority >= pod.priority]
    if plan and slow:
        return plan._replace(is_slow=not has_room(node.drained(but=slow).without(plan.victims), pod))
    return plan


def preemption_of(node: str, victims: Iterable[PodInfo], budgets: Budgets) -> Preemption:
    ordered = sorted(victims, key=_importance)
    return Preemption(node, tuple(ordered), len(budgets.broken_by(ordered)))


def has_room(node: NodeInfo, pod: PodInfo) -> bool:
    """Whether the node surely takes the pod, beside the reserved pods to which it must give way."""
    return _has_totals(node, pod) and node.judge_managers(pod).admitted


def will_have_room(node: NodeInfo, pod: PodInfo) -> bool:
    """Whether the node takes the pod once those that are leaving have ended, and its turn has come."""
    node = node.drained()
    if node.obstacle(pod) or node.usage is None or not _has_totals(node, pod):
        return False
    return node.judge_managers(pod).admitted or fits_in_turn(node.usage, pod, node.reservations)


def _has_totals(node: NodeInfo, pod: PodInfo) -> bool:
    if node.usage is None:
        return False
    ahead = (each.pod.demand.totals for each in node.reservations if each.holds_against(pod))
    return (node.usage.with_requests(ahead) if node.reservations else node.usage).has_totals(pod.demand)


def _may_evict(victim: PodInfo, pod: PodInfo) -> bool:
    if victim.priority >= pod.priority or victim.finished or not victim.node or victim.stays_on_node:
        return False
    return not any(term.matches(victim) for term in pod.needed_pods)


def _least_cost(node: NodeInfo, pod: PodInfo, respected: Budgets | None = None) -> float | None:
    """A quick lower bound of the highest priority among the victims, or None if no victims would do."""
    if node.usage is None:
        return None
    if node.usage.ending or not (shortages := ZoneSupply.of(node.usage.state).shortages(pod.demand)):
        return -math.inf
    lower = sorted((each for each in node.pods if each.priority < pod.priority), key=lambda each: each.priority)
    lower = [each for each in lower if not respected.broken_by([each])] if respected else lower
    bound = -math.inf
    for supply, need in shortages:
        freed = accumulate(amount_in(each.demand.totals, supply.resource) for each in lower)
        enough = next(
            (each for each, total in zip(lower, freed, strict=True) if supply.most_free + total >= need), None
        )
        if enough is None:
            return None
        bound = max(bound, enough.priority)
    return bound


def _choices(node: NodeInfo, pod: PodInfo, budgets: Budgets) -> Iterator[list[PodInfo]]:
    """Sets of victims from which none can be spared: one from the whole node, and one from each zone."""
    if node.usage is None or (holdings := node.usage.holdings()) is None:
        return
    if any(each.cause == Cause.VOLUMES and each.pod.uid != pod.uid for each in node.reservations):
        return  # that pod can go nowhere else, and its zones depend on whether it comes before the victims end
    state = node.usage.state
    candidates = sorted((each for each in node.pods if _may_evict(each, pod)), key=_importance)
    breaking = budgets.broken_by(candidates)
    candidates.sort(key=lambda each: each.uid not in breaking)
    held = {each.uid: held_by_zone(state, holdings.get(pod_hash(each.uid), ())) for each in candidates}
    if not (bounds := ZoneBounds.of(state, pod.demand)).met_by(held.values()):
        return
    node = replace(node, pods=())  # it is only judged from here on

    def suffice(victims: Sequence[PodInfo]) -> bool:
        return bounds.met_by(held[each.uid] for each in victims) and has_room(node.without(victims), pod)

    def in_zone(zone: str) -> list[PodInfo]:
        return [each for each in candidates if not held[each.uid] or any(name == zone for _, name in held[each.uid])]

    tried: list[list[PodInfo]] = []
    for victims in (candidates, *map(in_zone, state.zones)):
        if victims and victims not in tried and suffice(victims):
            tried.append(victims)
            for spared in tried[-1]:
                if suffice(rest := [each for each in victims if each is not spared]):
                    victims = rest
            yield victims


def _importance(pod: PodInfo) -> tuple[int, float]:
    """The most important pod sorts first: that of the highest priority, and then the oldest."""
    return -pod.priority, _start_time(pod)


def _start_time(pod: PodInfo) -> float:
    try:
        return datetime.fromisoformat(pod.started_at or "").timestamp()
    except ValueError:
        return math.inf
