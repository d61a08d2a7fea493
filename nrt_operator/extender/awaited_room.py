"""The room that each preemptor waits for, and how soon it may preempt again if that room is lost."""

from collections.abc import Callable
from dataclasses import dataclass

from nrt_operator.extender.cache import Cache
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.reservation import Cause, Reservation
from nrt_operator.scheduling.victims import Preemption, has_room, will_have_room
from nrt_operator.service.clock import Clock
from nrt_operator.service.pacing import Backoff

_KEPT_AFTER_DRAINING = 30.0
"""Longer than the scheduler's back-off, which the pod may have to sit out."""
_FIRST_BACKOFF, _LONGEST_BACKOFF = 20.0, 300.0


@dataclass(slots=True)
class _Preemptor:
    pod: PodInfo
    backoff: Backoff
    node: str | None = None
    has_evicted: bool = False
    """Whether pods have been evicted for its room on `node`."""
    is_slow: bool = False
    may_preempt_at: float = 0.0
    lost_nomination: str | None = None
    """A node that its status still names, though the room there is gone."""


class AwaitedRoom:
    """Reserves room from the choice of victims on. The pod's status shows it later, and loses it at any error.

    `on_lost` is called with a pod whose room has gone to others.
    """

    def __init__(self, cache: Cache, clock: Clock, on_lost: Callable[[PodInfo], None]) -> None:
        self._cache, self._clock, self._on_lost = cache, clock, on_lost
        self._by_uid: dict[str, _Preemptor] = {}

    def take(self, pod: PodInfo, plan: Preemption) -> None:
        preemptor = self._of(pod)
        has_evicted = bool(plan.victims) or (preemptor.has_evicted and preemptor.node == plan.node)
        if preemptor.node != plan.node:
            self._release(preemptor)
        preemptor.node, preemptor.has_evicted, preemptor.is_slow = plan.node, has_evicted, plan.is_slow
        preemptor.lost_nomination = None
        self._cache.expect_to_leave(plan.victims)
        self._renew(preemptor)

    def node_of(self, pod: PodInfo) -> str | None:
        """The node on which pods that are leaving will make the pod's room, if there is one."""
        known = self._by_uid.get(pod.uid)
        if pod.nominated_node and not (known and (known.node or known.lost_nomination == pod.nominated_node)):
            known = self._of(pod)  # an earlier leader's preemption
            known.node, known.has_evicted = pod.nominated_node, True
        if known is None or known.node is None:
            return None
        node = self._cache[known.node]
        if any(each.uid == pod.uid for each in node.pods):  # it is being bound there
            return known.node
        if node.has_leaving_pods and not (node.obstacle(pod) or node.drained().judge_managers(pod).certain):
            return known.node  # its room is not known to be lost
        if (node.has_leaving_pods or not has_room(node, pod)) and will_have_room(node, pod):
            return known.node
        if known.has_evicted:
            known.may_preempt_at = self._clock.now() + known.backoff.delay()
        if not has_room(node, pod):
            self._release(known)
            self._on_lost(pod)
        known.lost_nomination, known.has_evicted = pod.nominated_node, False
        return None

    def is_content(self, pod: PodInfo) -> bool:
        """Whether the pod should wait for its room rather than preempt elsewhere."""
        return bool(self.node_of(pod)) and (self._by_uid[pod.uid].has_evicted or not self._by_uid[pod.uid].is_slow)

    def has_dead_nomination(self, pod: PodInfo) -> bool:
        """Whether its status names a node that will have no room for it. That node would be kept from other pods."""
        is_lost = pod.nominated_node and not self.node_of(pod) and self._by_uid[pod.uid].node is None
        return bool(is_lost) and self._cache[str(pod.nominated_node)].usage is not None

    def backoff_left(self, pod: PodInfo) -> float:
        """Seconds until a pod whose victims died in vain may evict others."""
        return max(self._by_uid[pod.uid].may_preempt_at - self._clock.now(), 0) if pod.uid in self._by_uid else 0

    def drop(self, uid: str) -> None:
        if preemptor := self._by_uid.pop(uid, None):
            self._release(preemptor)

    def drop_all(self) -> None:
        for uid in list(self._by_uid):
            self.drop(uid)

    def renew_all(self) -> None:
        """A reservation lasts while pods are leaving the node or the Binding is in doubt, and a little longer."""
        for uid, preemptor in list(self._by_uid.items()):
            if (current := self._cache.unbound(preemptor.pod)) is None:
                self.drop(uid)
            elif preemptor.node:
                is_under_way = self._cache[preemptor.node].has_leaving_pods or uid in self._cache.assumed
                if is_under_way and self.node_of(current):
                    self._renew(preemptor)

    def _of(self, pod: PodInfo) -> _Preemptor:
        return self._by_uid.setdefault(pod.uid, _Preemptor(pod, Backoff(_FIRST_BACKOFF, _LONGEST_BACKOFF)))

    def _renew(self, preemptor: _Preemptor) -> None:
        expires = self._clock.now() + _KEPT_AFTER_DRAINING
        self._cache.reserve(str(preemptor.node), Reservation(preemptor.pod, Cause.PREEMPTION, expires))

    def _release(self, preemptor: _Preemptor) -> None:
        if preemptor.node:
            self._cache.release(preemptor.node, preemptor.pod.uid, Cause.PREEMPTION)
        preemptor.node = None
