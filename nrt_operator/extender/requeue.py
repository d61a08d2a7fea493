"""Has the scheduler try a waiting pod again when a node gains room for it.

The scheduler does not watch our objects, and would leave the pod for five minutes. Any update of the pod requeues it.
"""

import asyncio
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NoReturn

from nrt_operator.admission.node import NodeState
from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kinds import PODS
from nrt_operator.cluster.leases import micro_time
from nrt_operator.extender.answers import Answers
from nrt_operator.extender.cache import Cache
from nrt_operator.extender.node_view import judge_managers, with_pods
from nrt_operator.extender.records import PodRecord, Shape
from nrt_operator.nrt import names
from nrt_operator.service.clock import Clock
from nrt_operator.service.health import Health
from nrt_operator.service.pacing import TokenBucket

_BETWEEN_PASSES = 0.02
_LOOK_AGAIN = 1.0
"""A pod that was woken for a node's room may go elsewhere, and leave that room to the next."""


@dataclass(slots=True)
class _Waiting:
    pod: PodRecord
    nodes: frozenset[str] | None
    """Those that passed the scheduler's own plugins, or None if they are not known."""
    since: float
    writes: TokenBucket
    woken: bool = False


@lru_cache(maxsize=64)
def _shared(nodes: frozenset[str]) -> frozenset[str]:
    return nodes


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
    ) -> None:
        self._cluster, self._cache, self._answers = cluster, cache, answers
        self._health, self._clock, self._on_write = health, clock, on_write
        self._waiting: dict[str, _Waiting] = {}
        self._changed: set[str] = set()
        self._wake = asyncio.Event()
        self._writes = TokenBucket(burst=50, interval=0.05, clock=clock)

    @property
    def waits(self) -> list[float]:
        """For how many seconds each waiting pod has waited."""
        return [self._clock.now() - each.since for each in self._waiting.values()]

    def refused(self, pod: PodRecord, nodes: Collection[str] | None) -> None:
        """Notes that we have refused the pod on all these nodes."""
        writes = TokenBucket(burst=5, interval=10, clock=self._clock)
        waiting = self._waiting.setdefault(pod.uid, _Waiting(pod, None, self._clock.now(), writes))
        waiting.nodes, waiting.woken = None if nodes is None else _shared(frozenset(nodes)), False

    def left(self, uid: str) -> None:
        self._waiting.pop(uid, None)

    def forget_strangers(self) -> None:
        """Drops the pods that were bound or deleted just before they were refused."""
        for uid, waiting in list(self._waiting.items()):
            current = self._cache.pods.items.get(str(waiting.pod.key))
            if (not current or current.node or current.uid != uid) and self._clock.now() > waiting.since + 30:
                self.left(uid)

    def node_changed(self, name: str) -> None:
        if self._waiting:
            self._changed.add(name)
            self._wake.set()

    async def run(self) -> NoReturn:
        again: set[str] = set()
        again_at = 0.0
        while True:
            await self._clock.wait_for(self._wake, again_at - self._clock.now() if again else 60)
            self._wake.clear()
            started, nodes, self._changed = self._clock.now(), self._changed, set()
            if started >= again_at:
                nodes, again, again_at = nodes | again, set(), started + _LOOK_AGAIN
            chosen = list(self._choose(nodes, again))
            spent = self._clock.now() - started
            for waiting in chosen:
                await self._requeue(waiting)
            await self._clock.sleep(max(_BETWEEN_PASSES, 4 * spent))  # the verbs come first

    def _choose(self, nodes: Collection[str], again: set[str]) -> Iterator[_Waiting]:
        """The pods to wake, in the scheduler's order. `again` gains the nodes that have room for any waiting pod."""
        asleep = sorted(
            (each for each in self._waiting.values() if not each.woken),
            key=lambda each: (-each.pod.priority, each.since),
        )
        ordered, with_room = list(nodes), dict[tuple[Shape | None, int], list[str]]()
        left: dict[str, NodeState] = {}
        for waiting in asleep:
            pod = waiting.pod
            if (key := (pod.shape, pod.priority)) not in with_room or pod.nominated_node:
                answers = self._answers.for_pod(pod, ordered)
                with_room[key] = [name for name, answer in zip(ordered, answers, strict=True) if not answer.refusal]
            for name in [name for name in with_room[key] if waiting.nodes is None or name in waiting.nodes]:
                again.add(name)
                if waiting.writes.wait():
                    break
                if self._reserve(name, pod, left):
                    yield waiting
                    break
                with_room[key].remove(name)

    def _reserve(self, name: str, pod: PodRecord, left: dict[str, NodeState]) -> bool:
        """Takes the pod's room out of what is `left` of the node for this pass."""
        if name in left and pod.shape and not judge_managers(left[name], pod.shape.demand).admitted:
            return False
        if view := self._cache.view(name):
            left[name] = with_pods(left.get(name, view.expected), [pod])
        return True

    async def _requeue(self, waiting: _Waiting) -> None:
        await self._clock.sleep(self._writes.wait())
        pod = waiting.pod
        if pod.uid not in self._waiting:
            return
        self._writes.spend()
        waiting.writes.spend()
        waiting.woken = True
        # Through the status, which every scheduler may patch. The right to patch a pod would let us change its images.
        patch = {"metadata": {"annotations": {names.REQUEUE_ANNOTATION: micro_time()}}}
        try:
            await self._cluster.patch(f"{PODS.path(pod.name, pod.namespace)}/status", patch)
        except ApiError as error:
            if error.status == 404:
                self.left(pod.uid)
            else:
                waiting.woken = False
                self._health.warn("requeue", f"waiting pods are not requeued: {error}")
        else:
            self._on_write()
            self._health.clear("requeue")
