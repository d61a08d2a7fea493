"""Pods that never run, each of which makes an autoscaler add one node."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from xxhash import xxh64_hexdigest

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kinds import PODS
from nrt_operator.extender.cache import Cache
from nrt_operator.model.autoscaling import PLACEHOLDER_LABEL, PLACEHOLDER_SCHEDULER, PRESENT_LABEL
from nrt_operator.model.schema import Json
from nrt_operator.scheduling.new_nodes import Pool
from nrt_operator.scheduling.node_selection import HOSTNAME
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.service.clock import Clock

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_IMAGINED_NODE = "cluster-autoscaler.kubernetes.io/template-node"
"""The Cluster Autoscaler's copy of a node has this label, beside all of the original's."""


def pool_id(pool: Pool) -> str:
    return xxh64_hexdigest(repr((pool.labels, [str(taint) for taint in pool.taints])).encode())[:10]


class Placeholders:
    """A placeholder's name follows from its pool and its number, so no restart or second leader can double one."""

    def __init__(
        self, cluster: Cluster, cache: Cache, namespace: str, clock: Clock, is_leading: Callable[[], bool]
    ) -> None:
        self._cluster, self._cache, self._namespace = cluster, cache, namespace
        self._clock, self._is_leading = clock, is_leading
        self._pods: dict[str, tuple[PodInfo, float]] = {}
        """By name, each with the time at which we first saw it."""

    @property
    def ages(self) -> list[float]:
        return [self._clock.now() - since for _, since in self._pods.values()]

    def count(self, pool: Pool) -> int:
        return sum(pod.labels[PLACEHOLDER_LABEL] == pool_id(pool) for pod, _ in self._pods.values())

    def pod_changed(self, old: PodInfo | None, new: PodInfo | None) -> None:
        if old and old.scheduler == PLACEHOLDER_SCHEDULER and old.namespace == self._namespace and not new:
            self._pods.pop(old.name, None)
        if (
            new
            and new.scheduler == PLACEHOLDER_SCHEDULER
            and new.namespace == self._namespace
            and PLACEHOLDER_LABEL in new.labels
        ):
            self._pods[new.name] = new, self._pods.get(new.name, (new, self._clock.now()))[1]

    async def reduce_to(self, wanted: Mapping[Pool, int]) -> bool:
        """Returns whether there were too many."""
        left, extra = {pool_id(pool): count for pool, count in wanted.items()}, []
        for pod, _ in sorted(self._pods.values(), key=lambda each: each[0].name):
            kind = pod.labels[PLACEHOLDER_LABEL]
            left[kind] = left.get(kind, 0) - 1
            extra += [pod] if left[kind] < 0 else []
        for pod in extra:
            self._check_leading()
            try:
                await self._cluster.delete(PODS.path(pod.name, pod.namespace), {"uid": pod.uid})
            except ApiError as error:
                if error.status != 404:
                    raise
        return bool(extra)

    async def extend_to(self, wanted: Mapping[Pool, int]) -> None:
        for pool, count in wanted.items():
            names = (f"placeholder-{pool_id(pool)}-{index}" for index in range(count))
            for name in [name for name in names if name not in self._pods][: max(count - self.count(pool), 0)]:
                self._check_leading()
                self._cache.pods.apply(
                    await self._cluster.create(PODS.path(namespace=self._namespace), _pod(name, pool))
                )
        for pod in [pod for pod, _ in self._pods.values() if not pod.is_unschedulable]:
            self._check_leading()
            path = f"{PODS.path(pod.name, pod.namespace)}/status"
            self._cache.pods.apply(await self._cluster.patch(path, {"status": {"conditions": [_unschedulable()]}}))

    def _check_leading(self) -> None:
        if not self._is_leading():
            raise ApiError("the scheduler beside this extender no longer leads", 409)


def _pod(name: str, pool: Pool) -> Json:
    """It requests nothing, so it adds no node to those that the waiting pods' own requests bring."""
    of_pool = [
        {"key": key, "operator": "DoesNotExist"} if value is None else {"key": key, "operator": "In", "values": [value]}
        for key, value in pool.labels
    ]
    is_new = {"key": PRESENT_LABEL, "operator": "DoesNotExist"}, {"key": _IMAGINED_NODE, "operator": "Exists"}
    others = {"matchExpressions": [{"key": PLACEHOLDER_LABEL, "operator": "Exists"}]}
    spec = {
        "schedulerName": PLACEHOLDER_SCHEDULER,
        "automountServiceAccountToken": False,
        "containers": [{"name": "placeholder", "image": "placeholder.invalid/never", "imagePullPolicy": "Never"}],
        "tolerations": [{"key": taint.key, "operator": "Exists", "effect": taint.effect} for taint in pool.taints],
        "affinity": {
            "nodeAffinity": {
                _REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [*of_pool, each]} for each in is_new]}
            },
            "podAntiAffinity": {_REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": others}]},
        },
    }
    return {"metadata": {"name": name, "labels": {PLACEHOLDER_LABEL: pool_id(pool)}}, "spec": spec}


def _unschedulable() -> Json:
    return {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": "This pod never runs. It asks the node autoscaler for a node.",
        "lastTransitionTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
