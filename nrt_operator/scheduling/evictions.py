"""Which pods may be evicted to make room, by their owners, their priorities and the PodDisruptionBudgets."""

from collections.abc import Iterable, Iterator, Sequence

from pydantic import AliasPath, Field

from nrt_operator.errors import InputError
from nrt_operator.model.pod import Owner
from nrt_operator.model.schema import Json, Value
from nrt_operator.scheduling.budgets import Budgets, disruption_budget
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.node_selection import CORDON, Toleration
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.text.printable import quoted

_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_UNMOVABLE_OWNERS = ("DaemonSet", "Node", "Job")
"""A static pod's owner is its Node. A Job counts a deleted pod as a failure, and may give up."""


class _PriorityClass(Value):
    name: str = Field(validation_alias=AliasPath("metadata", "name"))
    value: int = 0
    global_default: bool = False


class _PodHead(Value):
    """The few fields that decide whether a pod may move. They are far quicker to read than a whole Pod."""

    owners: tuple[Owner, ...] | None = Field(None, validation_alias=AliasPath("metadata", "ownerReferences"))
    claims: tuple[Json, ...] | None = Field(None, validation_alias=AliasPath("spec", "resourceClaims"))
    tolerations: tuple[Toleration, ...] | None = Field(None, validation_alias=AliasPath("spec", "tolerations"))

    @property
    def comes_back(self) -> bool:
        """Whether a controller would make it again, and the cordon of its node would send it elsewhere."""
        owned = any(each.controller and each.kind not in _UNMOVABLE_OWNERS for each in self.owners or ())
        return owned and not any(each.tolerates(CORDON) for each in self.tolerations or ())


class Evictions:
    """Says which pods may be moved. Pods with DRA claims may not, since we cannot tell where they fit."""

    def __init__(self, budgets: Iterable[Json], priority_classes: Iterable[Json]) -> None:
        self._classes = [_PriorityClass.parse(body, "a PriorityClass") for body in priority_classes]
        self.budgets = Budgets(map(disruption_budget, budgets))

    def movable(self, node: NodeInfo, priority: int) -> Iterator[PodInfo]:
        """The node's pods that a pod of this priority may displace."""
        for pod in node.pods:
            if pod.priority > priority or pod.terminating or pod.finished:
                continue
            head = _PodHead.parse(pod.details.body, f"Pod {pod.key}")
            # The API server never evicts a pod that has two budgets.
            if head.comes_back and not head.claims and len(self.budgets.covering(pod)) <= 1 and self.allow([pod]):
                yield pod

    def allow(self, pods: Sequence[PodInfo]) -> bool:
        """Whether the PodDisruptionBudgets allow all of these movable pods to be down at once."""
        budgets = [budget for pod in pods for budget in self.budgets.covering(pod)]
        return all(sum(other is budget for other in budgets) <= budget.allowed for budget in budgets)

    def priority_of(self, pod: PodInfo) -> int:
        """The priority that the API server would give the pod."""
        if pod.details.pod.priority is not None:
            return pod.priority
        if not (name := pod.details.body["spec"].get("priorityClassName")):
            return min((each.value for each in self._classes if each.global_default), default=0)
        known = _SYSTEM_PRIORITIES | {each.name: each.value for each in self._classes}
        if str(name) not in known:
            raise InputError(f"there is no PriorityClass {quoted(name)}", "create it, or save priorityclasses too")
        return known[name]
