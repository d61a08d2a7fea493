"""How many more pods each topology domain may take under a pod's required spread constraints."""

from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy
from typing import Self

from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import PodInfo, SpreadConstraint


class Skews:
    """For each constraint, the pods that it matches in each domain, as kube-scheduler's PodTopologySpread counts."""

    def __init__(self) -> None:
        self._counts: dict[SpreadConstraint, Counter[str]] = {}

    def count(self, pod: PodInfo, nodes: Iterable[NodeInfo]) -> Iterator[None]:
        """Reads the pod's constraints. A node without room is a domain too. It yields after each node."""
        new = {each: Counter[str]() for each in pod.spread_constraints if each not in self._counts}
        self._counts |= new
        for node in nodes if new else ():
            if node.traits and pod.selection and pod.selection.selects(node.name, node.traits):
                labels = node.traits.labels
                pods = [each for each in node.pods if each.node and not (each.terminating or each.finished)]
                for rule, counts in new.items() if all(each.key in labels for each in new) else ():
                    alike = (each for each in pods if each.namespace == pod.namespace)
                    counts[labels[rule.key]] += sum(map(rule.matches, alike))
            yield

    def copy(self) -> Self:
        other = copy(self)
        other._counts = {rule: counts.copy() for rule, counts in self._counts.items()}
        return other

    def allows(self, pod: PodInfo, node: NodeInfo) -> bool:
        return all(
            counts[_domain(node, rule)] + rule.matches(pod) - min(counts.values()) <= rule.max_skew
            for rule in pod.spread_constraints
            if (counts := self._counts.get(rule))
        )

    def add(self, pod: PodInfo, node: NodeInfo) -> None:
        for rule, counts in self._counts.items():
            if _domain(node, rule) in counts:
                counts[_domain(node, rule)] += rule.matches(pod)


def _domain(node: NodeInfo, rule: SpreadConstraint) -> str:
    return node.traits.labels.get(rule.key, "") if node.traits else ""
