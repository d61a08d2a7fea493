"""The facts that have been read of a cluster, and all the checks on them."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from nrt_operator.diagnosis import caches, limits, objects, programs
from nrt_operator.diagnosis.containers import containers_in_object
from nrt_operator.diagnosis.findings import Finding
from nrt_operator.diagnosis.kai import Shard, check_kai
from nrt_operator.diagnosis.pods import PodFacts
from nrt_operator.diagnosis.rejections import check_rejections
from nrt_operator.diagnosis.schedulers import Cache, CachingScheduler, cache_in
from nrt_operator.errors import InputError
from nrt_operator.model.node import Node
from nrt_operator.model.schema import Json, labels_of, metadata_of
from nrt_operator.nrt import names
from nrt_operator.nrt.counted_pods import CountedPods
from nrt_operator.nrt.decoded import Decoded, decode
from nrt_operator.nrt.topology import Topology, is_ours
from nrt_operator.text.printable import quoted, suggestion
from nrt_operator.text.selector import parse_selector

_NEEDED_FOR = {
    "nodes": "nodes without an object, and zones that offer too much",
    "pods": "schedulers, fingerprints, rejections and alignment",
    "leases": "silent agents and second publishers, unless the controller has flagged them",
    "events": "rejected pods that have been deleted",
}


@dataclass
class ClusterFacts:
    """What has been read of a cluster. It takes each kind's bodies one at a time, and keeps little of most."""

    assumed: Cache
    """For fingerprints, where no caching scheduler is found."""
    bodies: dict[str, Json] = field(default_factory=dict)
    topologies: dict[str, Topology] = field(default_factory=dict)
    nodes: dict[str, Node] = field(default_factory=dict)
    leases: dict[str, Json] = field(default_factory=dict)
    pods: PodFacts = field(default_factory=PodFacts)
    schedulers: list[CachingScheduler] | None = None
    shards: list[Shard] | None = None
    unread: set[str] = field(default_factory=set)
    notes: list[Finding] = field(default_factory=list)
    controller_leases: list[Json] | None = None
    """None if they were not looked for."""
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
            for each in containers_in_object(pod, *self._decoded(node)) or ():
                if each.misalignment and not each.is_init:
                    self.pods.misaligned[f"{pod.key}/{each.name}"] = each.node, each.misalignment

    def _decoded(self, name: str) -> tuple[Decoded, CountedPods | None]:
        if name not in self._by_name:
            node = decode(self.topologies[name])
            self._by_name[name] = node, node.counted_pods
        return self._by_name[name]

    def add_lease(self, body: Json) -> None:
        """Of two releases' Leases for one node, the newer counts."""
        if labels_of(body).get(names.LEASE_LABEL) == "agent":
            name = str(metadata_of(body).get("name"))
            self.leases[name] = max(body, self.leases.get(name, body), key=renewal_of)
        elif labels_of(body).get(names.LEASE_LABEL) == "controller":
            self.controller_leases = [*(self.controller_leases or ()), body]

    def add_shard(self, body: Json) -> None:
        self.shards = [*(self.shards or ()), Shard.parse(body, "a SchedulingShard")]

    def add_all(self, add: Callable[[Json], None], bodies: Iterable[Json]) -> None:
        for body in bodies:
            try:
                add(body)
            except InputError as error:
                message = f"{metadata_of(body).get('name')} is left out, as {error}"
                self.notes.append(Finding("access", "note", message, "correct that field"))

    def miss(self, plural: str, cause: str, fix: str) -> None:
        self.unread.add(plural)
        message = f"without the {plural}, these are not checked: {_NEEDED_FOR[plural]} ({cause})"
        self.notes.append(Finding("access", "note", message, fix))

    async def find_schedulers(self, config_map: Callable[[str, str], Awaitable[Json | None]]) -> None:
        self.schedulers, hidden = [], {}
        for pod in self.pods.schedulers:
            if body := pod.config_map and await config_map(pod.key.namespace, pod.config_map):
                self.schedulers += [CachingScheduler(pod, cache) for cache in [cache_in(body)] if cache]
            else:
                hidden[str(pod.key)] = f"its ConfigMap {pod.config_map} cannot be read" if pod.config_map else ""
        if hidden:
            message = "the configuration of these schedulers is not visible, so they are not checked"
            fix = "if one sets cacheResyncPeriodSeconds, restart it whenever nodes have joined"
            self.notes.append(Finding("scheduler", "note", message, fix, hidden))

    def narrow(self, wanted: Collection[str], selector: str | None) -> None:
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
        self.pods.waiting = {}

    def mismatches(self, among: Iterable[str]) -> dict[str, str]:
        settings = {scheduler.cache for scheduler in self.schedulers or ()} or {self.assumed}
        return {
            name: cause
            for name in among
            for cache in (settings if name in self.topologies and "pods" not in self.unread else ())
            if (cause := caches.fingerprint_mismatch(self.topologies[name], self.pods.by_node.get(name, ()), cache))
        }

    def findings(self, now: datetime) -> list[Finding]:
        ours = {name for name in self.topologies if is_ours(self.bodies[name])}
        stale = objects.check_staleness(self.topologies, ours, self.leases, now)
        found = [*objects.check_validity(self.bodies), *stale]
        if "nodes" not in self.unread:
            coverage = objects.check_coverage(self.bodies, self.nodes)
            found = [*coverage, *found, *objects.check_capacity(self.topologies, self.nodes)]
        found += objects.check_publishers(self.bodies, self.topologies, self.leases, self.pods.publishers, now)
        # That the fingerprint of a stale object or of a stopped agent is behind is no further finding.
        followed = self.topologies.keys() - {name for finding in stale for name in finding.subjects}
        mismatches = self.mismatches(followed)
        behind = [name for name, cause in mismatches.items() if name in ours and cause == caches.BEHIND]
        agents = programs.check_agents(ours & followed, behind, self.leases, self.pods, now)
        found += agents
        if self.controller_leases or (ours and self.controller_leases is not None):
            found.append(programs.check_controller(self.controller_leases, now))
        if "pods" not in self.unread:
            found += [] if self.schedulers is None else caches.check_cache_age(self.bodies, self.schedulers)
            rest = {
                name: cause for name, cause in mismatches.items() if not any(name in each.subjects for each in agents)
            }
            found += caches.check_fingerprints(rest, scheduler_found=bool(self.schedulers))
            found += [*check_rejections(self.pods.rejections, now), *programs.check_waiting_pods(self.pods, now)]
            found += objects.check_alignment(self.pods.misaligned)
        decoded = {name: self._decoded(name)[0] for name in self.topologies}
        found += [*limits.check_stalls(decoded), *limits.check_known(decoded, self.nodes)]
        return [*found, *check_kai(self.topologies, self.nodes, self.shards), *self.notes]


def renewal_of(lease: Json) -> str:
    return str(lease["spec"].get("renewTime")) if isinstance(lease.get("spec"), dict) else ""


def crd_finding(version: str) -> Finding:
    if version == names.VERSIONS[0]:
        return Finding("crd", "ok", f"{names.PLURAL} are served as {version}")
    message = f"the CRD serves only {version}, which today's schedulers do not read"
    return Finding("crd", "warning", message, "update it with the chart or `kubectl apply -f crds/`")
