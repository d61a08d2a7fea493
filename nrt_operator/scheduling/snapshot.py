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
from nrt_operator.admission.reasons import listed
from nrt_operator.admission.verdict import Verdict, judge
from nrt_operator.errors import InputError
from nrt_operator.model.pod import Pod
from nrt_operator.model.schema import Json, labels_of
from nrt_operator.model.versions import DRA_EXTENDED_RESOURCES
from nrt_operator.nrt.names import is_extended
from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.node_selection import NodeSelection, NodeTraits
from nrt_operator.text.documents import without_nulls

_DEVICE_CLASS = "deviceclass.resource.kubernetes.io/"


@dataclass(frozen=True, eq=False)
class PodInfo:
    """A pod, with what is worked out from it once for all nodes."""

    pod: Pod
    body: Json = field(default_factory=dict)
    claims: tuple[Json, ...] = ()
    """The ResourceClaims that it names."""
    selection: NodeSelection | None = None
    served_by_dra: frozenset[str] | None = None
    """The extended resources that a DeviceClass serves, or None if the DeviceClasses are not known."""

    @cached_property
    def demand(self) -> Demand:
        return Demand.of(self.pod)

    @cached_property
    def extended_resources(self) -> frozenset[str]:
        return frozenset(name for name in self.demand.totals if is_extended(name) or name.startswith(_DEVICE_CLASS))

    def demand_on(self, node: NodeState) -> Demand:
        """Its demand without the resources that it gets from DRA on this node."""
        served = self.from_dra(node)
        return self.demand.without(served) if served else self.demand

    def from_dra(self, node: NodeState) -> list[str]:
        """The scheduler prefers a device plugin's resource, where the node has that."""
        return sorted(
            name
            for name in self.extended_resources
            if (name.startswith(_DEVICE_CLASS) or name in (self.served_by_dra or ())) and not _lists(node, name)
        )


def _lists(node: NodeState, resource: str) -> bool:
    pool = node.devices.get(resource)
    return pool.any_healthy if pool else resource in node.totals


@dataclass(frozen=True, slots=True)
class NodeInfo:
    """A node: its object, the state of its kubelet's managers, and whatever else was read of it."""

    topology: Topology
    """As it was read. `state` alone follows the pods that are placed."""
    state: NodeState | InputError
    node: Json | None = None
    pods: tuple[PodInfo, ...] = ()
    """Those that were read. The object's figures count all of the node's pods, read or not."""
    slices: tuple[Json, ...] = ()
    placed: Mapping[PodInfo, int] = field(default_factory=dict)
    """How many copies of each pod the simulation has added."""
    traits: NodeTraits | None = None

    @classmethod
    def of(
        cls, topology: Topology, node: Json | None = None, pods: Iterable[PodInfo] = (), slices: Iterable[Json] = ()
    ) -> Self:
        try:
            state: NodeState | InputError = read_state(topology)
        except InputError as error:
            state = error
        return cls(topology, state, node, tuple(pods), tuple(slices), traits=traits_of(node, topology.name))

    @property
    def name(self) -> str:
        return self.topology.name

    def obstacle(self, pod: PodInfo) -> str | None:
        """Why the pod may not go here, whatever is free."""
        return pod.selection.obstacle(self.name, self.traits) if pod.selection else None

    def judge(self, pod: PodInfo) -> Verdict:
        """Whether the pod may go here, and the kubelet would admit it."""
        if obstacle := self.obstacle(pod):
            return Verdict(False, obstacle)
        if isinstance(state := self.state, InputError):
            return Verdict.unknown(str(state))
        verdict = judge(state, pod.demand_on(state))
        if pod.served_by_dra is None and (state.kubelet_minor or 0) >= DRA_EXTENDED_RESOURCES:
            absent = sorted(name for name in pod.extended_resources if not _lists(state, name))
            if absent and not verdict.admitted and judge(state, pod.demand.without(absent)).admitted:
                return Verdict.unknown(
                    f"the node lists no {listed(absent)}, but a DeviceClass may serve it through DRA"
                )
        return verdict


def traits_of(node: Json | None, name: str) -> NodeTraits | None:
    if node is None:
        return None
    parts = {"metadata": {"labels": labels_of(node)}, "spec": without_nulls(node.get("spec"))}
    return NodeTraits.parse(parts, f"Node {name}")


class Snapshot:
    """All nodes at one moment. A fork costs nothing, since it holds only the nodes that change."""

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
