"""Which pods may be evicted to make room, by their owners, their priorities and the PodDisruptionBudgets."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from pydantic import AliasPath, Field

from nrt_operator.errors import InputError
from nrt_operator.model.pod import Owner, Pod, PodName
from nrt_operator.model.schema import Json, Value
from nrt_operator.scheduling.node_selection import CORDON, Expression, NodeSelection, Toleration
from nrt_operator.scheduling.snapshot import PodInfo
from nrt_operator.text.documents import without_nulls
from nrt_operator.text.printable import quoted

_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_UNMOVABLE_OWNERS = ("DaemonSet", "Node", "Job")
"""A static pod's owner is its Node. A Job counts a deleted pod as a failure, and may give up."""


class _LabelSelector(Value):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()


class DisruptionBudget(Value):
    """A PodDisruptionBudget."""

    namespace: str = Field("default", validation_alias=AliasPath("metadata", "namespace"))
    selector: _LabelSelector | None = Field(None, validation_alias=AliasPath("spec", "selector"))
    allowed: int = Field(0, validation_alias=AliasPath("status", "disruptionsAllowed"))

    def covers(self, labels: dict[str, str]) -> bool:
        """An empty selector covers every pod of the namespace, and a missing one covers none."""
        if self.selector is None:
            return False
        has_labels = self.selector.match_labels.items() <= labels.items()
        return has_labels and all(each.matches(labels) for each in self.selector.match_expressions)


class _PriorityClass(Value):
    name: str = Field(validation_alias=AliasPath("metadata", "name"))
    value: int = 0
    global_default: bool = False


class _PodHead(Value):
    """The few fields that decide whether a pod may move. They are far quicker to read than a whole Pod."""

    name: str = Field(validation_alias=AliasPath("metadata", "name"))
    namespace: str = Field("default", validation_alias=AliasPath("metadata", "namespace"))
    uid: str = Field("", validation_alias=AliasPath("metadata", "uid"))
    labels: dict[str, str] | None = Field(None, validation_alias=AliasPath("metadata", "labels"))
    owners: tuple[Owner, ...] | None = Field(None, validation_alias=AliasPath("metadata", "ownerReferences"))
    deleted_at: str | None = Field(None, validation_alias=AliasPath("metadata", "deletionTimestamp"))
    node: str | None = Field(None, validation_alias=AliasPath("spec", "nodeName"))
    priority: int | None = Field(None, validation_alias=AliasPath("spec", "priority"))
    claims: tuple[Json, ...] | None = Field(None, validation_alias=AliasPath("spec", "resourceClaims"))
    tolerations: tuple[Toleration, ...] | None = Field(None, validation_alias=AliasPath("spec", "tolerations"))
    phase: str | None = Field(None, validation_alias=AliasPath("status", "phase"))

    @property
    def comes_back(self) -> bool:
        """Whether a controller would make it again, and the cordon of its node would send it elsewhere."""
        owned = any(each.controller and each.kind not in _UNMOVABLE_OWNERS for each in self.owners or ())
        if any(each.tolerates(CORDON) for each in self.tolerations or ()):
            return False
        return owned and not self.deleted_at and self.phase not in ("Succeeded", "Failed")


@dataclass(frozen=True, eq=False)
class Movable:
    """A pod that its controller would make again on another node."""

    key: PodName
    uid: str
    priority: int
    budget: int | None
    """The position of its PodDisruptionBudget."""
    body: Json

    @cached_property
    def shape(self) -> str:
        """Equal for pods that fit on the same nodes, as the replicas of one workload do."""
        spec = self.body["spec"]
        containers = [
            [(each.get("resources"), each.get("restartPolicy")) for each in listed if isinstance(each, dict)]
            for listed in (spec.get("initContainers"), spec.get("containers"))
            if isinstance(listed, list)
        ]
        return repr(
            (
                containers,
                [spec.get(key) for key in ("resources", "overhead", "nodeSelector", "affinity", "tolerations")],
            )
        )

    @cached_property
    def info(self) -> PodInfo:
        """The pod that would replace it."""
        spec = without_nulls(self.body["spec"])
        try:
            selection = NodeSelection.of(spec).unbound()
            return PodInfo(Pod.parse({"spec": spec}, ""), {"spec": spec}, selection=selection)
        except InputError as error:
            raise InputError(f"Pod {self.key}: {error}") from None


class Evictions:
    """The cluster's movable pods, by node. Pods with DRA claims are left out, since we cannot tell where they fit."""

    def __init__(self, pods: Iterable[Json], budgets: Iterable[Json], priority_classes: Iterable[Json]) -> None:
        self._budgets = [DisruptionBudget.parse(without_nulls(body), "a PodDisruptionBudget") for body in budgets]
        self._classes = [_PriorityClass.parse(body, "a PriorityClass") for body in priority_classes]
        by_namespace: dict[str, list[int]] = {}
        for index, budget in enumerate(self._budgets):
            by_namespace.setdefault(budget.namespace, []).append(index)
        self._by_node: dict[str, list[Movable]] = {}
        for body in pods:
            head = _PodHead.parse(body, "a Pod")
            if not (head.node and head.comes_back) or head.claims:
                continue
            covering = [i for i in by_namespace.get(head.namespace, ()) if self._budgets[i].covers(head.labels or {})]
            if len(covering) <= 1:  # the API server never evicts a pod that has two
                pod = Movable(
                    PodName(head.namespace, head.name), head.uid, head.priority or 0, next(iter(covering), None), body
                )
                self._by_node.setdefault(head.node, []).append(pod)

    def movable(self, node: str, priority: int) -> list[Movable]:
        """The node's pods that a pod of this priority may displace."""
        return [pod for pod in self._by_node.get(node, ()) if pod.priority <= priority and self.allow([pod])]

    def allow(self, pods: Sequence[Movable]) -> bool:
        """Whether the PodDisruptionBudgets allow all of these to be down at once."""
        counts = Counter(pod.budget for pod in pods if pod.budget is not None)
        return all(count <= self._budgets[index].allowed for index, count in counts.items())

    def priority_of(self, pod: PodInfo) -> int:
        """The priority that the API server would give the pod."""
        if pod.pod.priority is not None:
            return pod.pod.priority
        if not (name := pod.body["spec"].get("priorityClassName")):
            return min((each.value for each in self._classes if each.global_default), default=0)
        known = _SYSTEM_PRIORITIES | {each.name: each.value for each in self._classes}
        if str(name) not in known:
            raise InputError(f"there is no PriorityClass {quoted(name)}", "create it, or save priorityclasses too")
        return known[name]
