"""The kinds of node that can be asked for, each with what a fresh node of it would offer."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.kinds import field_equals
from nrt_operator.errors import InputError
from nrt_operator.extender.cache import Cache
from nrt_operator.inventory.objects import load_objects
from nrt_operator.inventory.templates import SavedCluster, fetch_node_info
from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.new_nodes import Pool
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.node_selection import HOSTNAME, PASSING_TAINTS, NodeTraits
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.scale_up import POOL_LABELS
from nrt_operator.scheduling.templates.sanitise import sanitise
from nrt_operator.service.clock import Clock
from nrt_operator.service.time_slices import TimeSlices

_TEMPLATE_LASTS = 600.0
_ENOUGH_TO_TELL = 3
_OF_ONE_CLOUD = set(POOL_LABELS) - {"node.kubernetes.io/instance-type"}


def saved_templates(path: Path | None) -> list[NodeInfo]:
    """Raises InputError unless the file holds what `template --all` prints."""
    if path is None:
        return []
    objects = load_objects([str(path)])
    for error in objects.errors:
        raise InputError(error)
    nodes = [SavedCluster(objects.others).node_info(topology) for topology in objects.topologies]
    for node in nodes:
        if node.traits is None or node.usage is None:
            cause = node.report.fault or "it lacks its Node"
            raise InputError(f"{path}: {node.name}: {cause}", "save it with `kubectl nrt template NODE --all`")
    return [sanitise(node, "new").node for node in nodes]


def label_keys(pods: Iterable[PodInfo]) -> list[str]:
    """The labels that tell pools apart for these pods."""
    selections = {id(each): each for pod in pods for each in (pod.selection, *pod.volume_selections) if each}
    return sorted({*POOL_LABELS, *(key for each in selections.values() for key in each.label_keys)} - {HOSTNAME})


def per_node_keys(keys: Iterable[str], nodes: Mapping[str, NodeTraits]) -> set[str]:
    """Those that name one node, as a local volume's label does. No new node would have the same value."""
    found = set()
    for key in (key for key in keys if key not in POOL_LABELS and not key.startswith("topology.kubernetes.io/")):
        values: dict[Hashable, list[str]] = {}
        labelled = {name: node.labels for name, node in nodes.items() if key in node.labels}
        for labels in labelled.values():
            values.setdefault(tuple(map(labels.get, POOL_LABELS)), []).append(labels[key])
        are_names = all(labels[key] in (name, labels.get(HOSTNAME)) for name, labels in labelled.items())
        are_distinct = all(len(set(each)) == len(each) for each in values.values())
        if labelled and (are_names or (are_distinct and max(map(len, values.values())) >= _ENOUGH_TO_TELL)):
            found.add(key)
    return found


def _without_labels(node: NodeInfo, keys: Collection[str]) -> NodeInfo:
    assert node.traits
    labels = {key: value for key, value in node.traits.labels.items() if key not in keys}
    return replace(node, traits=node.traits.model_copy(update={"labels": labels}))


def pool_of(node: NodeTraits, keys: Sequence[str]) -> Pool:
    """Nodes without an instance type are a pool too, for which a node that has one is no substitute."""
    labels = tuple((key, node.labels.get(key)) for key in keys if key in node.labels or key not in _OF_ONE_CLOUD)
    lasting = (taint for taint in node.taints if not taint.key.startswith(PASSING_TAINTS))
    return Pool(labels, tuple(sorted(lasting, key=str)))


def offered_by(node: NodeTraits | None) -> frozenset[str]:
    """The resources of which it has any."""
    return frozenset(name for name, amount in node.allocatable.items() if amount) if node else frozenset()


class Pools:
    """It reads one live node of each hardware. The `saved` templates serve for pools that have no node."""

    def __init__(self, cluster: Cluster, cache: Cache, saved: Collection[NodeInfo], clock: Clock) -> None:
        self._cluster, self._cache, self._saved, self._clock = cluster, cache, saved, clock
        self._fresh: dict[Hashable, tuple[NodeInfo, float]] = {}

    async def templates(self, keys: Sequence[str]) -> dict[Pool, list[NodeInfo]]:
        cache, slices, now = self._cache, TimeSlices(self._clock), self._clock.now()
        of_one_node = per_node_keys(keys, cache.nodes.items)
        keys = [key for key in keys if key not in of_one_node]
        examples: dict[Hashable, tuple[Pool, str]] = {}
        for name, report in list(cache.objects.items.items()):
            if (state := report.state) and not state.missing.problem and (traits := cache.nodes.items.get(name)):
                hardware = state.policy, state.scope, len(state.zones), bool(state.cpus), traits.allocatable.get("cpu")
                examples.setdefault((pool := pool_of(traits, keys), hardware), (pool, name))
            if slices.is_over:
                await slices.pause()
        self._fresh = {key: each for key, each in self._fresh.items() if now < each[1] + _TEMPLATE_LASTS}
        found: dict[Pool, list[NodeInfo]] = {}
        for kind, (pool, name) in examples.items():
            # A device plugin may start long after its node.
            key = kind, offered_by(cache.nodes.items.get(name))
            if key not in self._fresh and (fresh := await self._read(name)):
                self._fresh[key] = fresh, now
            if key in self._fresh:
                found.setdefault(pool, []).append(self._fresh[key][0])
        saved: dict[Pool, list[NodeInfo]] = {}
        for node in self._saved:
            assert node.traits
            saved.setdefault(pool_of(node.traits, keys), []).append(node)
        return {pool: [_without_labels(node, of_one_node) for node in each] for pool, each in (saved | found).items()}

    async def _read(self, name: str) -> NodeInfo | None:
        path, named = self._cache.objects.kind.path(), field_equals("metadata.name", name)
        for body in await self._cluster.items(path, fields=named):
            live = await fetch_node_info(self._cluster, Topology.from_wire(body, name))
            if live.usage and live.traits:
                return sanitise(live, "new").node
        return None
