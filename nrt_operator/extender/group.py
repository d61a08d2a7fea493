"""One group of pods: its members, the nodes that they may use, and the room that is reserved for them."""

import asyncio
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from nrt_operator.extender.cache import Cache
from nrt_operator.extender.node_sets import NodeIndex, NodeSet
from nrt_operator.extender.proposals import Victims
from nrt_operator.scheduling.groups import Member, Place, kind_of
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.reservation import Cause, Reservation
from nrt_operator.service.clock import Clock
from nrt_operator.service.pacing import Backoff

_KEPT = 30.0
"""From the last progress. It is longer than the scheduler's back-off, which a member may have to sit out."""


class _Candidates(NamedTuple):
    """What the scheduler has told us of one kind of member."""

    passed: NodeSet = 0
    """The nodes that passed its own rules."""
    proposed: Victims = {}


class Group:
    """It has `places` for as many members as it needs, or for none."""

    def __init__(self, name: str, cache: Cache, index: NodeIndex, clock: Clock) -> None:
        self.name, self._cache, self._index, self._clock = name, cache, index, clock
        self.members: dict[str, PodInfo] = {}
        self.candidates: dict[Hashable, _Candidates] = {}
        self.places: dict[str, Place] = {}
        """By UID, for the members that are not bound yet."""
        self.let_through: set[str] = set()
        """The members that the scheduler may be binding to their places."""
        self._cause, self._expires = Cause.GROUP, math.inf
        self.reason = ""
        """Why it waits."""
        self.lacks_room = 0
        """For how many members it needs room, if that is why."""
        self.planning = asyncio.Lock()
        self.needs_plan = self.needs_victims = True
        self.retry_at = math.inf
        self._backoff, self.may_evict_at = Backoff(20, 300), 0.0

    @property
    def is_starting(self) -> bool:
        return bool(self.places) and self._cause == Cause.GROUP

    @property
    def is_awaiting(self) -> bool:
        """Whether its room waits for pods to leave."""
        return bool(self.places) and self._cause == Cause.PREEMPTION

    @property
    def pending(self) -> list[PodInfo]:
        """The members that the scheduler tries to place."""
        unbound = (pod for uid, pod in self.members.items() if not (pod.node or uid in self._cache.assumed))
        return [pod for pod in unbound if not (pod.terminating or pod.is_gated)]

    @property
    def bound(self) -> list[PodInfo]:
        assumed = self._cache.assumed
        pods = (assumed[uid].pod if uid in assumed else pod for uid, pod in self.members.items())
        return [pod for pod in pods if pod.node and not (pod.terminating or pod.finished)]

    def releases(self, pod: PodInfo) -> bool:
        return self.is_starting and pod.uid in self.places

    def started(self, pod: PodInfo) -> int:
        """How many members are bound, or have succeeded in the run that this pod belongs to."""
        owner = pod.membership and pod.membership.owner
        # A pod that was deleted ends as Succeeded too, if its containers exit with 0.
        done = (each.membership for each in self.members.values() if each.phase == "Succeeded" and not each.terminating)
        return len(self.bound) + sum(bool(owner and each and each.owner == owner) for each in done)

    def member_changed(self, old: PodInfo, new: PodInfo | None) -> None:
        is_still_member = new and new.membership and new.membership.group == self.name
        if not is_still_member:
            self.members.pop(old.uid, None)
        if old.uid in self.places and new and new.node:
            self._cache.release(self.places.pop(old.uid).node, old.uid, self._cause)
            self._expires = self._clock.now() + _KEPT
        elif old.uid in self.places:
            self.reserve((), Cause.GROUP, "one of its pods has changed")

    def note_passed(self, pod: PodInfo, nodes: Sequence[str]) -> bool:
        """Returns whether that is news."""
        known, passed = self.candidates.get(kind_of(pod)), self._index.set_of(nodes)
        # The scheduler tries a nominated node by itself, and a spread constraint passes only the next pod's domains.
        if known and (list(nodes) == [pod.nominated_node] or pod.has_required_spread):
            passed |= known.passed
        elif known:  # it counts the other members on their nominated nodes, so leaving those out says nothing
            others = (each.nominated_node for each in self.pending if each.uid != pod.uid)
            passed |= known.passed & self._index.set_of(set(filter(None, others)))
        self.candidates[kind_of(pod)] = (known or _Candidates())._replace(passed=passed)
        return known is None or passed != known.passed

    def note_proposed(self, pod: PodInfo, victims: Victims) -> bool:
        """Returns whether that is news. A proposal names only a sample of the nodes, so it adds to the earlier ones."""
        known = self.candidates.get(kind_of(pod), _Candidates())
        proposed = dict(known.proposed)
        for name in victims.keys() & self._cache.nodes.items.keys():
            pods = (each for each in self._cache[name].pods if each.uid in victims[name])
            proposed[name] = frozenset(each.uid for each in pods if pod.may_conflict_with(each))
        self.candidates[kind_of(pod)] = known._replace(proposed=proposed)
        return proposed != known.proposed

    def has_passed(self, pod: PodInfo, node: str) -> bool:
        return bool(self.candidates.get(kind_of(pod), _Candidates()).passed & self._index.set_of([node]))

    def passed_nodes(self, pod: PodInfo) -> list[str]:
        names = (name for name, _ in self._index.members(self.candidates.get(kind_of(pod), _Candidates()).passed))
        return [name for name in names if name in self._cache.nodes.items]

    def preemptor(self, pod: PodInfo) -> Member:
        """With the nodes on which the scheduler would preempt for it, too."""
        passed, proposed = set(self.passed_nodes(pod)), self.candidates.get(kind_of(pod), _Candidates()).proposed
        kept = {name: uids for name, uids in proposed.items() if uids and name not in passed}
        return Member(pod, sorted(passed | (proposed.keys() & self._cache.nodes.items.keys())), kept)

    def reserve(self, places: Sequence[Place], cause: Cause, reason: str) -> None:
        """Replaces all of its reservations."""
        old, old_cause = self.places, self._cause
        self.places, self._cause, self.reason = {place.pod.uid: place for place in places}, cause, reason
        self._expires = self._clock.now() + _KEPT
        for pod, node, _ in places:
            self._cache.reserve(node, Reservation(pod, cause))
        for uid, place in old.items():
            if cause != old_cause or uid not in self.places or self.places[uid].node != place.node:
                self._cache.release(place.node, uid, old_cause)

    def give_up(self, reason: str) -> None:
        """Frees its room. If pods have died for that, it waits before it evicts more."""
        if any(place.victims for place in self.places.values()):
            self.retry_at = self.may_evict_at = self._clock.now() + self._backoff.delay()
        self.reserve((), Cause.GROUP, reason)

    def forget(self) -> None:
        self.reserve((), Cause.GROUP, "")
        self.candidates.clear()
        self.let_through.clear()
        self.needs_plan = True

    def expire(self) -> bool:
        """Applies what time alone changes, and returns whether it should be planned again."""
        now = self._clock.now()
        if any(map(self._is_under_way, self.places.values())):
            self._expires = now + _KEPT
        elif self.places and now > self._expires:  # those that have not come fail one of the scheduler's own rules
            for place in self.places.values():
                self.candidates.pop(kind_of(place.pod), None)
            self.give_up("its reservations have expired")
            return True
        is_due, self.retry_at = now > self.retry_at, math.inf if now > self.retry_at else self.retry_at
        return is_due

    def _is_under_way(self, place: Place) -> bool:
        if self.is_awaiting:
            return self._cache[place.node].has_leaving_pods
        uid = place.pod.uid
        return uid in self._cache.assumed or (uid, Cause.VOLUMES) in self._cache.reserved.get(place.node, ())
