"""Binds a pod only when the kubelet will admit it. This is where the promise is kept.

The kubelet admits pods in the order in which they reach it, and the order matters. So each node takes one binding at a
time, and only once its object counts every pod that was bound there before.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from nrt_operator.admission.verdict import Verdict
from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kinds import PODS, field_equals
from nrt_operator.errors import NrtError
from nrt_operator.extender.answers import OVERDUE, Answers
from nrt_operator.extender.cache import Cache
from nrt_operator.extender.counting import pins_on
from nrt_operator.extender.records import PodRecord, Shape
from nrt_operator.service.clock import Clock

_IDLE = 1.0
"""A scheduler that has not called for this long may have been standing by while another one led."""
_ECHO_WITHIN = 1.0
_UNCONFIRMED_FOR = 10.0


class BindRefusedError(NrtError):
    """The pod stays unbound, though nothing is wrong. The scheduler tries it again."""


class Binder:
    """Makes the Bindings. `watched` gives the resource version up to which the watch on pods has delivered."""

    def __init__(
        self, cluster: Cluster, cache: Cache, answers: Answers, timeout: float, clock: Clock, watched: Callable[[], int]
    ) -> None:
        self._cluster, self._cache, self._answers = cluster, cache, answers
        self._timeout, self._clock, self._watched = timeout, clock, watched
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._called_at = self._active_since = float("-inf")
        self._echo: int | None = None
        """The resource version of the first binding that we have made since the scheduler became active."""

    def scheduler_called(self) -> None:
        now = self._clock.now()
        if now > self._called_at + _IDLE:
            self._active_since, self._echo = now, None
        self._called_at = now

    def pod_bound(self, pod: PodRecord) -> None:
        """Call when the informer first shows the pod as bound."""
        assumed = self._cache.assumed.get(pod.uid)
        if self._echo is None and assumed and assumed[1] >= self._active_since:
            self._echo = self._cache.pods.version(str(pod.key))

    async def bind(self, pod: PodRecord, node: str, is_wanted: Callable[[], bool]) -> None:
        """Raises BindRefusedError, or ApiError. `is_wanted` says whether the scheduler still waits for the answer."""
        view = self._cache.view(node) if pod.shape else None
        if pod.shape is None or (view and not pins_on(view.published, pod.shape.demand)):
            await self._post(pod, node)
            return
        deadline, turn = self._clock.now() + self._timeout, self._turns.setdefault(node, asyncio.Lock())
        self._cache.enqueue(node, pod)
        try:
            try:
                await asyncio.wait_for(turn.acquire(), self._timeout)
            except TimeoutError:
                raise BindRefusedError("the pods that are ahead of it there have not all been admitted yet") from None
            try:
                await self._catch_up(node)
                await self._wait_until_admissible(pod.shape, node, deadline)
                if not is_wanted():  # another scheduler may lead by now
                    raise BindRefusedError("the scheduler no longer waits for this binding")
                self._cache.assume(node, pod)
            finally:
                turn.release()
        finally:
            self._cache.dequeue(node, pod)
        await self._post(pod, node)

    async def confirm_assumed(self) -> None:
        """Asks about each binding whose outcome neither its answer nor the watch has told."""
        for pod, since in list(self._cache.assumed.values()):
            if self._clock.now() > since + _UNCONFIRMED_FOR:
                with suppress(ApiError):
                    if body := await self._cluster.get(PODS.path(pod.name, pod.namespace)):
                        self._cache.pods.apply(body)
                    if self._cache.assumed.get(pod.uid) == (pod, since):
                        self._cache.forget(pod.uid)

    async def _catch_up(self, node: str) -> None:
        """Reads the node's pods, unless the watch is known to have all that an earlier leader bound.

        That is known once the watch has shown a binding of our own, and for as long as it shows each within a second.
        """
        oldest = next(iter(self._cache.assumed.values()), None)
        is_lagging = oldest is not None and self._clock.now() > oldest[1] + _ECHO_WITHIN
        if self._echo is None or self._watched() < self._echo or is_lagging:
            for body in await self._cluster.items(PODS.path(), fields=field_equals("spec.nodeName", node)):
                self._cache.pods.apply(body)

    async def _wait_until_admissible(self, shape: Shape, node: str, deadline: float) -> None:
        while True:
            verdict, may_change = self._verdict(shape, node)
            if verdict.admitted:
                return
            if not may_change or not await self._clock.wait_for(
                self._cache.next_change(node), deadline - self._clock.now()
            ):
                if self._answers.refusal(node, verdict):
                    raise BindRefusedError(verdict.reason)
                return

    def _verdict(self, shape: Shape, node: str) -> tuple[Verdict, bool]:
        """The verdict, and whether it is worth waiting for another."""
        if (view := self._cache.view(node)) is None:
            return Verdict.unknown(str(self._cache.record(node).fault)), False
        if view.uncounted:
            return OVERDUE, not self._cache.is_overdue(node)
        return view.verdict(view.published, shape.demand), bool(view.departed)

    async def _post(self, pod: PodRecord, node: str) -> None:
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid},
            "target": {"kind": "Node", "name": node},
        }
        try:
            await self._cluster.request("POST", f"{PODS.path(pod.name, pod.namespace)}/binding", body=binding)
        except ApiError as error:
            if 400 <= error.status < 500:  # after any other failure it may have landed
                self._cache.forget(pod.uid)
            if error.status in (404, 409):
                raise BindRefusedError("the pod has been deleted or bound meanwhile") from None
            raise
