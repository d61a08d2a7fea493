"""Which kinds of node a cluster has, and how many more of one it takes."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

from nrt_operator.admission.demand import is_extended, is_memory
from nrt_operator.admission.replicas import Share, spread
from nrt_operator.admission.snapshot import NodeInfo, PodInfo, Snapshot
from nrt_operator.model import names
from nrt_operator.model.errors import InputError

POOL_LABELS = (
    "node.kubernetes.io/instance-type",
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
    "karpenter.sh/nodepool",
)
_SETTINGS = (
    names.TOPOLOGY_OPTIONS,
    names.CPU_POLICY,
    names.CPU_OPTIONS,
    names.MEMORY_POLICY,
    names.CPU_CORES,
    names.RESERVED_CPUS,
)


@dataclass(frozen=True)
class NodeKind:
    example: NodeInfo
    nodes: int


@dataclass(frozen=True)
class Plan:
    """What adding nodes of one kind would do."""

    kind: NodeKind
    template: NodeInfo
    share: Share
    """Of one new node."""
    new_nodes: int | None
    """None if no number would do."""


def node_kinds(nodes: Iterable[NodeInfo], labels: Mapping[str, Mapping[str, str]]) -> list[NodeKind]:
    """`labels` are by node. The example is the one with least memory, so that no new node falls short of it."""
    alike: dict[Hashable, list[NodeInfo]] = {}
    for node in nodes:
        if not isinstance(node.state, InputError):
            alike.setdefault(_traits(node, labels.get(node.name, {})), []).append(node)
    return [NodeKind(min(group, key=_memory), len(group)) for group in alike.values()]


def _traits(node: NodeInfo, labels: Mapping[str, str]) -> Hashable:
    topology = node.topology
    hardware = frozenset(
        # Machines of one model differ by a few pages of memory.
        (zone.name, name, round(figures.allocatable / 2**30) if name == "memory" else figures.capacity)
        for zone in topology.zones
        for name, figures in zone.resources.items()
        if name == "cpu" or is_memory(name) or is_extended(name)
    )
    zoneless = frozenset() if isinstance(node.state, InputError) else frozenset(node.state.devices)
    settings = tuple(map(topology.attributes.get, _SETTINGS))
    return topology.policy, topology.scope, settings, hardware, zoneless, tuple(map(labels.get, POOL_LABELS))


def _memory(node: NodeInfo) -> tuple[float, str]:
    zones = (zone.resources["memory"] for zone in node.topology.zones if "memory" in zone.resources)
    return float(sum(figures.allocatable for figures in zones)), node.name


def plan(snapshot: Snapshot, kind: NodeKind, template: NodeInfo, pod: PodInfo, unplaced: int) -> Plan:
    """Nodes do not affect each other, so filling one new node tells how many it takes."""
    snapshot.fork()
    snapshot.add(template)
    share = spread(snapshot, pod, unplaced, [template.name])[template.name]
    snapshot.revert()
    return Plan(kind, template, share, -(-unplaced // share.count) if share.count else None)
