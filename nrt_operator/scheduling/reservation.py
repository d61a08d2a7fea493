"""Room on a node that is held for a pod which is not bound yet."""

import math
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import chain, islice, permutations, product
from typing import NamedTuple

from nrt_operator.scheduling.endings import objection
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.usage import Usage, judge_managers

_MOST_ORDERS = 24


class Cause(IntEnum):
    """Why room is held, in the order in which such pods are expected at the kubelet."""

    BINDING = 0
    """The pod waits for its turn in `bind`, so it reaches the kubelet before any newcomer."""
    VOLUMES = 1
    """The scheduler is tying the pod's volumes or DRA devices to the node, so it can go nowhere else."""
    GROUP = 2
    """The pod's group has room for all that it needs, and is being bound."""
    PREEMPTION = 3
    """The pod has preempted others, and comes once they have ended."""
    NOMINATION = 4
    """The same, as the pod's status shows it."""


class Reservation(NamedTuple):
    """It binds only our own scheduler."""

    pod: PodInfo
    cause: Cause
    expires: float = math.inf
    """By the extender's clock. One that the pod's own status shows ends with that status."""

    @property
    def rank(self) -> tuple[Cause, int, str]:
        """Of two reservations that exclude each other, the lower one counts."""
        return min(self.cause, Cause.PREEMPTION), -self.pod.priority, self.pod.uid

    @property
    def reason(self) -> str:
        """Why another pod is refused."""
        which = {Cause.VOLUMES: "whose volumes or devices are being set up", Cause.GROUP: "whose group is starting"}
        return f"its room is kept for a pod {which.get(self.cause, 'that has preempted others')}"

    def holds_against(self, newcomer: PodInfo) -> bool:
        """Whether the newcomer, which reaches the kubelet first, must leave this room free."""
        gives_way = self.cause >= Cause.PREEMPTION and self.pod.priority < newcomer.priority
        return newcomer.uid != self.pod.uid and not gives_way


def nomination_of(pod: PodInfo) -> Reservation | None:
    """The room that the pod's status claims on its nominated node."""
    return Reservation(pod, Cause.NOMINATION) if pod.nominated_node and not pod.terminating else None


def displaced(usage: Usage, pod: PodInfo, reservations: Sequence[Reservation]) -> Reservation | None:
    """A reservation that fits the node now, and would not if the pod reached the kubelet first."""
    own = next((each for each in reservations if each.pod.uid == pod.uid), None)
    others = _most_that_fit(usage, [each for each in reservations if each.holds_against(pod)])
    # The pod may reach the kubelet before the ending pods leave, or after.
    starts = [usage, usage.without(usage.ending) or usage] if usage.ending and others else [usage]
    # The others may come while its init containers hold memory, or after.
    stages = [False, True] if any(each.memory and not each.long_running for each in pod.demand.containers) else [False]
    for start, is_initialised in product(starts, stages):
        still_fitting = _most_that_fit(start.after_arrival(pod, is_initialised=is_initialised), others)
        lost = [each for each in others if each not in still_fitting]
        if lost and own and len(_most_that_fit(usage, [*others, own])) <= len(others):
            # No order has room for all. Without a rank, such pods would wait for each other for ever.
            lost = [each for each in lost if each.rank < own.rank]
        if lost:
            return lost[0]
    slow = [each for each in others if each.cause == Cause.VOLUMES]
    if slow and not own and (pod.volume_claims or pod.has_device_claims):
        last = Reservation(pod, Cause.VOLUMES)  # there is no telling whose volumes will be ready first
        return None if last in _fitting(usage, [*slow, last]) else slow[0]
    return None


def doomed_bindings(usage: Usage, reservations: Sequence[Reservation]) -> list[Reservation]:
    """The pods that `bind` will refuse for a preemptor's sake. Beside them, its room would seem lost."""
    preemptors, doomed = {each.pod.uid: each for each in reservations if each.cause >= Cause.PREEMPTION}, []
    for each in (each for each in reservations if each.cause == Cause.BINDING and preemptors):
        if displaced(usage, each.pod, list(preemptors.values())):
            doomed.append(each)
        else:
            usage = usage.after_arrival(each.pod)
            preemptors.pop(each.pod.uid, None)
    return doomed


def short_of_totals(usage: Usage, pod: PodInfo, reservations: Sequence[Reservation]) -> Reservation | None:
    """A preemptor or a group's member for which the node's totals suffice now, and would not beside the pod."""
    own = next((each for each in reservations if each.pod.uid == pod.uid), None)
    for each in sorted(reservations, key=lambda each: each.rank):
        if each is own:
            break
        if each.holds_against(pod) and usage.has_totals(each.pod.demand):
            usage = usage.with_requests([each.pod.demand.totals])
            if each.cause >= Cause.GROUP and not usage.has_totals(pod.demand):
                return each
    return None


def fits_in_turn(usage: Usage, pod: PodInfo, reservations: Sequence[Reservation]) -> bool:
    """Whether a preemptor fits beside the reserved pods, if need be by letting some of them go first."""
    others = _most_that_fit(usage, [each for each in reservations if each.holds_against(pod)])
    return len(_most_that_fit(usage, [*others, Reservation(pod, Cause.PREEMPTION)])) > len(others)


def _most_that_fit(usage: Usage, reservations: Sequence[Reservation]) -> list[Reservation]:
    """`bind` lets a reserved pod go only if the others still fit, so they find an order that works if there is one."""
    largest_first = sorted(reservations, key=lambda each: -each.pod.demand.whole.cpus)
    best: list[Reservation] = []
    tried = set()
    for order in chain([reservations], islice(permutations(largest_first), _MOST_ORDERS)):
        arrivals = sorted(order, key=lambda each: min(each.cause, Cause.PREEMPTION))
        if (shapes := tuple(each.pod.shape for each in arrivals)) not in tried:
            tried.add(shapes)
            best = max(best, list(_fitting(usage, arrivals)), key=len)
        if len(best) == len(reservations):
            break
    return best


def _fitting(usage: Usage, reservations: Sequence[Reservation]) -> Iterator[Reservation]:
    """The reservations whose pods the kubelet would admit, if they came in this order."""
    for each in reservations:
        if each.cause >= Cause.PREEMPTION:
            usage = usage.without(usage.ending) or usage
        verdict = judge_managers(usage.state, each.pod.demand)
        if verdict.admitted and not objection(usage, each.pod.demand):
            usage = usage.after_arrival(each.pod, verdict)
            yield each
