"""Which running pods may safely be evicted, and what takes the place of one that is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from pydantic import AliasPath, Field

from nrt_operator.errors import InputError
from nrt_operator.model.schema import Json, Value
from nrt_operator.scheduling.budgets import Budgets
from nrt_operator.scheduling.node_selection import (
    CORDON,
    OTHERS_ANTI_AFFINITY,
    Toleration,
    selection_like,
    unjudged_fields,
)
from nrt_operator.scheduling.pod_info import PodInfo, claim_names
from nrt_operator.scheduling.snapshot import Snapshot
from nrt_operator.scheduling.volumes import Volume
from nrt_operator.text.documents import without_nulls

_REPLACING_OWNERS = ("ReplicaSet", "ReplicationController", "StatefulSet")
"""Other owners may count an eviction as a failure, as a Job does, or may never make the pod again."""
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_DO_NOT_EVICT = (
    "karpenter.sh/do-not-disrupt",
    "karpenter.sh/do-not-evict",
    "descheduler.alpha.kubernetes.io/prefer-no-eviction",
)


class _PodHead(Value):
    """The few fields that decide whether a pod may move. They are far quicker to read than a whole Pod."""

    annotations: dict[str, str] = Field({}, validation_alias=AliasPath("metadata", "annotations"))
    restart_policy: str = Field("Always", validation_alias=AliasPath("spec", "restartPolicy"))
    claims: tuple[Json, ...] = Field((), validation_alias=AliasPath("spec", "resourceClaims"))
    tolerations: tuple[Toleration, ...] = Field((), validation_alias=AliasPath("spec", "tolerations"))
    volumes: tuple[Json, ...] = Field((), validation_alias=AliasPath("spec", "volumes"))

    @property
    def forbidding_annotation(self) -> str | None:
        if self.annotations.get(_SAFE_TO_EVICT) == "false":
            return _SAFE_TO_EVICT
        return next((key for key in _DO_NOT_EVICT if self.annotations.get(key, "false") != "false"), None)

    @property
    def local_volume(self) -> str | None:
        """One whose data would be lost, unless the pod says in the Cluster Autoscaler's way that it may be."""
        disposable = self.annotations.get(f"{_SAFE_TO_EVICT}-local-volumes", "").split(",")
        for volume in () if self.annotations.get(_SAFE_TO_EVICT) == "true" else self.volumes:
            is_on_disk = isinstance(empty := volume.get("emptyDir"), dict) and not empty.get("medium")
            if (is_on_disk or "hostPath" in volume or "ephemeral" in volume) and volume.get("name") not in disposable:
                return str(volume.get("name"))
        return None


class Evictions:
    """It needs each pod's body. `volumes` are the PersistentVolumes, or None if they are not known."""

    def __init__(self, budgets: Budgets, volumes: Iterable[Volume] | None = None) -> None:
        self.budgets = budgets
        self._volumes: Mapping[str, Volume] = {each.claim: each for each in volumes or ()}

    def obstacle(self, pod: PodInfo, priority: int) -> str | None:
        """Why the pod should not be moved for one of this priority, as the rest of a sentence about it."""
        return next(self._obstacles(pod, priority), None)

    def allow(self, pods: Sequence[PodInfo]) -> bool:
        """Whether the Eviction API lets all of these pods be down at once. It never evicts a pod with two budgets."""
        covering = [self.budgets.covering(pod) for pod in pods]
        budgets = [budget for each in covering for budget in each]
        is_within = all(sum(other is budget for other in budgets) <= budget.allowed for budget in budgets)
        return is_within and all(len(each) <= 1 for each in covering)

    def replacement(self, pod: PodInfo) -> PodInfo:
        """The pod that its controller would make in its place."""
        try:
            selection = selection_like(pod.details.body["spec"])
        except InputError as error:
            raise InputError(f"Pod {pod.key}: {error}") from None
        volumes = (self._volumes.get(claim) for claim in self._claims(pod))
        confining = tuple(filter(None, (each and each.selection for each in volumes)))
        return pod._replace(node=None, selection=selection, volume_selections=confining)

    def unjudged(self, pod: PodInfo, snapshot: Snapshot) -> list[str]:
        """What else can keep its replacement from a node."""
        spec = without_nulls(pod.details.body["spec"])
        has_known_volumes = self._volumes.keys() >= set(self._claims(pod)) and not _has_ephemeral_volume(spec)
        named = [each for each in unjudged_fields(spec) if each != "persistent volumes" or not has_known_volumes]
        more = {"DRA claims": spec.get("resourceClaims"), OTHERS_ANTI_AFFINITY: snapshot.is_repelled(pod)}
        return [*named, *(name for name, applies in more.items() if applies)]

    def _claims(self, pod: PodInfo) -> list[str]:
        spec = pod.details.body["spec"]
        lasting = [each for each in spec.get("volumes") or () if not each.get("ephemeral")]
        return [f"{pod.namespace}/{name}" for name in claim_names(pod.name, {"volumes": lasting})]

    def _obstacles(self, pod: PodInfo, priority: int) -> Iterator[str]:
        if pod.owner_kind is None:
            yield "has no owner that would make it again"
        elif pod.owner_kind not in _REPLACING_OWNERS:
            yield f"belongs to a {pod.owner_kind}, which is not known to make it again on another node"
        if pod.priority > priority:
            yield "has a higher priority"
        head = _PodHead.parse(without_nulls(_head_of(pod.details.body)), f"Pod {pod.key}")
        if head.restart_policy != "Always":
            yield f"runs only once, by its restartPolicy {head.restart_policy}"
        if annotation := head.forbidding_annotation:
            yield f"has the annotation {annotation}"
        if volume := head.local_volume:
            yield f"would lose the local data in its volume {volume}"
        if head.claims:
            yield "has DRA claims, so we cannot tell where it fits"
        if not self._volumes.keys() >= set(self._claims(pod)):
            yield "has a PersistentVolume that was not read, and may be tied to the node"
        if any(each.tolerates(CORDON) for each in head.tolerations):
            yield "tolerates a cordon, so it could come straight back"
        if not self.allow([pod]):
            yield "has a PodDisruptionBudget that allows no eviction now"


def _head_of(body: Json) -> Json:
    spec = {key: body["spec"].get(key) for key in ("restartPolicy", "resourceClaims", "tolerations", "volumes")}
    return {"metadata": {"annotations": body["metadata"].get("annotations")}, "spec": spec}


def _has_ephemeral_volume(spec: Json) -> bool:
    return any("ephemeral" in each for each in spec.get("volumes", ()))
