"""The victims that kube-scheduler has proposed for a pod, where we could not agree to a preemption at once.

From Kubernetes 1.32, no write of ours requeues a pod that only kube-scheduler's plugins have refused. So when the node
can be judged again, the extender carries out the preemption, for as long as the proposal is known to hold.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from heapq import nsmallest
from itertools import islice
from typing import TypeAlias

from nrt_operator.extender.cache import LONGEST_WATCH_LAG, Cache
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.victims import has_room, will_have_room
from nrt_operator.service.clock import Clock

_MOST_NODES = 16
_LONGEST_POSTPONEMENT = 60.0

Victims: TypeAlias = Mapping[str, Collection[str]]
"""The UIDs of kube-scheduler's victims, by node."""


@dataclass(slots=True)
class _Proposal:
    pod: PodInfo
    victims: Victims
    bindings: int
    made_at: float
    retry_at: float | None = None


class Proposals:
    """Keeps the latest for each waiting pod."""

    def __init__(self, cache: Cache, clock: Clock) -> None:
        self._cache, self._clock = cache, clock
        self._by_uid: dict[str, _Proposal] = {}
        self._changed: set[str] = set()
        self._postponed: dict[str, tuple[PodInfo, Victims, float]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_uid)

    def add(self, pod: PodInfo, victims: Victims) -> None:
        """Nodes that cannot be judged now are kept first, since their verdict is the likeliest to change."""
        kept = nsmallest(_MOST_NODES, victims, key=lambda name: (self._cache[name].is_reported, name))
        bindings = self._cache.bindings_that_concern(pod)
        victims = {name: tuple(victims[name]) for name in kept}
        self._by_uid[pod.uid] = _Proposal(pod, victims, bindings, self._clock.now())
        self._postponed.pop(pod.uid, None)

    def postpone(self, pod: PodInfo, victims: Victims) -> None:
        """For while we have no current copy. We then miss bindings, which could turn a pod's other rules against it."""
        if not pod.has_other_rules:
            self._postponed[pod.uid] = pod, dict(islice(victims.items(), _MOST_NODES)), self._clock.now()

    def take_postponed(self) -> list[tuple[PodInfo, Victims]]:
        """The recent ones, of the pods that still wait and that no bound pod repels. That one may have come since."""
        postponed, self._postponed = self._postponed.values(), {}
        since = self._clock.now() - _LONGEST_POSTPONEMENT
        bound = (each for each in self._cache.pods.items.values() if each.node and each.repelled_pods)
        repelling = {id(each.repelled_pods): each for each in bound}.values() if postponed else ()
        return [
            (pod, victims)
            for pod, victims, at in postponed
            if at > since and self._cache.unbound(pod) and not any(each.repels(pod) for each in repelling)
        ]

    def drop(self, uid: str) -> None:
        self._by_uid.pop(uid, None)
        self._postponed.pop(uid, None)

    def drop_conflicting(self, preemptor: PodInfo) -> None:
        """Drops those that the scheduler made before it knew where this pod will go, if that could matter."""
        self._by_uid = {uid: each for uid, each in self._by_uid.items() if not each.pod.may_conflict_with(preemptor)}

    def drop_all(self) -> None:
        self._by_uid.clear()
        self._postponed.clear()

    def node_changed(self, name: str) -> None:
        if self._by_uid:
            self._changed.add(name)

    def retry_in(self, uid: str, seconds: float) -> None:
        if proposal := self._by_uid.get(uid):
            proposal.retry_at = self._clock.now() + seconds

    def due(self) -> Iterator[PodInfo]:
        """The pods whose preemption is worth another try, the most urgent first."""
        changed, self._changed, now = self._changed, set(), self._clock.now()
        for proposal in sorted(self._by_uid.values(), key=lambda each: -each.pod.priority):
            # The watch may have shown the pod's end just before the proposal came.
            if now > proposal.made_at + LONGEST_WATCH_LAG and not self._cache.unbound(proposal.pod):
                self.drop(proposal.pod.uid)
            elif now >= proposal.retry_at if proposal.retry_at else not changed.isdisjoint(proposal.victims):
                proposal.retry_at = None
                yield self._cache.unbound(proposal.pod) or proposal.pod

    def standing(self, pod: PodInfo) -> Victims:
        """Nothing, once a pod has been bound that the scheduler's other rules would have to take into account."""
        proposal, cache = self._by_uid.get(pod.uid), self._cache
        if proposal and proposal.bindings == cache.bindings_that_concern(pod):
            nodes = [cache[name] for name in proposal.victims if name in cache.nodes.items]
            needless = {node.name for node in nodes if will_have_room(node, pod)}
            if with_room := [node for node in nodes if node.name in needless and has_room(node.drained(), pod)]:
                # Where a pod has left, the scheduler tries again by itself. Room that is still to come must be claimed,
                # or every waiting pod would count on it.
                return {node.name: () for node in with_room if node.has_leaving_pods}
            return {node.name: proposal.victims[node.name] for node in nodes if node.name not in needless}
        self.drop(pod.uid)
        return {}
