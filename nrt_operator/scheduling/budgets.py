"""PodDisruptionBudgets, as preemption and the Eviction API each read them."""

from collections import Counter
from collections.abc import Iterable, Sequence

from pydantic import AliasPath, Field

from nrt_operator.model.schema import Json, Value
from nrt_operator.scheduling.node_selection import LabelSelector
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.text.documents import without_nulls


class DisruptionBudget(Value):
    """A PodDisruptionBudget."""

    name: str = Field("", validation_alias=AliasPath("metadata", "name"))
    namespace: str = Field("default", validation_alias=AliasPath("metadata", "namespace"))
    selector: LabelSelector | None = Field(None, validation_alias=AliasPath("spec", "selector"))
    allowed: int = Field(0, validation_alias=AliasPath("status", "disruptionsAllowed"))
    disrupted: dict[str, str] = Field({}, validation_alias=AliasPath("status", "disruptedPods"))
    """The pods that `allowed` counts as evicted already."""


def disruption_budget(body: Json) -> DisruptionBudget:
    return DisruptionBudget.parse(without_nulls(body), "a PodDisruptionBudget")


class Budgets:
    """All of a cluster's."""

    def __init__(self, budgets: Iterable[DisruptionBudget] = ()) -> None:
        self._by_namespace: dict[str, list[DisruptionBudget]] = {}
        for budget in budgets:
            self._by_namespace.setdefault(budget.namespace, []).append(budget)

    def covering(self, pod: PodInfo) -> list[DisruptionBudget]:
        """For the Eviction API. An empty selector covers every pod of the namespace, and a missing one covers none."""
        budgets = self._by_namespace.get(pod.namespace, ())
        labels = pod.labels if budgets else {}
        return [each for each in budgets if each.selector and each.selector.matches(labels)]

    def broken_by(self, victims: Sequence[PodInfo]) -> set[str]:
        """The UIDs of the victims that exceed a budget, in this order. Preemption ignores empty selectors."""
        used: Counter[int] = Counter()
        breaking = set()
        for pod in victims:
            for budget in self.covering(pod):
                if budget.selector and not budget.selector.is_empty and pod.name not in budget.disrupted:
                    used[id(budget)] += 1
                    if used[id(budget)] > budget.allowed:
                        breaking.add(pod.uid)
        return breaking
