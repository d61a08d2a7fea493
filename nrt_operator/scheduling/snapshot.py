"""All nodes at one moment, on which a plan can be tried and undone."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Self, cast

from nrt_operator.admission.verdict import Verdict
from nrt_operator.scheduling.counting import started_before
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.reservation import Reservation, nomination_of

_OVERDUE_AFTER = 10.0
"""Seconds from a pod's start, with room for clocks that differ a little."""


class Snapshot:
    """It never changes the mapping that it is given, and holds only the nodes that differ from it."""

    def __init__(self, nodes: Iterable[NodeInfo] | Mapping[str, NodeInfo] = ()) -> None:
        given = nodes if isinstance(nodes, Mapping) else {node.name: node for node in nodes}
        self._nodes = ChainMap({}, cast("MutableMapping[str, NodeInfo]", given))

    @classmethod
    def with_pods(cls, nodes: Iterable[NodeInfo], pods: Iterable[PodInfo], now: float, *, live: bool) -> Self:
        """Joins the nodes, as they were reported, with the pods that are bound or nominated to them.

        Saved files are not `live`: they may hold only some pods, and their age is unknown.
        """
        bound: dict[str | None, list[PodInfo]] = {}
        nominated: dict[str | None, list[Reservation]] = {}
        for pod in pods:
            bound.setdefault(pod.node, []).append(pod)
            if reservation := nomination_of(pod):
                nominated.setdefault(pod.nominated_node, []).append(reservation)
        joined = [node.with_bound_pods(bound.get(node.name, ()), now, complete=live) for node in nodes]
        for index, node in enumerate(joined if live else ()):
            if any(started_before(pod, now - _OVERDUE_AFTER) for pod in node.unreported):
                joined[index] = replace(node, is_overdue=True)
        return cls(node.with_reservations(nominated.get(node.name, ())) for node in joined)

    def __iter__(self) -> Iterator[NodeInfo]:
        return iter(self._nodes.values())

    def __getitem__(self, name: str) -> NodeInfo:
        return self._nodes[name]

    def is_repelled(self, pod: PodInfo) -> bool:
        """Whether the anti-affinity of some other pod may keep this one from a node."""
        return any(other.uid != pod.uid and other.repels(pod) for other in self._repelling)

    @cached_property
    def _repelling(self) -> list[PodInfo]:
        """Two pods for each anti-affinity, since one may be the pod that is asked about."""
        alike: dict[int, list[PodInfo]] = {}
        for pod in (pod for node in self for pod in node.pods if pod.repelled_pods and not pod.finished):
            alike.setdefault(id(pod.repelled_pods), []).append(pod)
        return [pod for pods in alike.values() for pod in pods[:2]]

    def add(self, node: NodeInfo) -> None:
        """Adds the node, or replaces the one that has its name."""
        self._nodes[node.name] = node

    def place(self, pod: PodInfo, name: str) -> Verdict:
        """Adds the pod to the node if its kubelet would admit it."""
        node = self._nodes[name]
        verdict = node.judge(pod)
        if verdict.outcome:
            self.add(node.with_pod(pod, verdict))
        return verdict

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undoes all changes at the end of the block."""
        self._nodes = self._nodes.new_child()
        try:
            yield
        finally:
            self._nodes = self._nodes.parents
