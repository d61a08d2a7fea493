"""Reads what the cluster's checks need, from the API server or from saved files, and runs them."""

import argparse
import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from nrt_operator.cli.kubectl import connect
from nrt_operator.cli.progress import Progress
from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.discovery import MissingCrdError, served_topologies
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kinds import EVENTS, LEASES, NODES, PODS, Kind, field_equals
from nrt_operator.diagnosis import caches, objects
from nrt_operator.diagnosis.findings import Finding, from_error
from nrt_operator.diagnosis.kai import Shard, check_kai
from nrt_operator.diagnosis.pods import Census, parse_time
from nrt_operator.diagnosis.schedulers import Cache, CachingScheduler, cache_in
from nrt_operator.errors import InputError
from nrt_operator.inventory.objects import bulk_reading, labels_of, load_objects, metadata_of, parse_entry
from nrt_operator.model.node import Node
from nrt_operator.model.pod import TOPOLOGY_REJECTIONS
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import Topology, is_ours
from nrt_operator.settings.agent import AgentSettings
from nrt_operator.text.printable import quoted, suggestion
from nrt_operator.text.selector import parse_selector

_CONFIG_MAPS = Kind("", "v1", "configmaps")
_SHARDS = Kind("kai.scheduler", "v1", "schedulingshards")
_SETTLING_TIME = 1.5
_CALLS_AT_ONCE = 8
_NEEDED_FOR = {
    "nodes": "nodes without an object, and zones that offer too much",
    "pods": "schedulers, fingerprints and rejections",
    "leases": "silent agents and second publishers, unless the controller has flagged them",
    "events": "rejected pods that have been deleted",
}


@dataclass
class Survey:
    """What has been read of a cluster. It takes each kind's bodies one at a time, and keeps little of most."""

    assumed: Cache
    """For fingerprints, where no caching scheduler is found."""
    bodies: dict[str, Json] = field(default_factory=dict)
    topologies: dict[str, Topology] = field(default_factory=dict)
    nodes: dict[str, Node] = field(default_factory=dict)
    leases: dict[str, Json] = field(default_factory=dict)
    census: Census = field(default_factory=Census)
    schedulers: list[CachingScheduler] | None = None
    shards: list[Shard] | None = None
    unread: set[str] = field(default_factory=set)
    notes: list[Finding] = field(default_factory=list)

    def add_object(self, body: Json) -> None:
        entry = parse_entry(body)
        self.bodies[entry.name] = body | {"metadata": metadata_of(body)}
        if entry.topology:
            self.topologies[entry.name] = entry.topology

    def add_node(self, body: Json) -> None:
        node = Node.parse(body, "a Node")
        self.nodes[node.name] = node

    def add_pod(self, body: Json) -> None:
        self.census.add(body, self.topologies)

    def add_lease(self, body: Json) -> None:
        """Of two releases' Leases for one node, the newer counts."""
        if labels_of(body).get(names.LEASE_LABEL) == "agent":
            name = str(metadata_of(body).get("name"))
            self.leases[name] = max(body, self.leases.get(name, body), key=_renewal)

    def add_shard(self, body: Json) -> None:
        self.shards = [*(self.shards or ()), Shard.parse(body, "a SchedulingShard")]

    def add_all(self, add: Callable[[Json], None], bodies: Iterable[Json]) -> None:
        for body in bodies:
            try:
                add(body)
            except InputError as error:
                message = f"{metadata_of(body).get('name')} is left out, as {error}"
                self.notes.append(Finding("access", "note", message, "correct that field"))

    def miss(self, plural: str, cause: object, mend: str) -> None:
        self.unread.add(plural)
        message = (
            f"without the {plural}, these are not checked: {_NEEDED_FOR[plural]} ({str(cause).partition('; ')[0]})"
        )
        self.notes.append(Finding("access", "note", message, mend))

    async def find_schedulers(self, config_map: Callable[[str, str], Awaitable[Json | None]]) -> None:
        self.schedulers, hidden = [], {}
        for pod in self.census.schedulers:
            if body := pod.config_map and await config_map(pod.key.namespace, pod.config_map):
                self.schedulers += [CachingScheduler(pod, cache) for cache in [cache_in(body)] if cache]
            else:
                hidden[str(pod.key)] = f"its ConfigMap {pod.config_map} cannot be read" if pod.config_map else ""
        if hidden:
            message = "the configuration of these schedulers is not visible, so they are not checked"
            mend = "if one sets cacheResyncPeriodSeconds, restart it whenever nodes have joined"
            self.notes.append(Finding("scheduler", "note", message, mend, hidden))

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
        self.census.rejections = {pod: each for pod, each in self.census.rejections.items() if each.node in kept}

    def mismatches(self, among: Iterable[str]) -> dict[str, str]:
        settings = {scheduler.cache for scheduler in self.schedulers or ()} or {self.assumed}
        return {
            name: cause
            for name in among
            for cache in (settings if name in self.topologies and "pods" not in self.unread else ())
            if (cause := caches.fingerprint_mismatch(self.topologies[name], self.census.by_node.get(name, ()), cache))
        }

    def findings(self, now: datetime) -> list[Finding]:
        ours = {name for name in self.topologies if is_ours(self.bodies[name])}
        stale = objects.check_staleness(self.topologies, ours, self.leases, now)
        found = [*objects.check_validity(self.bodies), *stale]
        if "nodes" not in self.unread:
            coverage = objects.check_coverage(self.bodies, self.nodes)
            found = [*coverage, *found, *objects.check_capacity(self.topologies, self.nodes)]
        found += objects.check_publishers(self.bodies, self.topologies, self.leases, self.census.publishers, now)
        if "pods" not in self.unread:
            found += [] if self.schedulers is None else caches.check_cache_age(self.bodies, self.schedulers)
            # That a stale object's fingerprint is behind is no further finding.
            followed = self.topologies.keys() - {name for finding in stale for name in finding.subjects}
            found += caches.check_fingerprints(self.mismatches(followed), scheduler_found=bool(self.schedulers))
            found += objects.check_rejections(self.census.rejections, now)
        return [*found, *check_kai(self.topologies, self.nodes, self.shards), *self.notes]


def _renewal(lease: Json) -> str:
    return str(lease["spec"].get("renewTime")) if isinstance(lease.get("spec"), dict) else ""


def examine_files(arguments: argparse.Namespace, settings: AgentSettings) -> list[Finding]:
    saved, survey = load_objects(arguments.objects), Survey(Cache(informer_mode=settings.informer_mode))
    survey.add_all(survey.add_object, (entry.body for entry in saved.entries))
    for kind, add in (("Node", survey.add_node), ("Pod", survey.add_pod)):
        if kind not in saved.others:
            mend = f"save them too, with `kubectl get {names.PLURAL},nodes,pods -A -o json --show-managed-fields`"
            survey.miss(f"{kind.lower()}s", "the files hold none", mend)
        survey.add_all(add, saved.others.get(kind, ()))
    survey.add_all(survey.add_lease, saved.others.get("Lease", ()))
    survey.add_all(survey.census.add_event, saved.others.get("Event", ()))
    survey.add_all(survey.add_shard, saved.others.get("SchedulingShard", ()))
    maps = {
        (str(metadata_of(body).get("namespace")), str(metadata_of(body).get("name"))): body
        for body in saved.others.get("ConfigMap", ())
    }

    async def config_map(namespace: str, name: str) -> Json | None:
        return maps.get((namespace, name))

    asyncio.run(survey.find_schedulers(config_map))
    survey.narrow(arguments.nodes, arguments.selector)
    # The file's own time is about that of its newest Lease.
    renewals = (moment for lease in saved.others.get("Lease", ()) if (moment := parse_time(_renewal(lease))))
    return survey.findings(max(renewals, default=datetime.now(UTC)))


async def examine_cluster(arguments: argparse.Namespace, settings: AgentSettings) -> list[Finding]:
    survey = Survey(Cache(informer_mode=settings.informer_mode))
    async with connect(arguments) as cluster:
        try:
            kind = await served_topologies(cluster)
        except MissingCrdError as error:
            return [from_error("crd", "error", error, "install the CRD")]
        reader = SurveyReader(cluster, kind, survey)
        await reader.read_cluster()
        survey.narrow(arguments.nodes, arguments.selector)
        await reader.settle()
    return [crd_finding(kind), *survey.findings(reader.read_at)]


def crd_finding(kind: Kind) -> Finding:
    if kind.version == names.VERSIONS[0]:
        return Finding("crd", "ok", f"{names.PLURAL} are served as {kind.version}")
    message = f"the CRD serves only {kind.version}, which today's schedulers do not read"
    return Finding("crd", "warning", message, "update it with the chart or `kubectl apply -f crds/`")


class SurveyReader:
    def __init__(self, cluster: Cluster, kind: Kind, survey: Survey) -> None:
        self._cluster, self._kind, self._survey = cluster, kind, survey
        self.read_at = datetime.now(UTC)
        """When the Leases were read."""

    async def read_cluster(self) -> None:
        survey = self._survey
        with bulk_reading():
            with self._optional(LEASES):
                await self._list(LEASES, survey.add_lease, labels=f"{names.LEASE_LABEL}=agent")
            await self._list(self._kind, survey.add_object)
            with self._optional(NODES):
                await self._list(NODES, survey.add_node)
            with self._optional(PODS):
                await self._list(PODS, survey.add_pod, fields="spec.nodeName!=")
        with self._optional(EVENTS):
            for reason in TOPOLOGY_REJECTIONS:
                await self._list(EVENTS, survey.census.add_event, fields=field_equals("reason", reason))
        with suppress(ApiError):
            await self._list(_SHARDS, survey.add_shard)
        await survey.find_schedulers(self._config_map)

    async def read_node(self, name: str) -> None:
        """With lists alone, as an agent's account may."""
        by_name, survey = field_equals("metadata.name", name), self._survey
        bodies = await self._cluster.items(self._kind.path(), fields=by_name)
        pods = await self._cluster.items(PODS.path(), fields=field_equals("spec.nodeName", name))
        survey.add_all(survey.add_object, bodies)
        survey.census.by_node.pop(name, None)
        survey.add_all(survey.add_pod, pods)

    async def settle(self) -> None:
        """An object trails its pods by a moment, and the two were read apart: only a mismatch that lasts counts."""
        doubted = list(self._survey.topologies)
        for _ in range(2):
            if not (doubted := list(self._survey.mismatches(doubted))):
                return
            await asyncio.sleep(_SETTLING_TIME)
            with Progress("checking fingerprints again") as progress:
                for start in range(0, len(doubted), _CALLS_AT_ONCE):
                    await asyncio.gather(*map(self.read_node, doubted[start : start + _CALLS_AT_ONCE]))
                    progress.count(start, len(doubted))

    async def _list(
        self, kind: Kind, add: Callable[[Json], None], fields: str | None = None, labels: str | None = None
    ) -> None:
        done = 0
        with Progress(f"reading {kind.plural}") as progress:
            async for page in self._cluster.pages(kind.path(), fields=fields, labels=labels, ahead=True):
                self._survey.add_all(add, page["items"])
                progress.count(done := done + len(page["items"]))

    async def _config_map(self, namespace: str, name: str) -> Json | None:
        with suppress(ApiError):
            return await self._cluster.get(_CONFIG_MAPS.path(name, namespace))
        return None

    @contextmanager
    def _optional(self, kind: Kind) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if error.status != 403:
                raise
            self._survey.miss(kind.plural, "403", f"grant `list` on {kind.plural} in all namespaces")
