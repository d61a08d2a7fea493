"""Binds a pod only when the kubelet will admit it. This is where the promise is kept.

The kubelet admits pods in the order in which they reach it, and the order matters. So each node takes one binding at a
time, and only once its object counts every pod that was bound there before.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.informer import version_of
from nrt_operator.cluster.kinds import PODS, field_equals
from nrt_operator.errors import NrtError
from nrt_operator.extender.answers import Answers
from nrt_operator.extender.cache import Cache
from nrt_operator.model.schema import Json
from nrt_operator.scheduling.node_info import OVERDUE
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.reservation import Cause, Reservation
from nrt_operator.service.clock import Clock

_IDLE = 1.0
"""A scheduler that has not called for this long may have been standing by while another one led."""
_USUAL_WATCH_LAG = 1.0
_UNCONFIRMED_FOR = 10.0
_WAIT_FOR_TOTALS = 0.2


class BindRefusedError(NrtError):
    """The pod stays unbound, though nothing is wrong. The scheduler tries it again."""


def _check_wanted(is_wanted: Callable[[], bool]) -> None:
    if not is_wanted():
        raise BindRefusedError("the scheduler no longer leads, or no longer waits for this binding")


class Binder:
    """Makes the Bindings. `watched` gives the resource version up to which the watch on pods has delivered."""

    def __init__(
        self, cluster: Cluster, cache: Cache, answers: Answers, timeout: float, clock: Clock, watched: Callable[[], int]
    ) -> None:
        self._cluster, self._cache, self._answers = cluster, cache, answers
        self._timeout, self._clock, self._watched = timeout, clock, watched
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._called_at = self._active_since = float("-inf")
        self._first_binding_version: int | None = None
        """The resource version of the first Binding that we have made since the scheduler became active."""

    def scheduler_called(self) -> None:
        now = self._clock.now()
        if now > self._called_at + _IDLE:
            self._active_since, self._first_binding_version = now, None
        self._called_at = now

    def pod_bound(self, pod: PodInfo) -> None:
        """Call when the informer first shows the pod as bound."""
        assumed = self._cache.assumed.get(pod.uid)
        if self._first_binding_version is None and assumed and assumed.since >= self._active_since:
            self._first_binding_version = self._cache.pods.version(str(pod.key))

    async def bind(self, pod: PodInfo, node: str, is_wanted: Callable[[], bool]) -> None:
        """Raises BindRefusedError, or ApiError. `is_wanted` says whether the scheduler still waits for the answer."""
        if pod.uid in self._cache.assumed:  # it must keep its room on the first node until that is settled
            raise BindRefusedError("the outcome of its last Binding is not known yet")
        if not self._cache.at_binding(node).pins(pod):
            await self.bind_unjudged(pod, node, is_wanted)
            return
        deadline, turn = self._clock.now() + self._timeout, self._turns.setdefault(node, asyncio.Lock())
        self._cache.reserve(node, Reservation(pod, Cause.BINDING, deadline))
        try:
            try:
                await asyncio.wait_for(turn.acquire(), self._timeout)
            except TimeoutError:
                raise BindRefusedError("the pods that are ahead of it there have not all been admitted yet") from None
            try:
                await self._catch_up(node)
                if not self._has_totals(pod, node):  # the scheduler may have seen the end of a pod before us
                    await self._clock.sleep(_WAIT_FOR_TOTALS)
                await self._wait_until_admissible(pod, node, deadline)
                if not self._has_totals(pod, node):
                    raise BindRefusedError("other pods have been bound there meanwhile, and leave too little")
                _check_wanted(is_wanted)
                if pod.uid in self._cache.assumed:
                    raise BindRefusedError("another call has bound it meanwhile")
                self._cache.assume(node, pod)
            finally:
                turn.release()
        finally:
            self._cache.release(node, pod.uid, Cause.BINDING)
        await self._post(pod, node)

    async def bind_unjudged(self, pod: PodInfo, node: str, is_wanted: Callable[[], bool]) -> None:
        """`bind` for a pod that pins nothing on the node."""
        _check_wanted(is_wanted)
        # A whole burst passes `filter` before its first pod is bound, so the totals that are kept need a second look.
        if node in self._cache.reserved and not pod.may_pin:
            if not (verdict := self._cache[node].judge_managers(pod)).admitted:
                raise BindRefusedError(verdict.reason)
            self._cache.assume(node, pod)
        await self._post(pod, node)

    async def confirm_assumed(self) -> None:
        """Asks about each binding whose outcome neither its answer nor the watch has told."""
        for pod, since in list(self._cache.assumed.values()):
            if self._clock.now() > since + _UNCONFIRMED_FOR:
                with suppress(ApiError):
                    if body := await self._cluster.get(PODS.path(pod.name, pod.namespace)):
                        self._apply(body)
                    if self._cache.assumed.get(pod.uid) == (pod, since):
                        self._cache.forget(pod.uid)

    async def _catch_up(self, node: str) -> None:
        """Reads the node's pods, unless the watch is known to have all that an earlier leader bound.

        That is known once the watch has shown a binding of our own, and for as long as it shows each within a second.
        """
        oldest = next(iter(self._cache.assumed.values()), None)
        is_lagging = oldest is not None and self._clock.now() > oldest.since + _USUAL_WATCH_LAG
        if self._first_binding_version is None or self._watched() < self._first_binding_version or is_lagging:
            for body in await self._cluster.items(PODS.path(), fields=field_equals("spec.nodeName", node)):
                self._apply(body)

    def _has_totals(self, pod: PodInfo, name: str) -> bool:
        """The scheduler has checked that, but another one may have bound a pod while this one waited for its turn."""
        totals = self._cache.at_binding(name).totals
        return totals is None or totals.has_totals(pod.demand)

    def _apply(self, body: Json) -> None:
        """A body that the watch has passed may be of a pod that it has since shown as deleted."""
        if version_of(body) > self._watched():
            self._cache.pods.apply(body)

    async def _wait_until_admissible(self, pod: PodInfo, name: str, deadline: float) -> None:
        while True:
            node, seconds = self._cache.at_binding(name), deadline - self._clock.now()
            if node.unreported:
                verdict, seconds = OVERDUE, 0 if node.is_overdue else seconds
            else:
                verdict, seconds = node.judge_managers(pod), min(self._cache.just_freed().get(name, 0), seconds)
            if verdict.admitted:
                return
            if seconds <= 0 or not await self._clock.wait_for(self._cache.next_change(name), seconds):
                if self._answers.refusal(pod, node, verdict):
                    raise BindRefusedError(verdict.reason)
                return

    async def _post(self, pod: PodInfo, node: str) -> None:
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
