"""Keeps one placeholder for each node that the waiting pods need.

Each pass works from the cluster's state alone. A node without our label may be the one that a placeholder has brought,
so it gets the label only once that placeholder is gone.
"""

import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from nrt_operator.extender.answers import Answers
from nrt_operator.extender.autoscaling.node_marks import NodeMarks
from nrt_operator.extender.autoscaling.notices import Notices
from nrt_operator.extender.autoscaling.placeholders import Placeholders
from nrt_operator.extender.autoscaling.pools import Pools, label_keys, offered_by
from nrt_operator.extender.cache import Cache
from nrt_operator.model.autoscaling import PRESENT_LABEL
from nrt_operator.scheduling.groups import kind_of
from nrt_operator.scheduling.new_nodes import NewNodes, Pool, plan_new_nodes
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.node_selection import NodeTraits
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.snapshot import Snapshot
from nrt_operator.service.clock import Clock
from nrt_operator.service.time_slices import TimeSlices

_COMING_FOR = 900.0
"""As long as the Cluster Autoscaler waits for a node."""
_TIME_TO_SCHEDULE = 45.0
"""By then the scheduler has tried each waiting pod on a new node."""
_TIME_TO_SETTLE = 5.0
"""By then a node's object shows what its Node does."""
_DROPPED_FOR = _KEPT_IDLE_FOR = 3600.0
_MOST_PODS = 1000


class WaitingPod(NamedTuple):
    """One for which we have no zone, and which is not about to get one by preemption."""

    pod: PodInfo
    nodes: Callable[[], Iterable[str]]
    """Gives those that passed the scheduler's own rules."""


class NodeRequests:
    """It asks for the `most` nodes at one time."""

    def __init__(
        self,
        cache: Cache,
        answers: Answers,
        pools: Pools,
        placeholders: Placeholders,
        marks: NodeMarks,
        notices: Notices,
        clock: Clock,
        most: int,
    ) -> None:
        self._cache, self._answers, self._pools, self._placeholders = cache, answers, pools, placeholders
        self._marks, self._notices, self._clock, self._most = marks, notices, clock, most
        self._fresh_since: dict[str, float] = {}
        """The nodes that have an object and are ready, each with when we saw it become so, or change while idle."""
        self._idle: dict[str, object] = {}
        """Those of them without pinned pods, each with what else decides whether it takes one."""
        self._coming: dict[str, Pool] = {}
        self.awaited: set[str] = set()
        """The new nodes that waiting pods are counting on, such as a group's first."""
        self._dropped: dict[tuple[Pool, Hashable], float] = {}
        """By the pool and a pod's shape, until when it is not asked for."""

    async def reconcile(self, waiting: Sequence[WaitingPod]) -> None:
        """Raises ApiError."""
        now, waiting = self._clock.now(), sorted(waiting, key=lambda each: -each.pod.priority)[:_MOST_PODS]
        self._dropped = {key: until for key, until in self._dropped.items() if until > now}
        # A node that joins or gets ready during the pass must not be taken for one that was of no use.
        nodes = dict(self._cache.nodes.items) if waiting else {}
        await self._note_ready(nodes)
        pods, used = await self._without_room(waiting)
        self.awaited = {name for name in used & nodes.keys() if _is_young(nodes[name], _KEPT_IDLE_FOR)}
        if not pods:
            self._coming = {}
            await self._placeholders.reduce_to({})
            return
        templates = await self._pools.templates(label_keys(pods))
        overdue = {name: pool for name, pool in self._coming.items() if name in nodes and not _is_young(nodes[name])}
        self._coming = await self._coming_nodes(nodes, used, templates)
        await self._drop_useless(pods, templates, overdue, self._idle.keys() - used - self._coming.keys())
        plan = NewNodes([(pool, replace(templates[pool][0], name=name)) for name, pool in self._coming.items()])
        coming, slices = Counter(self._coming.values()), TimeSlices(self._clock)
        pods = list(filter(self._still_waits, pods))
        await slices.finish(plan_new_nodes(plan, pods, templates, self._most, self._is_dropped))
        # A node that is coming takes up one placeholder in the autoscaler's count, so that one must stay.
        wanted = {
            pool: count if count > coming[pool] else min(count, self._placeholders.count(pool))
            for pool, count in Counter(pool for pool, _ in plan.nodes).items()
        }
        if not await self._placeholders.reduce_to(wanted):
            await self._label_present_nodes(nodes, [pool for pool, count in wanted.items() if count])
            await self._placeholders.extend_to(wanted)
            if templates or not any(map(_is_young, nodes.values())):  # else a first node is about to show its kind
                await self._notices.planned(pods, plan, wanted)

    async def _note_ready(self, nodes: Mapping[str, NodeTraits]) -> None:
        cache, slices, now = self._cache, TimeSlices(self._clock), self._clock.now()
        fresh_since, idle = {}, dict[str, object]()
        for name, traits in nodes.items():
            if name in cache.objects.items and not traits.is_starting:
                if _is_idle(node := cache[name]):
                    idle[name] = traits.taints, traits.unschedulable, traits.allocatable, _is_known(node)
                has_changed = name in idle and idle[name] != self._idle.get(name)
                fresh_since[name] = now if has_changed else self._fresh_since.get(name, now)
            if slices.is_over:
                await slices.pause()
        self._fresh_since, self._idle = fresh_since, idle

    def _still_waits(self, pod: PodInfo) -> bool:
        return pod.uid not in self._cache.assumed and self._cache.unbound(pod) is not None

    async def _without_room(self, waiting: Sequence[WaitingPod]) -> tuple[list[PodInfo], set[str]]:
        """The pods that are left once those for which a present node has room have taken it, and those nodes."""
        snapshot, slices, left, used = Snapshot(self._cache), TimeSlices(self._clock), [], set()
        fresh = [name for name, since in self._fresh_since.items() if self._clock.now() < since + _TIME_TO_SCHEDULE]
        homes: dict[Hashable, list[str]] = {}
        for pod, passed in waiting:
            if (kind := kind_of(pod)) not in homes:
                homes[kind] = list(dict.fromkeys([*fresh, *passed()]))
            while homes[kind]:
                if slices.is_over:
                    await slices.pause()
                if not self._answers.shortage(pod, name := homes[kind][-1]) and self._takes(snapshot[name], pod):
                    if self._still_waits(pod):
                        snapshot.add(snapshot[name].with_pod(pod))
                    used.add(name)
                    break
                homes[kind].pop()
            else:
                left.append(pod)
        return left, used

    def _takes(self, node: NodeInfo, pod: PodInfo) -> bool:
        if node.obstacle(pod) or node.has_rival_of(pod) or not node.has_totals(pod):
            return False
        return self._answers.protection.lets_go(pod, node, node.judge_managers(pod))

    def _is_dropped(self, pool: Pool, pod: PodInfo) -> bool:
        return (pool, pod.shape.essence) in self._dropped

    async def _coming_nodes(
        self, nodes: Mapping[str, NodeTraits], used: Collection[str], templates: Mapping[Pool, Sequence[NodeInfo]]
    ) -> dict[str, Pool]:
        """Those that have joined lately, and are not yet like the others of their pool."""
        slices, coming = TimeSlices(self._clock), {}
        for name, traits in nodes.items():
            if slices.is_over:
                await slices.pause()
            is_ready = name in self._fresh_since
            is_at_work = name in used or (is_ready and name not in self._idle)
            if is_at_work or PRESENT_LABEL in traits.labels or traits.unschedulable or traits.is_leaving:
                continue
            pools = [pool for pool in templates if pool.has(traits) and set(pool.taints) <= set(traits.taints)]
            if pools and _is_young(traits):
                pool = min(pools, key=lambda pool: len(pool.taints))
                is_settled = is_ready and self._clock.now() > self._fresh_since[name] + _TIME_TO_SETTLE
                if not (is_settled and _is_complete(self._cache[name], pool, templates[pool][0])):
                    coming[name] = pool
        return coming

    async def _drop_useless(
        self, pods: Sequence[PodInfo], templates: Collection[Pool], overdue: Mapping[str, Pool], idle: Iterable[str]
    ) -> None:
        """A pool does not help a pod that waits beside an idle node of it, or if its new node never got ready."""
        slices, evidence = TimeSlices(self._clock), dict[Pool, NodeInfo]()
        for name in idle:
            if slices.is_over:
                await slices.pause()
            if (node := self._cache[name]).traits and _is_known(node) and _is_idle(node):
                evidence |= {pool: node for pool in templates if pool.has(node.traits) and _is_open(node.traits, pool)}
        for pod in {kind_of(pod): pod for pod in pods}.values():
            if slices.is_over:
                await slices.pause()
            useless = {pool: each.name for pool, each in evidence.items() if _has_failed(each, pod)}
            for pool, name in (useless | {pool: name for name, pool in overdue.items()}).items():
                if not self._is_dropped(pool, pod) and self._still_waits(pod):
                    self._dropped[pool, pod.shape.essence] = self._clock.now() + _DROPPED_FOR
                    await self._notices.dropped(pod, pool, name)

    async def _label_present_nodes(self, nodes: Mapping[str, NodeTraits], pools: Collection[Pool]) -> None:
        for name, traits in nodes.items():
            if (
                PRESENT_LABEL not in traits.labels
                and name not in self._coming
                and any(pool.has(traits) for pool in pools)
            ):
                await self._marks.write(name, lambda: {"labels": {PRESENT_LABEL: "true"}})


def _has_failed(idle: NodeInfo, pod: PodInfo) -> bool:
    """Pods that pin nothing may have taken its totals, which says nothing of its kind."""
    return not idle.obstacle(pod) and idle.has_totals(pod)


def _is_young(node: NodeTraits, seconds: float = _COMING_FOR) -> bool:
    return node.created_at is not None and time.time() < node.created_at.timestamp() + seconds


def _is_open(node: NodeTraits, pool: Pool) -> bool:
    """Whether only its pool's taints keep pods from it."""
    barring = {taint for taint in node.taints if taint.effect != "PreferNoSchedule"}
    return not node.unschedulable and barring <= set(pool.taints)


def _is_complete(node: NodeInfo, pool: Pool, template: NodeInfo) -> bool:
    """False while a network plugin has yet to remove its taint, say, or a device plugin to start."""
    has_devices = offered_by(template.traits) <= offered_by(node.traits)
    return bool(node.traits and _is_open(node.traits, pool)) and has_devices and _is_known(node)


def _is_known(node: NodeInfo) -> bool:
    return bool((state := node.report.state) and not state.missing.problem) and node.is_reported


def _is_idle(node: NodeInfo) -> bool:
    return not node.reservations and all(pod.stays_on_node or pod.finished or not pod.may_pin for pod in node.pods)
