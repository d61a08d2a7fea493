"""Has the scheduler try a waiting pod again when a node gains room for it.

The scheduler does not watch our objects, and would leave the pod for five minutes. Any update of the pod requeues it.
"""

import asyncio
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kinds import PODS
from nrt_operator.cluster.leases import micro_time
from nrt_operator.extender.answers import Answers
from nrt_operator.extender.cache import LONGEST_WATCH_LAG, Cache
from nrt_operator.extender.node_sets import ALL_NODES, NodeIndex, NodeSet
from nrt_operator.nrt import names
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.snapshot import Snapshot
from nrt_operator.service.clock import Clock
from nrt_operator.service.health import Health
from nrt_operator.service.pacing import TokenBucket
from nrt_operator.service.time_slices import TimeSlices

_BETWEEN_PASSES = 0.02
_LOOK_AGAIN = 1.0
"""A pod that was woken for a node's room may go elsewhere, and leave that room to the next."""
_LONGEST_BACKOFF = 15.0
"""That of kube-scheduler, with some slack."""
_MOST_NODE_NAMES = 20_000
"""The names of nodes that have left keep their bits until there are this many."""


@dataclass(slots=True)
class _Waiting:
    pod: PodInfo
    since: float
    writes: TokenBucket
    nodes: NodeSet = 0
    """Those that passed the scheduler's own plugins."""
    needs_full_search: bool = False
    """Some of them may have room already, so it is not enough to look at those that change."""
    is_asleep: bool = True
    """False while the scheduler is about to try it, or is binding it."""
    woken_for: str | None = None
    woken_at: float = 0.0
    proposed: NodeSet = 0
    """Those on which the scheduler would preempt."""


class Requeuer:
    """Wakes no more pods than the room can take. One pod causes at most 5 writes at once, and then 6 a minute."""

    def __init__(
        self,
        cluster: Cluster,
        cache: Cache,
        answers: Answers,
        health: Health,
        clock: Clock,
        on_write: Callable[[], None],
        is_leading: Callable[[], bool],
    ) -> None:
        self._cluster, self._cache, self._answers = cluster, cache, answers
        self._health, self._clock, self._on_write = health, clock, on_write
        self._is_leading = is_leading
        self.would_preempt: Callable[[PodInfo, NodeInfo, bool], bool] = lambda *_: False
        """Whether the pod could preempt on the node, given whether the scheduler has proposed that node."""
        self._waiting: dict[str, _Waiting] = {}
        self._index = NodeIndex()
        self._changed: set[str] = set()
        self._retries: dict[str, float] = {}
        """By UID, when to wake a pod whose preemption had to wait."""
        self._again: set[str] = set()
        self._wake = asyncio.Event()
        self._writes = TokenBucket(burst=50, interval=0.05, clock=clock)

    @property
    def waits(self) -> list[float]:
        """For how many seconds each waiting pod has waited."""
        return [self._clock.now() - each.since for each in self._waiting.values()]

    def waiting_for(self, seconds: float) -> Iterator[tuple[PodInfo, Callable[[], Iterator[str]]]]:
        """The pods that have waited so long, each with a way to get the nodes that passed the scheduler's plugins."""
        for each in self._waiting.values():
            if self._clock.now() > each.since + seconds:
                yield each.pod, partial(self._names_in, each.nodes)

    def _names_in(self, nodes: NodeSet) -> Iterator[str]:
        return iter(self._cache) if nodes == ALL_NODES else (name for name, _ in self._index.members(nodes))

    def refused(self, pod: PodInfo, nodes: Collection[str] | None, *, needs_full_search: bool) -> None:
        """Notes that we have refused the pod on all these nodes. None stands for nodes that are not known."""
        waiting = self._asleep(pod)
        waiting.nodes = ALL_NODES if nodes is None else self._index.set_of(nodes)
        waiting.proposed, waiting.needs_full_search = ALL_NODES if nodes is None else 0, needs_full_search
        if needs_full_search:
            self._wake.set()

    def refused_preemption(self, pod: PodInfo, nodes: Collection[str]) -> None:
        """Notes that the pod waits after the scheduler has proposed victims on these nodes."""
        self._asleep(pod).proposed = self._index.set_of(nodes)

    def retry_in(self, uid: str, seconds: float) -> None:
        """Has the pod woken then, whatever changes."""
        self._retries[uid] = self._clock.now() + seconds
        self._wake.set()

    def _asleep(self, pod: PodInfo) -> _Waiting:
        writes = TokenBucket(burst=5, interval=10, clock=self._clock)
        waiting = self._waiting.setdefault(pod.uid, _Waiting(pod, self._clock.now(), writes))
        waiting.pod, waiting.is_asleep = pod, True
        return waiting

    def passed(self, uid: str) -> None:
        """Notes that the scheduler has been offered a node for the pod."""
        if waiting := self._waiting.get(uid):
            waiting.is_asleep = False

    def woken_for(self, uid: str) -> str | None:
        """The node that had room for the pod when it was last woken."""
        return self._waiting[uid].woken_for if uid in self._waiting else None

    def is_on_its_way(self, uid: str) -> bool:
        """Whether the pod has been woken for a node with room, and may still be sitting out its back-off."""
        waiting = self._waiting.get(uid)
        is_woken = waiting and waiting.woken_for and not waiting.is_asleep
        return bool(waiting and is_woken and self._clock.now() < waiting.woken_at + _LONGEST_BACKOFF)

    def drop(self, uid: str) -> None:
        self._waiting.pop(uid, None)

    def drop_all(self) -> None:
        self._waiting.clear()

    def drop_bound_or_deleted(self) -> None:
        """The watch may have shown the end of a pod's wait just before we refused the pod."""
        for uid, waiting in list(self._waiting.items()):
            if not self._cache.unbound(waiting.pod) and self._clock.now() > waiting.since + LONGEST_WATCH_LAG:
                self.drop(uid)

    def node_changed(self, name: str) -> None:
        if self._waiting:
            self._changed.add(name)
            self._wake.set()

    async def run(self) -> NoReturn:
        again_at = 0.0
        while True:
            await self._clock.wait_for(self._wake, again_at - self._clock.now() if self._again or self._retries else 60)
            self._wake.clear()
            started, changed, self._changed = self._clock.now(), self._changed, set()
            if started >= again_at:
                changed, self._again, again_at = changed | self._again, set(), started + _LOOK_AGAIN
            if len(self._index) > max(_MOST_NODE_NAMES, 2 * len(self._cache)):
                self._index = NodeIndex()
                for waiting in self._waiting.values():
                    waiting.nodes = waiting.proposed = ALL_NODES
            await self._wake_those_that_fit(changed)
            await self._wake_those_due()
            # The verbs come first.
            await self._clock.sleep(max(_BETWEEN_PASSES, min(4 * (self._clock.now() - started), _LOOK_AGAIN)))

    async def _wake_those_that_fit(self, changed_nodes: Collection[str]) -> None:
        """Goes in the scheduler's order, and takes each woken pod's room from what is left for the next."""
        asleep = [each for each in self._waiting.values() if each.is_asleep]
        asleep.sort(key=lambda each: (-each.pod.priority, each.since))
        changed, snapshot = self._index.set_of(changed_nodes), Snapshot(self._cache)
        everywhere = self._index.set_of(self._cache) if any(each.needs_full_search for each in asleep) else 0
        without_room: dict[Hashable, NodeSet] = {}
        reserving = {uid for each in self._cache.reserved.values() for uid, _ in each}
        slices = TimeSlices(self._clock, rest=0.01)
        for waiting in asleep:
            pod, nodes = waiting.pod, changed | everywhere if waiting.needs_full_search else changed
            waiting.needs_full_search = False
            has_own_room = pod.volume_claims or pod.uid in reserving
            alike = pod.shape, pod.priority, pod.owner_kind, has_own_room and pod.uid
            for name, as_set in self._index.members(nodes & waiting.nodes & ~without_room.setdefault(alike, 0)):
                if slices.is_over:
                    await slices.pause()
                if self._answers.shortage(pod, name) or self._answers.on_node(pod, snapshot[name]).refusal:
                    without_room[alike] |= as_set
                    continue
                self._again.add(name)
                if not waiting.writes.wait():
                    snapshot.add(snapshot[name].with_pod(pod))
                    await self._requeue(waiting, name)
                    break
            if waiting.is_asleep and pod.may_preempt and self._cache.has_pods_below(pod.priority):
                await self._look_for_victims(waiting, nodes & (waiting.nodes | waiting.proposed), slices)

    async def _look_for_victims(self, waiting: _Waiting, nodes: NodeSet, slices: TimeSlices) -> None:
        for name, as_set in self._index.members(nodes) if waiting.pod.uid not in self._retries else ():
            if slices.is_over:
                await slices.pause()
            if self.would_preempt(waiting.pod, self._cache[name], bool(as_set & waiting.proposed)):
                self._retries[waiting.pod.uid] = self._clock.now()
                return

    async def _wake_those_due(self) -> None:
        for uid in [uid for uid, due in self._retries.items() if due <= self._clock.now()]:
            waiting = self._waiting.get(uid)
            if not (waiting and waiting.writes.wait()):
                self._retries.pop(uid, None)
                if waiting:
                    await self._requeue(waiting, None)

    async def _requeue(self, waiting: _Waiting, node: str | None) -> None:
        await self._clock.sleep(self._writes.wait())
        pod = waiting.pod
        if pod.uid not in self._waiting or not waiting.is_asleep or not self._is_leading():
            return
        self._writes.spend()
        waiting.writes.spend()
        waiting.is_asleep, waiting.woken_for, waiting.woken_at = False, node, self._clock.now()
        # Through the status, which every scheduler may patch. The right to patch a pod would let us change its images.
        patch = {"metadata": {"annotations": {names.REQUEUE_ANNOTATION: micro_time()}}}
        try:
            await self._cluster.patch(f"{PODS.path(pod.name, pod.namespace)}/status", patch)
        except ApiError as error:
            if error.status == 404:
                self.drop(pod.uid)
            else:
                waiting.is_asleep = True
                self._health.warn("requeue", f"waiting pods are not requeued: {error}")
        else:
            self._on_write()
            self._health.clear("requeue")
