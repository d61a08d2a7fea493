"""Which kinds of node a cluster has, and how many more of one it takes."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nrt_operator.admission.masks import Mask
from nrt_operator.admission.node import NodeState
from nrt_operator.errors import InputError
from nrt_operator.nrt import names
from nrt_operator.nrt.names import is_extended, is_memory
from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.node_selection import HOSTNAME, PASSING_TAINTS, NodeTraits
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.replicas import NodeReplicas, spread
from nrt_operator.scheduling.snapshot import Snapshot

TEMPLATE_PREFIX = "template-node-for-"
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
    names.MEMORY_GROUPS_ENFORCED,
    names.CPU_CORES,
    names.RESERVED_CPUS,
)


@dataclass(frozen=True)
class NodeKind:
    """Nodes that are alike, with one of them as the example."""

    example: NodeInfo
    nodes: int


@dataclass(frozen=True)
class ScaleUp:
    """What adding nodes of one kind would do."""

    kind: NodeKind
    template: NodeInfo
    per_node: NodeReplicas
    """What one new node would take."""
    new_nodes: int | None
    """None if no number would do."""


class _Devices(NamedTuple):
    """A node's device-plugin devices, healthy or not."""

    totals: frozenset[tuple[str, int]]
    located: frozenset[tuple[tuple[str, Mask], int]]
    """By resource and place. Short of the totals if some are in unknown zones."""

    @classmethod
    def of(cls, state: NodeState) -> "_Devices":
        totals = Counter(dict(state.missing.unlocated))
        located: dict[tuple[str, Mask], int] = {}
        for name, pool in state.devices.items():
            totals[name] += sum(pool.known)
            located |= {(name, place): count for place, count in zip(pool.places, pool.known, strict=True) if count}
        return cls(frozenset(totals.items()), frozenset(located.items()))

    def could_be(self, other: "_Devices") -> bool:
        return self.totals == other.totals and Counter(dict(self.located)) <= Counter(dict(other.located))


def is_template(node: NodeInfo) -> bool:
    """Whether it is the saved output of `template`, which shows a kind of node and takes no pods."""
    return node.name.startswith(TEMPLATE_PREFIX)


def node_kinds(nodes: Iterable[NodeInfo], label_keys: Collection[str] = ()) -> list[NodeKind]:
    """Groups nodes that have the same hardware, settings, pool, taints and values of these labels.

    The example has least memory, so that no new node falls short of it.
    A node with devices in unknown zones joins a kind that it could be, and is not its example.
    """
    keys = sorted({*POOL_LABELS, *label_keys} - {HOSTNAME})
    alike: dict[Hashable, dict[_Devices, list[NodeInfo]]] = {}
    for node in nodes:
        if node.report.state and not isinstance(state := node.state, InputError):
            traits = _traits(node.topology, state), _pool(node.traits or NodeTraits(), keys)
            alike.setdefault(traits, {}).setdefault(_Devices.of(state), []).append(node)
    return [kind for by_devices in alike.values() for kind in _kinds(by_devices)]


def _kinds(by_devices: Mapping[_Devices, Sequence[NodeInfo]]) -> list[NodeKind]:
    sizes: Counter[_Devices] = Counter()
    for devices in sorted(by_devices, key=lambda each: -sum(count for _, count in each.located)):
        sizes[next(filter(devices.could_be, sizes), devices)] += sum(
            not is_template(each) for each in by_devices[devices]
        )
    return [NodeKind(min(by_devices[devices], key=_memory), size) for devices, size in sizes.items()]


def _pool(node: NodeTraits, label_keys: Sequence[str]) -> Hashable:
    taints = frozenset(str(each) for each in node.taints if not each.key.startswith(PASSING_TAINTS))
    return taints, tuple(map(node.labels.get, label_keys))


def _traits(topology: Topology, state: NodeState) -> Hashable:
    """All but the device-plugin devices."""
    hardware = frozenset(
        # Machines of one model differ by a few pages of memory.
        (zone.name, name, round(figures.allocatable / 2**30) if name == "memory" else figures.capacity)
        for zone in topology.zones
        for name, figures in zone.resources.items()
        if name == "cpu" or is_memory(name) or (is_extended(name) and name not in state.devices)
    )
    counted = frozenset(filter(is_extended, state.totals.keys() - state.devices.keys()))
    settings = tuple(map(topology.attributes.get, _SETTINGS))
    return topology.policy, topology.scope, settings, hardware, counted


def _memory(node: NodeInfo) -> tuple[float, str]:
    zones = (zone.resources["memory"] for zone in node.topology.zones if "memory" in zone.resources)
    return float(sum(figures.allocatable for figures in zones)), node.name


def plan_scale_up(kind: NodeKind, template: NodeInfo, pod: PodInfo, unplaced: int) -> ScaleUp:
    """Nodes do not affect each other, so filling one new node tells how many it takes."""
    taken = spread(Snapshot([template]), pod, unplaced, [template.name])[template.name]
    return ScaleUp(kind, template, taken, -(-unplaced // taken.count) if taken.count else None)
