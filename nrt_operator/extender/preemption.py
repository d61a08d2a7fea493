"""Preemption by zone, through kube-scheduler's `preempt` where it asks, and by the extender where it does not.

kube-scheduler asks only about nodes that its own plugins refused. It evicts nothing without our answer, so a pod never
gets victims both ways.
"""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import NamedTuple, NoReturn

from nrt_operator.extender.answers import Answers
from nrt_operator.extender.awaited_room import AwaitedRoom
from nrt_operator.extender.cache import Cache
from nrt_operator.extender.evictor import Evictor
from nrt_operator.extender.proposals import Proposals, Victims
from nrt_operator.extender.requeue import Requeuer
from nrt_operator.extender.volumes import VolumeHolds
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.victims import (
    Preemption,
    best_preemption,
    has_room,
    preemption_of,
    preemptions,
    select_victims,
    will_have_room,
)
from nrt_operator.service.clock import Clock
from nrt_operator.service.time_slices import TimeSlices

_SCHEDULERS_TURN = 0.3
"""kube-scheduler calls `preempt` within this time of a refusal, if it has victims of its own."""
_REFUSAL_IS_FRESH = 5.0
"""Later, the nodes may no longer pass the scheduler's other rules, so the pod is sent through those again."""
_RETRY = 1.0


class _Refusal(NamedTuple):
    pod: PodInfo
    nodes: Collection[str]
    """They passed all of the scheduler's own rules."""
    at: float


class Preemptor:
    """Unless it `evicts_itself`, it only answers `preempt`."""

    def __init__(
        self,
        cache: Cache,
        answers: Answers,
        requeuer: Requeuer,
        evictor: Evictor,
        holds: VolumeHolds,
        clock: Clock,
        *,
        evicts_itself: bool,
    ) -> None:
        self._cache, self._answers, self._requeuer, self._evictor = cache, answers, requeuer, evictor
        self._holds, self._clock, self._evicts_itself = holds, clock, evicts_itself
        self.awaited = AwaitedRoom(cache, clock, lambda pod: self._retry_in(pod, _RETRY))
        self.proposals = Proposals(cache, clock)
        self._refusals: dict[str, _Refusal] = {}
        self._has_work = asyncio.Event()

    def filtered(self, pod: PodInfo, refused: Collection[str]) -> None:
        """Call after each `filter`, with the nodes if it has refused them all."""
        self._refusals.pop(pod.uid, None)
        self.proposals.drop(pod.uid)
        if refused and self._evicts_itself and self._may_preempt(pod):
            self._refusals[pod.uid] = _Refusal(pod, refused, self._clock.now())
            self._has_work.set()

    def would_help(self, pod: PodInfo, node: NodeInfo, was_proposed: bool) -> bool:
        """Whether it is worth waking the pod to preempt on this node."""
        if not ((was_proposed or self._evicts_itself) and self._may_preempt(pod)) or self.awaited.is_content(pod):
            return False
        if self._must_wait_for_group(node.name):
            return False
        plan = select_victims(self._node(node.name, pod), pod, self._evictor.budgets)
        return plan is not None and not (plan.is_slow and self.awaited.node_of(pod))

    async def answer(self, pod: PodInfo, proposed: Victims) -> Preemption | None:
        """The reply to `preempt`. It names one node, so that we know the scheduler's choice."""
        async with self._evictor.one_at_a_time:
            refusal = self._refusals.pop(pod.uid, None)
            if self._evicts_itself:
                self.proposals.add(pod, proposed)
                self._has_work.set()
            passed = refusal.nodes if refusal and self._is_fresh(refusal) else ()
            if passed and (delay := self._evictor.delay):
                passed = ()
                self._retry_in(pod, delay)
            plan = await self._choose(pod, passed, proposed)
        self._requeuer.refused_preemption(pod, proposed)
        if plan and plan.victims:
            self._evictor.count(pod, plan, "scheduler", is_our_own=plan.node not in proposed)
            return plan
        if plan:  # naming the pods that are leaving anyway gets the pod its nomination
            node = self._cache[plan.node]
            uids = proposed.get(plan.node) or [each.uid for each in node.victims_below(pod)]
            if leaving := [each for each in node.pods if each.terminating and each.uid in uids]:
                return plan._replace(victims=tuple(leaving))
        return None

    def take_up_postponed(self) -> None:
        """Call as the leader, with a current copy of the cluster."""
        for pod, proposed in self.proposals.take_postponed():
            self._requeuer.refused_preemption(pod, proposed)
            if self._evicts_itself:
                self.proposals.add(pod, proposed)
                self.proposals.retry_in(pod.uid, _SCHEDULERS_TURN)
                self._has_work.set()

    async def run(self) -> NoReturn:
        """Preempts for the pods that kube-scheduler has left waiting, the most urgent first."""
        while True:
            self._has_work.clear()
            due = [each for each in self._refusals.values() if self._clock.now() >= each.at + _SCHEDULERS_TURN]
            for refusal in sorted(due, key=lambda each: -each.pod.priority):
                async with self._evictor.one_at_a_time:
                    if self._refusals.get(refusal.pod.uid) is refusal:
                        del self._refusals[refusal.pod.uid]
                        await self._preempt(refusal.pod, refusal.nodes, {}, partial(self._is_fresh, refusal))
            for pod in self.proposals.due():
                async with self._evictor.one_at_a_time:
                    if self._requeuer.is_on_its_way(pod.uid):
                        self.proposals.retry_in(pod.uid, _RETRY)
                    elif proposed := self.proposals.standing(pod):
                        await self._preempt(pod, (), proposed, partial(self.proposals.standing, pod))
                await self._clock.sleep(0)
            if self._refusals or self.proposals:
                await self._clock.wait_for(self._has_work, _SCHEDULERS_TURN / 3 if self._refusals else _RETRY)
            else:
                await self._has_work.wait()

    def resume(self, pending: Collection[PodInfo]) -> None:
        """Gives the room of victims that are still draining back to a pod. An error of ours ends a nomination."""
        nodes = {pod.node for pod in self._cache.pods.items.values() if pod.was_preempted and pod.node}
        nodes -= {pod.nominated_node for pod in pending}
        tried = (pod for pod in pending if self._may_preempt(pod) and not (pod.is_gated or pod.terminating))
        for pod in sorted(tried, key=lambda pod: -pod.priority) if nodes else ():
            for node in () if self.awaited.node_of(pod) else map(self._cache.__getitem__, sorted(nodes)):
                if node.victims_below(pod) and will_have_room(node, pod):
                    self.awaited.take(pod, Preemption(node.name))
                    break

    def drop(self, uid: str) -> None:
        """Forgets a pod that no longer waits."""
        self._refusals.pop(uid, None)
        self.proposals.drop(uid)
        self.awaited.drop(uid)

    def drop_all(self) -> None:
        self._refusals.clear()
        self.proposals.drop_all()
        self.awaited.drop_all()

    def _may_preempt(self, pod: PodInfo) -> bool:
        return pod.may_preempt and self._cache.has_pods_below(pod.priority)

    def _is_fresh(self, refusal: _Refusal) -> bool:
        return self._clock.now() < refusal.at + _REFUSAL_IS_FRESH

    def _retry_in(self, pod: PodInfo, seconds: float) -> None:
        self._requeuer.retry_in(pod.uid, seconds)
        self.proposals.retry_in(pod.uid, seconds)

    async def _preempt(
        self, pod: PodInfo, passed: Collection[str], proposed: Victims, passes_other_rules: Callable[[], object]
    ) -> None:
        if delay := self._evictor.delay or (0 if passes_other_rules() else _RETRY):
            self._retry_in(pod, delay)
        elif plan := await self._choose(pod, passed, proposed, passes_other_rules):
            await self._evictor.carry_out(pod, plan)

    async def _choose(
        self, pod: PodInfo, passed: Collection[str], proposed: Victims, is_wanted: Callable[[], object] = lambda: True
    ) -> Preemption | None:
        """The best plan, with its room reserved. None if there is none, or if it is too soon to tell."""
        if self.awaited.is_content(pod):
            return None
        if (plan := await self._search(pod, passed, proposed)) is None:
            if self.awaited.has_dead_nomination(pod):  # kube-scheduler clears one only if it has no proposal itself
                await self._evictor.clear_nomination(pod)
            return None
        if (waiting := self._waiting_victims(pod, plan)) or plan.victims:
            if delay := self.awaited.backoff_left(pod):
                self._retry_in(pod, delay)
                return None
            if not (await self._holds_now(pod, plan, proposed) and is_wanted()):
                self._retry_in(pod, _RETRY)
                return None
        self._take(pod, plan := plan._replace(victims=(*plan.victims, *waiting)))
        return plan

    def _waiting_victims(self, pod: PodInfo, plan: Preemption) -> list[PodInfo]:
        """The pods whose slow volumes keep the room. kube-scheduler counts them on the node until they are deleted."""
        node = self._cache[plan.node]
        if not (outranked := self._holds.outranked_by(pod, node)) or will_have_room(node.without(plan.victims), pod):
            return []
        return [each.pod._replace(node=plan.node) for each in node.reservations if each.pod.uid in outranked]

    def _take(self, pod: PodInfo, plan: Preemption) -> None:
        if plan.victims or self.awaited.node_of(pod) != plan.node:
            # The other pods passed the scheduler's rules before it knew of this one.
            for other in [each.pod for each in self._refusals.values() if each.pod.may_conflict_with(pod)]:
                del self._refusals[other.uid]
                self._requeuer.retry_in(other.uid, _RETRY)
            self.proposals.drop_conflicting(pod)
        if plan.victims:
            self.proposals.drop(pod.uid)
        self.awaited.take(pod, plan)
        self._holds.cancel(self._holds.outranked_by(pod, self._cache[plan.node]))

    def _node(self, name: str, pod: PodInfo) -> NodeInfo:
        """Without the reservations that this pod may preempt."""
        node = self._cache[name]
        if outranked := self._holds.outranked_by(pod, node):
            return replace(
                node, reservations=tuple(each for each in node.reservations if each.pod.uid not in outranked)
            )
        return node

    async def _search(self, pod: PodInfo, passed: Collection[str], proposed: Victims) -> Preemption | None:
        plans: list[Preemption | None] = []
        judged, kept = {name for name in passed if not self._must_wait_for_group(name)}, {}
        for name, uids in proposed.items():
            if self._must_wait_for_group(name):
                continue
            if unjudged := self._unjudged(pod, self._cache[name], uids):
                plans.append(unjudged)
            else:
                judged.add(name)
                kept[name] = self._kept(pod, self._cache[name], uids)
        slices = TimeSlices(self._clock)
        nodes = (node for node in (self._node(name, pod) for name in judged) if not self._has_unseen_rival(node, pod))
        for plan in preemptions(nodes, pod, self._evictor.budgets, kept):
            if plan:
                plans.append(plan)
            if slices.is_over:
                await slices.pause()
        return best_preemption(plans)

    def _must_wait_for_group(self, name: str) -> bool:
        """Only if we can take the preemption up later. The scheduler would not ask again for five minutes."""
        return self._evicts_itself and self._cache.has_starting_group(name)

    def _has_unseen_rival(self, node: NodeInfo, pod: PodInfo) -> bool:
        """Whether a pod that may conflict with this one awaits the node. The scheduler may not know that."""
        rivals = (each.pod for each in node.reservations if each.holds_against(pod) and pod.may_conflict_with(each.pod))
        return any(
            pod.separating_keys(each) or (self._cache.unbound(each) or each).nominated_node != node.name
            for each in rivals
        )

    def _unjudged(self, pod: PodInfo, node: NodeInfo, uids: Collection[str]) -> Preemption | None:
        """kube-scheduler's own victims, where zones play no part or we cannot tell what the victims hold."""
        if self._answers.protection.is_exempt(pod, node) or not node.pins(pod):
            stands = not self._answers.refusal(pod, node, node.judge_managers(pod))
        else:
            stands = bool(node.usage and node.usage.holdings() is None and node.judge_managers(pod).admitted)
        victims = [each for each in node.pods if each.uid in uids and each.node]
        stands = stands and len(victims) == len(uids)
        return preemption_of(node.name, victims, self._evictor.budgets) if stands else None

    def _kept(self, pod: PodInfo, node: NodeInfo, uids: Collection[str]) -> Collection[str]:
        """Those of kube-scheduler's victims that it may have chosen for a reason which we cannot judge."""
        victims = [each for each in node.pods if each.uid in uids]
        if node.has_leaving_pods and will_have_room(node, pod):
            return ()  # if the pod still fails once those have left, the scheduler proposes again
        sees_more = len(victims) == len(uids) and not node.has_leaving_pods and has_room(node, pod)
        return [each.uid for each in victims if sees_more or pod.may_conflict_with(each)]

    async def _holds_now(self, pod: PodInfo, plan: Preemption, proposed: Victims) -> bool:
        """Whether the plan rests on the cluster as it is."""
        if not await self._evictor.is_current(pod, plan.node) or self._must_wait_for_group(plan.node):
            return False
        node = self._node(plan.node, pod)
        uids = proposed.get(plan.node, ())
        if uids and self._unjudged(pod, node, uids):
            return True
        return (
            node.is_reported and select_victims(node, pod, self._evictor.budgets, self._kept(pod, node, uids)) == plan
        )
