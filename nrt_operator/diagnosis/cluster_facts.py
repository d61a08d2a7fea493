"""What has been read of a cluster, reduced to what the checks need."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from nrt_operator.diagnosis import caches
from nrt_operator.diagnosis.containers import containers_in_object
from nrt_operator.diagnosis.kai import Shard
from nrt_operator.diagnosis.pods import PodFacts, parse_time
from nrt_operator.diagnosis.schedulers import Cache, CachingScheduler, SchedulerPod, cache_in
from nrt_operator.errors import InputError, NrtError
from nrt_operator.model.node import Node
from nrt_operator.model.schema import Json, labels_of, metadata_of
from nrt_operator.nrt import names
from nrt_operator.nrt.counted_pods import CountedPods
from nrt_operator.nrt.decoded import Decoded, decode
from nrt_operator.nrt.fingerprint import InformerMode
from nrt_operator.nrt.pinning import exclusive_to_scheduler
from nrt_operator.nrt.topology import Topology
from nrt_operator.text.printable import quoted, suggestion
from nrt_operator.text.selector import parse_selector


class MissingKind(NamedTuple):
    """A kind that could not be listed, or that the files lack."""

    plural: str
    cause: str
    fix: str


class UnreadableBody(NamedTuple):
    """One Node, pod or other object that could not be parsed."""

    name: str
    error: InputError


class Webhook(NamedTuple):
    """The chart's MutatingWebhookConfiguration."""

    created: datetime | None
    exempt_namespaces: Collection[str]


@dataclass
class ClusterFacts:
    """What has been read of a cluster. It takes each kind's bodies one at a time, and keeps little of most."""

    informer_mode: InformerMode
    """The mode in which fingerprints are checked if no caching scheduler is found."""
    crd: str | NrtError | None = None
    """The version that is served, or why none is. None if the API server was not asked."""
    read_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    """When the Leases were read."""
    bodies: dict[str, Json] = field(default_factory=dict)
    topologies: dict[str, Topology] = field(default_factory=dict)
    nodes: dict[str, Node] = field(default_factory=dict)
    leases: dict[str, Json] = field(default_factory=dict)
    pods: PodFacts = field(default_factory=PodFacts)
    schedulers: list[CachingScheduler] | None = None
    hidden_schedulers: list[SchedulerPod] = field(default_factory=list)
    """The schedulers whose configuration could not be read."""
    shards: list[Shard] | None = None
    omissions: list[MissingKind | UnreadableBody] = field(default_factory=list)
    controller_leases: list[Json] | None = None
    """The controllers' own Leases, or None if they were not looked for."""
    scheduler_leases: dict[tuple[str, str], Json | None] = field(default_factory=dict)
    """By namespace and name, those Leases of the chart's scheduler that could be read. None if it does not exist."""
    has_events: bool = False
    """Whether the Events of rejected pods were read."""
    webhook: Webhook | None = None
    server_minor: int | None = None
    """The API server's minor version, if it was asked."""
    _by_name: dict[str, tuple[Decoded, CountedPods | None]] = field(default_factory=dict)

    def add_object(self, body: Json) -> None:
        name = str(metadata_of(body).get("name"))
        self.bodies[name] = body | {"metadata": metadata_of(body)}
        self._by_name.pop(name, None)
        with suppress(InputError):  # `check_validity` names the fault
            self.topologies[name] = Topology.from_wire(body, name)

    def add_node(self, body: Json) -> None:
        node = Node.parse(body, "a Node")
        self.nodes[node.name] = node

    def add_pod(self, body: Json) -> None:
        pod = self.pods.add(body, self.topologies)
        if (node := pod.node_name) in self.topologies and pod.phase == "Running":
            containers = containers_in_object(pod, *self.decoded(node))
            if containers is None and exclusive_to_scheduler(pod, self.topologies[node].devices):
                self.pods.unplaced[node] = self.pods.unplaced.get(node, 0) + 1
            for each in containers or ():
                if each.misalignment and not each.is_init:
                    self.pods.misaligned[f"{pod.key}/{each.name}"] = each.node, each.misalignment

    def decoded(self, name: str) -> tuple[Decoded, CountedPods | None]:
        if name not in self._by_name:
            node = decode(self.topologies[name])
            self._by_name[name] = node, node.counted_pods
        return self._by_name[name]

    def add_lease(self, body: Json) -> None:
        """Keeps an agent's or a controller's Lease. If a node has one in two namespaces, the newer counts."""
        if labels_of(body).get(names.LEASE_LABEL) == "agent":
            name = str(metadata_of(body).get("name"))
            self.leases[name] = max(body, self.leases.get(name, body), key=_renewal_of)
        elif labels_of(body).get(names.LEASE_LABEL) == "controller":
            self.controller_leases = [*(self.controller_leases or ()), body]

    def add_shard(self, body: Json) -> None:
        self.shards = [*(self.shards or ()), Shard.parse(body, "a SchedulingShard")]

    def add_all(self, add: Callable[[Json], None], bodies: Iterable[Json]) -> None:
        for body in bodies:
            try:
                add(body)
            except InputError as error:
                self.omissions.append(UnreadableBody(str(metadata_of(body).get("name")), error))

    def lacks(self, plural: str) -> bool:
        return any(isinstance(each, MissingKind) and each.plural == plural for each in self.omissions)

    def find_schedulers(self, config_maps: Mapping[tuple[str, str], Json]) -> None:
        """Finds the caching schedulers among the pods, from the ConfigMaps by namespace and name."""
        self.schedulers = []
        for pod in self.pods.schedulers:
            if not (body := pod.config_map and config_maps.get((pod.key.namespace, pod.config_map))):
                self.hidden_schedulers.append(pod)
            elif cache := cache_in(body):
                self.schedulers.append(CachingScheduler(pod, cache))

    def narrow(self, wanted: Collection[str], selector: str | None) -> None:
        """Drops all that is about nodes other than the chosen ones."""
        known = self.nodes.keys() | self.bodies.keys()
        if missing := [name for name in wanted if name not in known]:
            hint = suggestion(missing[0], known)
            raise InputError(f"there is no node {quoted(missing[0])}{hint}")
        chosen = parse_selector(selector)
        if not wanted and not chosen.requirements:
            return
        labels = {name: node.labels for name, node in self.nodes.items()}
        kept = {
            name
            for name in wanted or known
            if chosen.matches(labels.get(name, {}) | labels_of(self.bodies.get(name, {})))
        }
        for name in known - kept:
            for by_node in (self.bodies, self.topologies, self.nodes):
                by_node.pop(name, None)
        self.pods.rejections = {pod: each for pod, each in self.pods.rejections.items() if each.node in kept}
        self.pods.misaligned = {name: each for name, each in self.pods.misaligned.items() if each[0] in kept}
        self.pods.waiting, self.pods.refused = {}, {}

    def mismatches(self, among: Iterable[str]) -> dict[str, str]:
        """Of these nodes, those whose fingerprint a caching scheduler would not accept, each with the cause."""
        if self.lacks("pods"):
            return {}
        settings = {each.cache for each in self.schedulers or ()} or {Cache(informer_mode=self.informer_mode)}
        return {
            name: cause
            for name in among
            for cache in (settings if name in self.topologies else ())
            if (cause := caches.fingerprint_mismatch(self.topologies[name], self.pods.by_node.get(name, ()), cache))
        }


def _renewal_of(lease: Json) -> str:
    return str(lease["spec"].get("renewTime")) if isinstance(lease.get("spec"), dict) else ""


def newest_renewal(leases: Iterable[Json]) -> datetime | None:
    return max(filter(None, (parse_time(_renewal_of(lease)) for lease in leases)), default=None)
