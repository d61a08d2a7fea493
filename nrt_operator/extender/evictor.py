"""Carries out a preemption with the same writes that kube-scheduler makes for one."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.informer import Informer, key_of, version_of
from nrt_operator.cluster.kinds import DISRUPTION_BUDGETS, PODS, Kind, field_equals
from nrt_operator.cluster.leases import micro_time
from nrt_operator.extender.cache import Cache
from nrt_operator.extender.metrics import ExtenderMetrics
from nrt_operator.model.schema import Json
from nrt_operator.scheduling.budgets import Budgets, disruption_budget
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.victims import Preemption
from nrt_operator.service.clock import Clock
from nrt_operator.service.health import Health
from nrt_operator.service.pacing import TokenBucket

log = logging.getLogger(__name__)

_EVICTIONS_AT_ONCE, _BETWEEN_EVICTIONS = 50, 0.2
_EVENTS = Kind("events.k8s.io", "v1", "events")


class Evictor:
    """A call that fails gives a warning, and raises nothing.

    `is_leading` is asked before each write. `is_settled` says whether our copy of the cluster may be acted on.
    """

    def __init__(
        self,
        cluster: Cluster,
        cache: Cache,
        metrics: ExtenderMetrics,
        health: Health,
        clock: Clock,
        *,
        is_leading: Callable[[], bool],
        is_settled: Callable[[], bool],
    ) -> None:
        self._cluster, self._cache, self._metrics, self._health = cluster, cache, metrics, health
        self._is_leading, self._is_settled = is_leading, is_settled
        self.budget_informer = Informer(DISRUPTION_BUDGETS, disruption_budget, self._budget_changed)
        self._budgets: Budgets | None = None
        self._pace = TokenBucket(_EVICTIONS_AT_ONCE, _BETWEEN_EVICTIONS, clock)
        self.one_at_a_time = asyncio.Lock()
        """Held from the search for victims until their room is reserved."""

    @property
    def budgets(self) -> Budgets:
        self._budgets = self._budgets or Budgets(self.budget_informer.items.values())
        return self._budgets

    @property
    def delay(self) -> float:
        """Seconds until the rate of our own evictions allows another."""
        return self._pace.wait()

    def count(self, pod: PodInfo, plan: Preemption, by: str, *, is_our_own: bool) -> None:
        """Notes a preemption. It `is_our_own` unless kube-scheduler has proposed that node."""
        self._pace.spend(len(plan.victims) * is_our_own)
        self._metrics.preemptions.labels(by).inc()
        self._metrics.victims.inc(len(plan.victims))
        log.info("%s preempts %s on %s", pod.key, ", ".join(str(each.key) for each in plan.victims), plan.node)

    async def is_current(self, pod: PodInfo, node: str) -> bool:
        """Whether our copies of the pod, of the node's pods and of its object are what the API server has now."""
        with self._warning():
            return await self._is_current(pod, node) and self._is_settled()
        return False

    async def carry_out(self, pod: PodInfo, plan: Preemption) -> None:
        """Evicts the victims, and nominates the node."""
        with self._warning():
            await asyncio.gather(*(self._evict(victim, pod) for victim in plan.victims))
            if plan.victims:
                self.count(pod, plan, "extender", is_our_own=True)
            node = self._cache[plan.node]
            # kube-scheduler keeps a nomination only while a victim is terminating there.
            if (self._cache.unbound(pod) or pod).nominated_node != plan.node and (
                plan.victims or node.victims_below(pod)
            ):
                await self._nominate(pod, plan.node)
            nominated = (each.pod for each in node.reservations if each.pod.nominated_node == plan.node)
            for other in nominated if plan.victims else ():
                if other.priority < pod.priority:  # the scheduler must find it another place
                    await self._nominate(other, None)
            self._health.clear("preemption")

    async def clear_nomination(self, pod: PodInfo) -> None:
        with self._warning():
            await self._nominate(pod, None)

    def _budget_changed(self, *_: object) -> None:
        self._budgets = None

    @contextmanager
    def _warning(self) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            self._health.warn("preemption", f"pods cannot be preempted: {error}")

    async def _is_current(self, pod: PodInfo, node: str) -> bool:
        pods, objects = self._cache.pods, self._cache.objects
        own = await self._cluster.get(PODS.path(pod.name, pod.namespace))
        if own is None or own["metadata"]["uid"] != pod.uid or own["spec"].get("nodeName"):
            return False
        if own["metadata"].get("deletionTimestamp"):
            return False
        bound = await self._cluster.items(PODS.path(), fields=field_equals("spec.nodeName", node), metadata_only=True)
        named = field_equals("metadata.name", node)
        published = await self._cluster.items(objects.kind.path(), fields=named, metadata_only=True)
        return (
            all(pods.version(key_of(body)) >= version_of(body) for body in (own, *bound))
            and {each.uid for each in self._cache[node].pods} <= {body["metadata"]["uid"] for body in bound}
            and all(objects.version(node) >= version_of(body) for body in published)
        )

    async def _evict(self, victim: PodInfo, preemptor: PodInfo) -> None:
        """The victim gets its own grace period."""
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": f"{preemptor.scheduler}: preempting to accommodate a higher priority pod",
            "lastTransitionTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        }
        path = PODS.path(victim.name, victim.namespace)
        patch = {"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}}
        is_there = await self._write(lambda: self._cluster.merge_by_key(f"{path}/status", patch))
        if is_there and await self._write(lambda: self._cluster.delete(path, {"uid": victim.uid})):
            with suppress(ApiError):  # as for kube-scheduler, a lost Event stops nothing
                await self._cluster.create(_EVENTS.path(namespace=victim.namespace), _event(victim, preemptor))

    async def _nominate(self, pod: PodInfo, node: str | None) -> None:
        patch = {"metadata": {"uid": pod.uid}, "status": {"nominatedNodeName": node}}
        await self._write(lambda: self._cluster.patch(f"{PODS.path(pod.name, pod.namespace)}/status", patch))

    async def _write(self, write: Callable[[], Awaitable[object]]) -> bool:
        """False if the pod is gone, or is another of the same name."""
        if not self._is_leading():
            raise ApiError("the scheduler beside this extender no longer leads")
        try:
            await write()
        except ApiError as error:
            if error.status not in (404, 409, 422):
                raise
            return False
        return True


def _event(victim: PodInfo, preemptor: PodInfo) -> Json:
    def reference(pod: PodInfo) -> Json:
        return {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}

    return {
        "metadata": {"name": f"{victim.name[:230].rstrip('.-')}.{time.time_ns():x}"},
        "eventTime": micro_time(),
        "type": "Normal",
        "reason": "Preempted",
        "action": "Preempting",
        "note": f"Preempted by pod {preemptor.uid} on node {victim.node}",
        "regarding": reference(victim),
        "related": reference(preemptor),
        "reportingController": preemptor.scheduler,
        "reportingInstance": f"{preemptor.scheduler[:100]}-extender",
    }
