"""Nodes with their pods, as a simulation changes them. The shapes follow the Cluster Autoscaler's."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from nrt_operator.admission.demand import Demand
from nrt_operator.admission.kubelet import finished
from nrt_operator.admission.node import NodeState
from nrt_operator.admission.reading import read_state
from nrt_operator.admission.verdict import Verdict, judge
from nrt_operator.errors import InputError
from nrt_operator.model.pod import Pod
from nrt_operator.model.schema import Json
from nrt_operator.nrt.topology import Topology


@dataclass(frozen=True, eq=False)
class PodInfo:
    pod: Pod
    body: Json = field(default_factory=dict)
    claims: tuple[Json, ...] = ()
    """The ResourceClaims that it names."""

    @cached_property
    def demand(self) -> Demand:
        return Demand.of(self.pod)


@dataclass(frozen=True, slots=True)
class NodeInfo:
    topology: Topology
    """As it was read. `state` alone follows the pods that are placed."""
    state: NodeState | InputError
    node: Json | None = None
    pods: tuple[PodInfo, ...] = ()
    """Those that were read. The object's figures count all of the node's pods, read or not."""
    slices: tuple[Json, ...] = ()
    placed: Mapping[PodInfo, int] = field(default_factory=dict)
    """How many copies of each pod the simulation has added."""

    @classmethod
    def of(
        cls, topology: Topology, node: Json | None = None, pods: Iterable[PodInfo] = (), slices: Iterable[Json] = ()
    ) -> Self:
        try:
            state: NodeState | InputError = read_state(topology)
        except InputError as error:
            state = error
        return cls(topology, state, node, tuple(pods), tuple(slices))

    @property
    def name(self) -> str:
        return self.topology.name

    def judge(self, pod: PodInfo) -> Verdict:
        return Verdict.unknown(str(self.state)) if isinstance(self.state, InputError) else judge(self.state, pod.demand)


class Snapshot:
    """A fork costs nothing, whatever the number of nodes: it holds only those that change."""

    def __init__(self, nodes: Iterable[NodeInfo] = ()) -> None:
        self._nodes = ChainMap({node.name: node for node in nodes})

    def __iter__(self) -> Iterator[NodeInfo]:
        return iter(self._nodes.values())

    def __getitem__(self, name: str) -> NodeInfo:
        return self._nodes[name]

    def add(self, node: NodeInfo) -> None:
        self._nodes[node.name] = node

    def place(self, pod: PodInfo, name: str) -> Verdict:
        """Adds the pod to the node if its kubelet would admit it."""
        node = self._nodes[name]
        verdict = node.judge(pod)
        if verdict.outcome:
            placed = {**node.placed, pod: node.placed.get(pod, 0) + 1}
            self.add(replace(node, state=finished(verdict.outcome, pod.demand), placed=placed))
        return verdict

    def fork(self) -> None:
        self._nodes = self._nodes.new_child()

    def revert(self) -> None:
        """Undoes all changes since the last fork that is still open."""
        if len(self._nodes.maps) == 1:
            raise RuntimeError("there is no fork to revert")
        self._nodes = self._nodes.parents
