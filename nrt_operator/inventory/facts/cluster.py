"""Reads what the cluster's checks need, from the API server or from saved files."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.discovery import MissingCrdError, served_topologies
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kinds import EVENTS, LEASES, MUTATING_WEBHOOKS, NODES, PODS, Kind, field_equals
from nrt_operator.diagnosis.cluster_facts import ClusterFacts, MissingKind, Webhook, newest_renewal
from nrt_operator.inventory.connection import Connection
from nrt_operator.inventory.objects import Selection, bulk_reading, load_objects
from nrt_operator.inventory.reader_role import right_to_list
from nrt_operator.inventory.reporter import SILENT, Reporter
from nrt_operator.model.pod import TOPOLOGY_REJECTIONS
from nrt_operator.model.schema import Json, labels_of, metadata_of
from nrt_operator.model.versions import minor_version
from nrt_operator.nrt import names
from nrt_operator.scheduling.node_selection import LabelSelector
from nrt_operator.settings.agent import AgentSettings

_CONFIG_MAPS = Kind("", "v1", "configmaps")
_NAMESPACES = Kind("", "v1", "namespaces")
_SHARDS = Kind("kai.scheduler", "v1", "schedulingshards")
_SETTLING_TIME = 1.5
_CALLS_AT_ONCE = 8


def read_saved_facts(selection: Selection, settings: AgentSettings, reporter: Reporter) -> ClusterFacts:
    saved, facts = load_objects(selection.files, reporter=reporter), ClusterFacts(settings.informer_mode)
    facts.add_all(facts.add_object, (entry.body for entry in saved.entries))
    for kind, add in (("Node", facts.add_node), ("Pod", facts.add_pod)):
        if kind not in saved.others:
            fix = f"save them too, with `kubectl get {names.PLURAL},nodes,pods -A -o json --show-managed-fields`"
            facts.omissions.append(MissingKind(f"{kind.lower()}s", "the files hold none", fix))
        facts.add_all(add, saved.others.get(kind, ()))
    facts.add_all(facts.add_lease, saved.others.get("Lease", ()))
    facts.add_all(facts.pods.add_event, saved.others.get("Event", ()))
    facts.has_events = "Event" in saved.others
    facts.add_all(facts.add_shard, saved.others.get("SchedulingShard", ()))
    facts.find_schedulers(_by_namespace_and_name(saved.others.get("ConfigMap", ())))
    leases = _by_namespace_and_name(saved.others.get("Lease", ()))
    facts.scheduler_leases = {key: leases[key] for key in facts.pods.scheduler_lease_keys if key in leases}
    facts.narrow(selection.nodes, selection.selector)
    # The files were saved at about the time of their newest Lease.
    facts.read_at = newest_renewal(saved.others.get("Lease", ())) or facts.read_at
    return facts


def _by_namespace_and_name(bodies: Iterable[Json]) -> dict[tuple[str, str], Json]:
    return {(str(metadata_of(body).get("namespace")), str(metadata_of(body).get("name"))): body for body in bodies}


async def read_cluster_facts(
    selection: Selection, connection: Connection, settings: AgentSettings, reporter: Reporter
) -> ClusterFacts:
    async with connection.open() as cluster:
        try:
            kind = await served_topologies(cluster)
        except MissingCrdError as error:
            return ClusterFacts(settings.informer_mode, crd=error)
        facts = ClusterFacts(settings.informer_mode, crd=kind.version)
        reader = FactsReader(cluster, kind, facts, reporter)
        await reader.read_cluster()
        facts.narrow(selection.nodes, selection.selector)
        await reader.settle()
    return facts


class FactsReader:
    """Fills in a `ClusterFacts` from the API server."""

    def __init__(self, cluster: Cluster, kind: Kind, facts: ClusterFacts, reporter: Reporter = SILENT) -> None:
        self._reporter = reporter
        self._cluster, self._kind, self._facts = cluster, kind, facts

    async def read_cluster(self) -> None:
        facts = self._facts
        with bulk_reading():
            with self._optional(LEASES):
                await self._list(LEASES, facts.add_lease, labels=names.LEASE_LABEL)
                facts.controller_leases = facts.controller_leases or []
            await self._list(self._kind, facts.add_object)
            with self._optional(NODES):
                await self._list(NODES, facts.add_node)
            with self._optional(PODS):
                await self._list(PODS, facts.add_pod)
        with self._optional(EVENTS):
            for reason in TOPOLOGY_REJECTIONS:
                await self._list(EVENTS, facts.pods.add_event, fields=field_equals("reason", reason))
            facts.has_events = True
        with suppress(ApiError):
            await self._list(_SHARDS, facts.add_shard)
        facts.find_schedulers(await self._scheduler_config_maps())
        await self._read_chart_scheduler()
        await self._read_webhook()

    async def read_node(self, name: str) -> None:
        """Reads one node's object and pods. It uses lists, since an agent's account may not `get` them."""
        by_name, facts = field_equals("metadata.name", name), self._facts
        bodies = await self._cluster.items(self._kind.path(), fields=by_name)
        pods = await self._cluster.items(PODS.path(), fields=field_equals("spec.nodeName", name))
        facts.add_all(facts.add_object, bodies)
        facts.pods.by_node.pop(name, None)
        facts.add_all(facts.add_pod, pods)

    async def settle(self) -> None:
        """Reads again each node whose fingerprint does not match, since an object trails its pods by a moment."""
        disputed = list(self._facts.topologies)
        for _ in range(2):
            if not (disputed := list(self._facts.mismatches(disputed))):
                return
            await asyncio.sleep(_SETTLING_TIME)
            with self._reporter.progress("checking fingerprints again") as progress:
                for start in range(0, len(disputed), _CALLS_AT_ONCE):
                    await asyncio.gather(*map(self.read_node, disputed[start : start + _CALLS_AT_ONCE]))
                    progress.count(start, len(disputed))

    async def _list(
        self, kind: Kind, add: Callable[[Json], None], fields: str | None = None, labels: str | None = None
    ) -> None:
        done = 0
        with self._reporter.progress(f"reading {kind.plural}") as progress:
            async for page in self._cluster.pages(kind.path(), fields=fields, labels=labels, ahead=True):
                self._facts.add_all(add, page["items"])
                progress.count(done := done + len(page["items"]))

    async def _read_chart_scheduler(self) -> None:
        facts = self._facts
        for namespace, name in facts.pods.scheduler_lease_keys:
            with suppress(ApiError):
                facts.scheduler_leases[namespace, name] = await self._cluster.get(LEASES.path(name, namespace))
        if facts.pods.replicas:
            with suppress(ApiError):
                facts.server_minor = minor_version(
                    str((await self._cluster.request("GET", "/version")).get("gitVersion"))
                )

    async def _read_webhook(self) -> None:
        for name in {each.settings.routing_webhook for each in self._facts.pods.replicas.values()}:
            with suppress(ApiError, LookupError):
                if body := name and await self._cluster.get(MUTATING_WEBHOOKS.path(name)):
                    selector = LabelSelector.parse(body["webhooks"][0].get("namespaceSelector") or {}, str(name))
                    spaces = await self._cluster.items(_NAMESPACES.path(), metadata_only=True)
                    exempt = {each["metadata"]["name"] for each in spaces if not selector.matches(labels_of(each))}
                    self._facts.webhook = Webhook(datetime.fromisoformat(body["metadata"]["creationTimestamp"]), exempt)

    async def _scheduler_config_maps(self) -> dict[tuple[str, str], Json]:
        found = {}
        for space, name in {(pod.key.namespace, pod.config_map) for pod in self._facts.pods.schedulers}:
            with suppress(ApiError):
                if name and (body := await self._cluster.get(_CONFIG_MAPS.path(name, space))):
                    found[space, name] = body
        return found

    @contextmanager
    def _optional(self, kind: Kind) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if error.status != 403:
                raise
            self._facts.omissions.append(MissingKind(kind.plural, "403", right_to_list(kind)))
