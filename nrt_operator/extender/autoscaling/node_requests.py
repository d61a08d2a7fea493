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
from nrt_operator.extender.autoscaling.pools import Pools, label_keys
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
_DROPPED_FOR = 3600.0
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
        self._judged_since: dict[str, float] = {}
        self._coming: dict[str, Pool] = {}
        self._dropped: dict[tuple[Pool, Hashable], float] = {}
        """By the pool and a pod's shape, until when it is not asked for."""

    async def reconcile(self, waiting: Sequence[WaitingPod]) -> None:
        """Raises ApiError."""
        now, waiting = self._clock.now(), sorted(waiting, key=lambda each: -each.pod.priority)[:_MOST_PODS]
        ready = (
            name
            for name, each in self._cache.nodes.items.items()
            if name in self._cache.objects.items and not each.is_starting
        )
        self._judged_since = {name: self._judged_since.get(name, now) for name in ready}
        self._dropped = {key: until for key, until in self._dropped.items() if until > now}
        if not (pods := await self._without_room(waiting)):
            await self._placeholders.reduce_to({})
            return
        templates = await self._pools.templates(label_keys(pods))
        await self._drop_useless(pods, templates)
        plan = NewNodes(self._coming_nodes(templates))
        coming, slices = Counter(pool for pool, _ in plan.nodes), TimeSlices(self._clock)
        for _ in plan_new_nodes(plan, pods, templates, self._most, self._is_dropped):
            if slices.is_over:
                await slices.pause()
        # A node that is coming takes up one placeholder in the autoscaler's count, so that one must stay.
        wanted = {
            pool: count if count > coming[pool] else min(count, self._placeholders.count(pool))
            for pool, count in Counter(pool for pool, _ in plan.nodes).items()
        }
        if not await self._placeholders.reduce_to(wanted):
            await self._label_present_nodes([pool for pool, count in wanted.items() if count])
            await self._placeholders.extend_to(wanted)
            await self._notices.planned(pods, plan, wanted)

    async def _without_room(self, waiting: Sequence[WaitingPod]) -> list[PodInfo]:
        """The pods that are left once those for which a present node has room have taken it."""
        snapshot, slices, left = Snapshot(self._cache), TimeSlices(self._clock), []
        new = [name for name, since in self._judged_since.items() if self._clock.now() < since + _TIME_TO_SCHEDULE]
        homes: dict[Hashable, list[str]] = {}
        for pod, passed in waiting:
            if (kind := kind_of(pod)) not in homes:
                homes[kind] = list(dict.fromkeys([*new, *passed()]))
            while homes[kind]:
                if slices.is_over:
                    await slices.pause()
                if not self._answers.shortage(pod, name := homes[kind][-1]) and self._takes(snapshot[name], pod):
                    snapshot.add(snapshot[name].with_pod(pod))
                    break
                homes[kind].pop()
            else:
                left.append(pod)
        return left

    def _takes(self, node: NodeInfo, pod: PodInfo) -> bool:
        if node.obstacle(pod) or node.has_rival_of(pod) or not node.has_totals(pod):
            return False
        return self._answers.protection.lets_go(pod, node, node.judge_managers(pod))

    def _is_new(self, name: str) -> bool:
        return self._clock.now() < self._judged_since.get(name, float("-inf")) + _TIME_TO_SCHEDULE

    def _is_dropped(self, pool: Pool, pod: PodInfo) -> bool:
        return (pool, pod.shape.essence) in self._dropped

    def _is_coming(self, name: str, traits: NodeTraits) -> bool:
        """Whether it has joined lately, and cannot take pods yet."""
        is_young = traits.created_at is not None and time.time() < traits.created_at.timestamp() + _COMING_FOR
        is_ready = name in self._cache.objects.items and not traits.is_starting
        return is_young and not is_ready and PRESENT_LABEL not in traits.labels and not traits.unschedulable

    def _coming_nodes(self, templates: Mapping[Pool, Sequence[NodeInfo]]) -> list[tuple[Pool, NodeInfo]]:
        nodes = [(name, traits) for name, traits in self._cache.nodes.items.items() if self._is_coming(name, traits)]
        pools = {name: next((pool for pool in templates if pool.has(traits)), None) for name, traits in nodes}
        self._coming = {name: pool for name, pool in pools.items() if pool}
        return [(pool, replace(templates[pool][0], name=name)) for name, pool in self._coming.items()]

    async def _drop_useless(self, pods: Sequence[PodInfo], templates: Collection[Pool]) -> None:
        """A pool does not help a pod that waits beside an idle node of it, or if its new node never got an object."""
        cache, slices, evidence = self._cache, TimeSlices(self._clock), {}
        for name, pool in self._coming.items():
            traits = cache.nodes.items.get(name)
            if traits and name not in cache.objects.items and not self._is_coming(name, traits):
                evidence[pool] = name, True
        for name, traits in list(cache.nodes.items.items()):
            if slices.is_over:
                await slices.pause()
            if name in cache.objects.items and not self._is_coming(name, traits) and _is_idle(cache[name]):
                evidence |= {pool: (name, False) for pool in templates if pool.has(traits) and not traits.unschedulable}
        for pod in {kind_of(pod): pod for pod in pods}.values():
            for pool, (name, is_broken) in evidence.items():
                node = cache[name]
                is_hopeful = self._is_new(name) and self._takes(node, pod)
                is_useless = is_broken or (
                    not (is_hopeful or node.obstacle(pod)) and node.has_totals(pod) and node.is_reported
                )
                if is_useless and not self._is_dropped(pool, pod):
                    self._dropped[pool, pod.shape.essence] = self._clock.now() + _DROPPED_FOR
                    await self._notices.dropped(pod, pool, name)

    async def _label_present_nodes(self, pools: Collection[Pool]) -> None:
        for name, traits in list(self._cache.nodes.items.items()):
            if (
                PRESENT_LABEL not in traits.labels
                and name not in self._coming
                and any(pool.has(traits) for pool in pools)
            ):
                await self._marks.write(name, lambda: {"labels": {PRESENT_LABEL: "true"}})


def _is_idle(node: NodeInfo) -> bool:
    return not node.reservations and all(pod.stays_on_node or pod.finished or not pod.may_pin for pod in node.pods)
