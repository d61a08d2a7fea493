"""Where `pods` gets its facts: the kubelet, the cluster, or a saved file."""

import argparse
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.placement import placed_containers
from nrt_operator.cli.kubectl import connect, namespace_of
from nrt_operator.cli.pods.containers import Placed, as_koordinator_runs, by_kubelet, by_requests
from nrt_operator.cli.progress import Progress
from nrt_operator.cli.source import cluster_if_any
from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.discovery import served_topologies
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kinds import PODS, field_equals
from nrt_operator.errors import InputError, NrtError
from nrt_operator.integrations.dra.counting import device_zones
from nrt_operator.integrations.dra.locations import locate_slice
from nrt_operator.integrations.dra.objects import Claim, ClaimName
from nrt_operator.integrations.dra.pods import HeldDevice, claims_of, container_devices
from nrt_operator.integrations.dra.reader import MOST_ASKED_SINGLY, read_pod_devices
from nrt_operator.integrations.koordinator.annotations import read_cpu_zones
from nrt_operator.inventory.objects import Objects, bulk_reading, fetch_objects, load_objects, metadata_of, parse_entry
from nrt_operator.kubelet.reader import read_kubelet_once
from nrt_operator.machine.reader import MachineReader
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.settings.agent import AgentSettings
from nrt_operator.text.printable import quoted, suggestion
from nrt_operator.text.selector import parse_selector

_Claimed: TypeAlias = Mapping[PodName, Mapping[str, Sequence[HeldDevice]]]


@dataclass(repr=False)  # `asyncio.run` formats its result, which is slow for many pods
class Found:
    namespace: str | None
    """None for all."""
    containers: list[Placed] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, containers: Iterable[Placed], claimed: _Claimed) -> None:
        for container in sorted(containers, key=lambda container: (container.pod, not container.is_init)):
            devices = claimed.get(container.pod, {}).get(container.name)
            self.containers.append(container.with_claimed(devices) if devices else container)


class _Choice:
    """The pods that the arguments ask for."""

    def __init__(self, arguments: argparse.Namespace, namespace: str | None) -> None:
        self._names = {name.removeprefix("pod/") for name in arguments.pods}
        self._namespace = namespace
        self.selector = parse_selector(arguments.selector)

    def takes(self, key: PodName, pod: Pod | None) -> bool:
        named = not self._names or not self._names.isdisjoint((key.name, str(key)))
        return named and self._namespace in (None, key.namespace) and self.selector.matches(pod.labels if pod else {})

    def check_names(self, present: Collection[PodName]) -> None:
        known = {text for key in present if self._namespace in (None, key.namespace) for text in (key.name, str(key))}
        if missing := sorted(self._names - known):
            where = f" in the namespace {self._namespace}" if self._namespace else ""
            hint = suggestion(missing[0], known)
            raise InputError(f"no pod {quoted(missing[0])} is running or starting{where}{hint}")


async def from_node(arguments: argparse.Namespace, settings: AgentSettings) -> Found:
    found = Found(None if arguments.all_namespaces else arguments.namespace)
    choice = _Choice(arguments, found.namespace)
    machine = MachineReader(settings.sysfs_root, settings.proc_root).read()
    pods: list[Pod] = []
    claimed: _Claimed = {}
    async with cluster_if_any(arguments) as cluster:
        failure = cluster if isinstance(cluster, NrtError) else None
        if isinstance(cluster, Cluster):
            try:
                pods = await _list_pods(cluster, found, node=settings.node_name)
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
    containers = list(by_kubelet(Inputs(machine, view, None, tuple(pods)), settings.node_name))
    containers = as_koordinator_runs(containers, machine.cpu_zones, found.warnings)
    choice.check_names({container.pod for container in containers})
    found.add((container for container in containers if choice.takes(container.pod, container.spec)), claimed)
    return found


async def from_cluster(arguments: argparse.Namespace, settings: AgentSettings) -> Found:
    async with connect(arguments) as cluster:
        found = Found(namespace_of(arguments, cluster))
        pods = await _list_pods(cluster, found, namespace=found.namespace, node=arguments.node)
        chosen = _chosen(pods, arguments, found.namespace)
        nodes = {str(pod.node_name) for pod in chosen}
        objects = await _objects_of(cluster, nodes)
        neighbours: list[Pod] | ApiError = pods
        if found.namespace:  # a placement can be decoded only with all the pods of its node
            placing = {each.name for each in objects.topologies if names.PLACEMENT_METADATA in each.attributes}
            try:
                neighbours = await _pods_on(cluster, nodes & placing, found)
            except ApiError as error:
                neighbours = error
        claimed = await _read_claimed(cluster, chosen, settings, found, on_node=False)
    found.add(_decoded(chosen, neighbours, objects, found), claimed)
    return found


def from_files(arguments: argparse.Namespace, settings: AgentSettings) -> Found:
    found = Found(None if arguments.all_namespaces else arguments.namespace)
    objects = load_objects(arguments.objects)
    if "Pod" not in objects.others:
        raise InputError(f"the files hold no pods; save them too, with `kubectl get {names.PLURAL},pods -A -o json`")
    pods = _parsed(objects.others["Pod"], found)
    chosen = _chosen(pods, arguments, found.namespace)
    found.add(_decoded(chosen, pods, objects, found), _saved_claims(chosen, objects, settings, found))
    return found


def _chosen(pods: Iterable[Pod], arguments: argparse.Namespace, namespace: str | None) -> list[Pod]:
    choice = _Choice(arguments, namespace)
    bound = [pod for pod in pods if pod.node_name and not pod.finished and arguments.node in (None, pod.node_name)]
    choice.check_names([pod.key for pod in bound])
    return [pod for pod in bound if choice.takes(pod.key, pod)]


def _parsed(bodies: Iterable[Json], found: Found) -> list[Pod]:
    pods = []
    for body in bodies:
        try:
            pods.append(Pod.parse(body, f"pod {metadata_of(body).get('name')}"))
        except InputError as error:
            found.warnings.append(f"skipping {error}")
    return pods


async def _list_pods(
    cluster: Cluster, found: Found, namespace: str | None = None, node: str | None = None
) -> list[Pod]:
    pods: list[Pod] = []
    fields = field_equals("spec.nodeName", node) if node else "spec.nodeName!="
    with bulk_reading(), Progress("reading pods") as progress:
        async for page in cluster.pages(PODS.path(namespace=namespace), fields=fields, ahead=True):
            pods += _parsed(page["items"], found)
            progress.count(len(pods))
    return pods


async def _pods_on(cluster: Cluster, nodes: Collection[str], found: Found) -> list[Pod]:
    if len(nodes) > MOST_ASKED_SINGLY:
        return await _list_pods(cluster, found)
    return [pod for node in nodes for pod in await _list_pods(cluster, found, node=node)]


async def _objects_of(cluster: Cluster, nodes: Collection[str]) -> Objects:
    if len(nodes) > MOST_ASKED_SINGLY:
        return await fetch_objects(cluster)
    path = (await served_topologies(cluster)).path()
    lists = [await cluster.items(path, fields=field_equals("metadata.name", node)) for node in nodes]
    return Objects([parse_entry(body) for bodies in lists for body in bodies])


def _decoded(
    chosen: Iterable[Pod], neighbours: Sequence[Pod] | ApiError, objects: Objects, found: Found
) -> list[Placed]:
    entries = {entry.name: entry for entry in objects.entries}
    everyone = _by_node(() if isinstance(neighbours, ApiError) else neighbours)
    containers: list[Placed] = []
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
        here = [container for pod in pods for container in by_requests(pod, topology, placed)]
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
    cluster: Cluster, pods: Collection[Pod], settings: AgentSettings, found: Found, *, on_node: bool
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


def _saved_claims(pods: Iterable[Pod], objects: Objects, settings: AgentSettings, found: Found) -> _Claimed:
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
