"""Loads the containers that `pods` shows: from the kubelet, the cluster, or saved files."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from nrt_operator.accounting.dra.counting import device_zones
from nrt_operator.accounting.dra.locations import locate_slice
from nrt_operator.accounting.dra.objects import Claim, ClaimName
from nrt_operator.accounting.dra.pods import HeldDevice, claims_of, container_devices
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.koordinator.annotations import read_cpu_zones
from nrt_operator.accounting.placement import placed_containers
from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.discovery import served_topologies
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kinds import PODS, field_equals
from nrt_operator.diagnosis.alignment import Allocation, PlacedContainer
from nrt_operator.diagnosis.containers import containers_in_object, containers_on_node
from nrt_operator.errors import InputError, NrtError
from nrt_operator.integrations.dra.reader import MOST_ASKED_SINGLY, read_pod_devices
from nrt_operator.inventory.connection import Connection
from nrt_operator.inventory.containers.koordinator import as_koordinator_runs
from nrt_operator.inventory.containers.published import by_placement
from nrt_operator.inventory.local_cluster import cluster_if_any
from nrt_operator.inventory.objects import Objects, bulk_reading, fetch_objects, load_objects, parse_entry
from nrt_operator.inventory.reporter import Reporter
from nrt_operator.kubelet.reader import read_kubelet_once
from nrt_operator.machine.reader import MachineReader
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.model.schema import Json, metadata_of
from nrt_operator.nrt import names
from nrt_operator.nrt.attributes import COUNTED_PODS
from nrt_operator.nrt.decoded import decode
from nrt_operator.nrt.topology import Topology
from nrt_operator.settings.agent import AgentSettings
from nrt_operator.text.printable import quoted, suggestion
from nrt_operator.text.selector import parse_selector

_Claimed: TypeAlias = Mapping[PodName, Mapping[str, Sequence[HeldDevice]]]


@dataclass(frozen=True)
class PodQuery:
    """Which pods a command asks for. The namespace comes with the connection."""

    names: Collection[str] = ()
    selector: str | None = None
    node: str | None = None


@dataclass(repr=False)  # `asyncio.run` formats its result, which is slow for many pods
class ContainerList:
    """The containers that were found, with warnings about what had to be left out."""

    namespace: str | None
    """None for all."""
    containers: list[PlacedContainer] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, containers: Iterable[PlacedContainer], claimed: _Claimed) -> None:
        for container in sorted(containers, key=lambda container: (container.pod, not container.is_init)):
            devices = claimed.get(container.pod, {}).get(container.name)
            self.containers.append(_with_claimed(container, devices) if devices else container)


def _with_claimed(container: PlacedContainer, devices: Iterable[HeldDevice]) -> PlacedContainer:
    by_resource: dict[str, list[HeldDevice]] = {}
    for device in devices:
        by_resource.setdefault(device.resource, []).append(device)
    claimed = (
        Allocation.of_devices(
            resource,
            [frozenset(() if device.zone is None else [device.zone]) for device in held],
            tuple(f"{device.id.pool}/{device.id.name}" for device in held),
        )
        for resource, held in by_resource.items()
    )
    return replace(container, devices=(*container.devices, *claimed))


class _Choice:
    """Matches pods against a query."""

    def __init__(self, query: PodQuery, namespace: str | None) -> None:
        self._names = {name.removeprefix("pod/") for name in query.names}
        self._namespace = namespace
        self.selector = parse_selector(query.selector)

    def takes(self, key: PodName, pod: Pod | None) -> bool:
        named = not self._names or not self._names.isdisjoint((key.name, str(key)))
        return named and self._namespace in (None, key.namespace) and self.selector.matches(pod.labels if pod else {})

    def check_names(self, present: Collection[PodName]) -> None:
        known = {text for key in present if self._namespace in (None, key.namespace) for text in (key.name, str(key))}
        if missing := sorted(self._names - known):
            where = f" in the namespace {self._namespace}" if self._namespace else ""
            hint = suggestion(missing[0], known)
            raise InputError(f"no pod {quoted(missing[0])} is running or starting{where}{hint}")


async def from_node(
    query: PodQuery, connection: Connection, settings: AgentSettings, reporter: Reporter
) -> ContainerList:
    """Asks this node's kubelet. The API server, if there is one, adds labels, DRA devices and tiers."""
    found = ContainerList(None if connection.all_namespaces else connection.namespace)
    choice = _Choice(query, found.namespace)
    machine = MachineReader(settings.sysfs_root, settings.proc_root).read()
    pods: list[Pod] = []
    claimed: _Claimed = {}
    async with cluster_if_any(connection) as cluster:
        failure = cluster if isinstance(cluster, NrtError) else None
        if isinstance(cluster, Cluster):
            try:
                pods = await _list_pods(cluster, found, reporter, node=settings.node_name)
            except ApiError as error:
                failure = error
            claimed = await _read_claimed(cluster, pods, settings, found, on_node=True)
    view, unread = await read_kubelet_once(settings, KubeletConfig())  # holdings need no settings
    if view.listed and not pods:
        if choice.selector.requirements:
            raise InputError(f"-l needs the pods' labels: {failure or 'give --kubeconfig and --node-name'}")
        if cluster is not None:
            cause = failure or f"the cluster has no pod on {settings.node_name}; check --node-name"
            found.warnings.append(f"DRA devices and Koordinator's tiers are left out: {cause}")
    found.warnings += [f"what init containers keep is left out: {message}" for message in unread]
    containers = list(containers_on_node(Inputs(machine, view, None, tuple(pods)), settings.node_name))
    containers = as_koordinator_runs(containers, machine.cpu_zones, found.warnings)
    choice.check_names({container.pod for container in containers})
    found.add((container for container in containers if choice.takes(container.pod, container.spec)), claimed)
    return found


async def from_cluster(
    query: PodQuery, connection: Connection, settings: AgentSettings, reporter: Reporter
) -> ContainerList:
    """Reads the pods and their nodes' objects from the API server."""
    async with connection.open() as cluster:
        found = ContainerList(connection.namespace_in(cluster))
        pods = await _list_pods(cluster, found, reporter, namespace=found.namespace, node=query.node)
        chosen = _chosen(pods, query, found.namespace)
        nodes = {str(pod.node_name) for pod in chosen}
        objects = await _objects_of(cluster, nodes, reporter)
        neighbours: list[Pod] | ApiError = pods
        if found.namespace:  # a placement can be decoded only with all the pods of its node
            placing = {each.name for each in objects.topologies if _needs_neighbours(each)}
            try:
                neighbours = await _pods_on(cluster, nodes & placing, found, reporter)
            except ApiError as error:
                neighbours = error
        claimed = await _read_claimed(cluster, chosen, settings, found, on_node=False)
    found.add(_decoded(chosen, neighbours, objects, found), claimed)
    return found


def _needs_neighbours(topology: Topology) -> bool:
    counted = COUNTED_PODS.get(topology.attributes)
    return names.PLACEMENT_METADATA in topology.attributes and not (counted and counted.has_holdings)


def from_files(
    query: PodQuery, files: Sequence[str], namespace: str | None, settings: AgentSettings, reporter: Reporter
) -> ContainerList:
    """Reads the pods and their nodes' objects from a saved cluster."""
    found = ContainerList(namespace)
    objects = load_objects(files, reporter=reporter)
    if "Pod" not in objects.others:
        raise InputError(f"the files hold no pods; save them too, with `kubectl get {names.PLURAL},pods -A -o json`")
    pods = _parsed(objects.others["Pod"], found)
    chosen = _chosen(pods, query, found.namespace)
    found.add(_decoded(chosen, pods, objects, found), _saved_claims(chosen, objects, settings, found))
    return found


def _chosen(pods: Iterable[Pod], query: PodQuery, namespace: str | None) -> list[Pod]:
    choice = _Choice(query, namespace)
    bound = [pod for pod in pods if pod.node_name and not pod.finished and query.node in (None, pod.node_name)]
    choice.check_names([pod.key for pod in bound])
    return [pod for pod in bound if choice.takes(pod.key, pod)]


def _parsed(bodies: Iterable[Json], found: ContainerList) -> list[Pod]:
    pods = []
    for body in bodies:
        try:
            pods.append(Pod.parse(body, f"pod {metadata_of(body).get('name')}"))
        except InputError as error:
            found.warnings.append(f"skipping {error}")
    return pods


async def _list_pods(
    cluster: Cluster, found: ContainerList, reporter: Reporter, namespace: str | None = None, node: str | None = None
) -> list[Pod]:
    pods: list[Pod] = []
    fields = field_equals("spec.nodeName", node) if node else "spec.nodeName!="
    with bulk_reading(), reporter.progress("reading pods") as progress:
        async for page in cluster.pages(PODS.path(namespace=namespace), fields=fields, ahead=True):
            pods += _parsed(page["items"], found)
            progress.count(len(pods))
    return pods


async def _pods_on(cluster: Cluster, nodes: Collection[str], found: ContainerList, reporter: Reporter) -> list[Pod]:
    if len(nodes) > MOST_ASKED_SINGLY:
        return await _list_pods(cluster, found, reporter)
    return [pod for node in nodes for pod in await _list_pods(cluster, found, reporter, node=node)]


async def _objects_of(cluster: Cluster, nodes: Collection[str], reporter: Reporter) -> Objects:
    if len(nodes) > MOST_ASKED_SINGLY:
        return await fetch_objects(cluster, reporter=reporter)
    path = (await served_topologies(cluster)).path()
    lists = [await cluster.items(path, fields=field_equals("metadata.name", node)) for node in nodes]
    return Objects([parse_entry(body) for bodies in lists for body in bodies])


def _decoded(
    chosen: Iterable[Pod], neighbours: Sequence[Pod] | ApiError, objects: Objects, found: ContainerList
) -> list[PlacedContainer]:
    entries = {entry.name: entry for entry in objects.entries}
    everyone = _by_node(() if isinstance(neighbours, ApiError) else neighbours)
    containers: list[PlacedContainer] = []
    unknown: dict[str, list[str]] = {}
    for node, pods in _by_node(chosen).items():
        entry = entries.get(node)
        topology, placed, cause = entry.topology if entry else None, {}, None
        if topology is None:
            cause = "the object cannot be read" if entry else "there is no object"
        elif isinstance(neighbours, ApiError) and names.PLACEMENT_METADATA in topology.attributes:
            cause = f"decoding takes the pods of all namespaces, and {neighbours}"
        else:
            try:
                placed = placed_containers(topology, everyone.get(node, ()))
            except InputError as error:
                cause = str(error)
        decoded = decode(topology) if topology else None
        counted = decoded.counted_pods if decoded else None
        here = [
            container
            for pod in pods
            for container in (decoded and containers_in_object(pod, decoded, counted))
            or by_placement(pod, decoded, placed)
        ]
        if topology and (zones := read_cpu_zones(topology, found.warnings)):
            here = as_koordinator_runs(here, zones, found.warnings)
        containers += here
        if cause and not all(container.is_known for container in here):
            unknown.setdefault(cause, []).append(node)
    for cause, nodes in unknown.items():
        where = min(nodes) + (f" and {len(nodes) - 1:,} more" if len(nodes) > 1 else "")
        found.warnings.append(f"the zones on {where} are not known: {cause}; `pods` on the node itself shows them")
    return containers


def _by_node(pods: Iterable[Pod]) -> dict[str, list[Pod]]:
    by_node: dict[str, list[Pod]] = {}
    for pod in pods:
        by_node.setdefault(pod.node_name or "", []).append(pod)
    return by_node


async def _read_claimed(
    cluster: Cluster, pods: Collection[Pod], settings: AgentSettings, found: ContainerList, *, on_node: bool
) -> _Claimed:
    try:
        claimed, skipped = await read_pod_devices(
            cluster,
            pods,
            sysfs_root=settings.sysfs_root if on_node else None,
            numa_attribute=settings.dra_numa_attribute,
        )
    except ApiError as error:
        claimed, skipped = {}, [f"DRA devices are left out: {error}"]
    found.warnings += skipped
    return claimed


def _saved_claims(pods: Iterable[Pod], objects: Objects, settings: AgentSettings, found: ContainerList) -> _Claimed:
    users = [pod for pod in pods if claims_of(pod)]
    claims, slices = {}, []
    for kind in ("ResourceClaim", "ResourceSlice") if users else ():
        if kind not in objects.others:
            found.warnings.append(f"DRA devices need their {kind}s; save resourceclaims and resourceslices too")
        for body in objects.others.get(kind, ()):
            name = ClaimName(*(str(metadata_of(body).get(key)) for key in ("namespace", "name")))
            try:
                if kind == "ResourceClaim":
                    claims[name] = Claim.parse(body, f"{kind} {name}")
                else:
                    slices.append(locate_slice(body, settings.dra_numa_attribute, lambda _: None))
            except InputError as error:
                found.warnings.append(f"skipping {error}")
    found.warnings += [message for each in slices for message in each.skipped]
    zones = device_zones(slices)
    return {pod.key: container_devices(pod, claims, zones) for pod in users}
