"""Whether a Deployment's rolling update would stall for lack of room."""

from contextlib import suppress
from typing import NamedTuple

from nrt_operator.errors import InputError
from nrt_operator.model.schema import Json, metadata_of
from nrt_operator.scheduling.node_selection import LabelSelector
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.replicas import spread
from nrt_operator.scheduling.snapshot import Snapshot


class Rollout(NamedTuple):
    """A Deployment's settings for a rolling update. Each limit is a number or a percentage."""

    namespace: str | None
    selector: LabelSelector
    max_surge: object
    max_unavailable: object
    existing: int = 0
    """Its pods by its status, for when they cannot be listed."""

    def needs_spare_room(self, replicas: int) -> bool:
        """Whether it may end no old pod before a new one runs. The surge is rounded up, and the other limit down."""
        return _hundredths(self.max_surge, replicas) > 0 and _hundredths(self.max_unavailable, replicas) < 100

    def running(self, snapshot: Snapshot) -> int:
        pods = (pod for node in snapshot for pod in node.pods if pod.owner_kind == "ReplicaSet")
        live = (
            pod for pod in pods if self.namespace in (None, pod.namespace) and not (pod.finished or pod.terminating)
        )
        return sum(not self.selector.is_empty and self.selector.matches(pod.labels) for pod in live) or self.existing


def rollout_of(deployment: Json) -> Rollout | None:
    """None for the strategy Recreate, and for settings that the API server would refuse."""
    with suppress(AttributeError, TypeError, ValueError, InputError):
        spec = deployment["spec"]
        if (strategy := spec.get("strategy", {})).get("type") != "Recreate":
            limits = [strategy.get("rollingUpdate", {}).get(key, "25%") for key in ("maxSurge", "maxUnavailable")]
            selector, existing = LabelSelector.parse(spec.get("selector", {}), ""), deployment.get("status", {})
            rollout = Rollout(
                metadata_of(deployment).get("namespace"),
                selector,
                limits[0],
                limits[1],
                int(existing.get("readyReplicas", 0)),
            )
            rollout.needs_spare_room(1)
            return rollout
    return None


def _hundredths(limit: object, replicas: int) -> int:
    text = str(limit)
    return int(text.removesuffix("%")) * (replicas if text.endswith("%") else 100)


def would_stall(
    snapshot: Snapshot, pod: PodInfo, rollout: Rollout, replicas: int, added: int | None, admitting: int
) -> bool:
    """Whether all its replicas fit, and not one more. `added` replaces its count, and `admitting` nodes take one."""
    running = rollout.running(snapshot)
    missing = max(replicas - running, 0) if added is None else added
    if admitting > missing or not running + missing or not rollout.needs_spare_room(running + missing):
        return False
    with snapshot.trial():
        placed = spread(snapshot, pod, missing + 1, [node.name for node in snapshot])
    return sum(each.count for each in placed.values()) == missing
