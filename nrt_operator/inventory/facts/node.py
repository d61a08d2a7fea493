"""Reads a node as its agent would, going on after each failure."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.credentials import pod_namespace
from nrt_operator.cluster.discovery import MissingCrdError, served_topologies
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kinds import EVENTS, LEASES, NODES, PODS, Kind, field_equals, topologies
from nrt_operator.diagnosis.cluster_facts import ClusterFacts
from nrt_operator.diagnosis.node_facts import (
    ApiFacts,
    ConfigReading,
    FlagsReading,
    KubeletFacts,
    NodeFacts,
    StateReading,
)
from nrt_operator.errors import InputError, NrtError
from nrt_operator.integrations.dra.reader import CLAIMS, SLICES
from nrt_operator.inventory.connection import Connection
from nrt_operator.inventory.facts.cluster import FactsReader
from nrt_operator.inventory.local_cluster import cluster_if_any
from nrt_operator.kubelet.config_file import load_config_files, merged_config
from nrt_operator.kubelet.configz import configz_url, fetch_configz
from nrt_operator.kubelet.files import kubelet_files
from nrt_operator.kubelet.podresources import KubeletError
from nrt_operator.kubelet.process import KubeletFlags, running_kubelets
from nrt_operator.kubelet.reader import read_kubelet_once
from nrt_operator.kubelet.state_files import StateFiles
from nrt_operator.machine.reader import MachineReader, proc_beside
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.node import Node
from nrt_operator.model.pod import Pod
from nrt_operator.model.schema import Json
from nrt_operator.scheduling.node_selection import NodeSelection, traits_of
from nrt_operator.settings.agent import AgentSettings

_REVIEWS = Kind("authorization.k8s.io", "v1", "selfsubjectaccessreviews")
_BETWEEN_WRITES = 0.2
"""One admission writes a state file several times, and between two writes it does not add up."""


async def read_node_facts(connection: Connection, settings: AgentSettings) -> NodeFacts:
    facts = NodeFacts()
    try:
        facts.machine = MachineReader(settings.sysfs_root, settings.proc_root).read()
    except NrtError as error:
        facts.sysfs_error = error
    with suppress(OSError):
        swaps = (settings.proc_root or proc_beside(settings.sysfs_root)) / "swaps"
        facts.swap_is_on = len(swaps.read_bytes().strip().splitlines()) > 1
    async with cluster_if_any(connection) as opened:
        cluster = opened if isinstance(opened, Cluster) else None
        # The API first: a pod that it shows as admitted is then surely in what the kubelet says.
        facts.api = await _read_api(opened, settings, facts) if isinstance(opened, Cluster) else opened
        facts.file_server_error = _file_server_error(settings)
        if not facts.file_server_error:
            facts.kubelet = await _read_kubelet(cluster, settings, facts.node)
    return facts


def _file_server_error(settings: AgentSettings) -> NrtError | None:
    if settings.kubelet_files:
        try:
            with suppress(InputError):  # about the file, so the server has answered
                kubelet_files(settings.kubelet_files).config_paths(settings.kubelet_config_path, None)
        except NrtError as error:
            return error
    return None


async def _read_kubelet(cluster: Cluster | None, settings: AgentSettings, node: Json | None) -> KubeletFacts:
    kubelets = list(running_kubelets())
    flags = next((each for each in kubelets if each.root == settings.kubelet_dir), None)
    facts, missed = KubeletFacts(await _read_config(cluster, settings, flags, node)), None
    try:
        facts.view, missed = await read_kubelet_once(settings, facts.config or KubeletConfig())
    except KubeletError as error:
        facts.socket_error = error
        if kubelets and not flags and error.code == "NOT_FOUND":
            facts.other_root = kubelets[0].root
    facts.state_readings.append(_read_state_files(settings, missed))
    if facts.view:
        await asyncio.sleep(_BETWEEN_WRITES)
        facts.state_readings.append(_read_state_files(settings, missed))
    return facts


def _read_state_files(settings: AgentSettings, missed: list[str] | None) -> StateReading:
    """`missed` has the errors of the files that the kubelet should have. If that is unknown, an absent file is fine."""
    state = StateFiles(settings)
    state.refresh()
    unread = [file for file in state.unread.values() if (not file.absent if missed is None else file.message in missed)]
    return StateReading(state.files, unread)


async def _read_config(
    cluster: Cluster | None, settings: AgentSettings, flags: KubeletFlags | None, node: Json | None
) -> ConfigReading | NrtError:
    """Reads the kubelet's settings. Files and flags go before /configz, since its next start will use them."""
    paths = {"kubelet_config": "config", "kubelet_config_dir": "config-dir"}
    if settings.kubelet_config:
        del paths["kubelet_config"]
    if settings.kubelet_config_dir:
        del paths["kubelet_config_dir"]
    where = settings.model_copy(
        update={key: Path(flags.values[name]) for key, name in paths.items() if flags and name in flags.values}
    )
    try:
        flags_alone = flags and not where.kubelet_config and not where.kubelet_config_dir
        files = [] if flags_alone else load_config_files(where)
        takes_drop_ins = not flags or where.kubelet_config_dir
        ignored = [file.path for file in files if file.is_drop_in and not takes_drop_ins]
        files = [file for file in files if file.path not in ignored]
        config = merged_config(files)
        config = flags.over(config) if flags else config
    except InputError as error:
        if isinstance(error.__cause__, OSError) and cluster and node and settings.configz:
            with suppress(NrtError):
                url = configz_url(Node.parse(node, "the Node"))
                config = await fetch_configz(url, await cluster.headers(), cluster.kubelet_tls(settings.kubelet_ca))
                return ConfigReading(config, [url], is_configz=True)
        return error
    sources = [*(file.path for file in files), *(flags.settings if flags else ())]
    differs = bool(flags and (flags.settings or where.kubelet_config_path != settings.kubelet_config_path))
    seen = FlagsReading(flags.document, flags.others, "config-dir" in flags.values) if flags else None
    return ConfigReading(config, sources, differs, files, seen, ignored)


async def _read_api(cluster: Cluster, settings: AgentSettings, facts: NodeFacts) -> ApiFacts:
    api = ApiFacts()
    try:
        try:
            kind = await served_topologies(cluster, settings.api_version)
        except MissingCrdError as error:
            api.crd, api.refused = error, await _refused_calls(cluster, topologies("v1alpha2"), settings)
            await _read_node_and_pods(cluster, settings.node_name, facts)
            return api
        api.crd, api.refused = kind.version, await _refused_calls(cluster, kind, settings)
        api.cluster = await _read_own_objects(cluster, kind, settings, facts)
    except ApiError as error:
        api.error, api.is_forbidden = error, error.status == 403
    return api


def _agents_calls(kind: Kind, settings: AgentSettings) -> Iterator[tuple[Kind, str, str | None]]:
    """The calls that the agent makes: each a kind, a verb and a namespace, which is None for all."""
    calls: list[tuple[Kind, str, str | None]] = [
        (kind, "list watch", None),
        (NODES, "list watch", None),
        (PODS, "list watch", None),
    ]
    if not settings.no_publish:
        leases = (LEASES, "get create update", settings.namespace or pod_namespace())
        calls += [(kind, "create patch", None), leases, (EVENTS, "create", None)]
    if settings.dra:
        calls += [(SLICES, "list watch", None), (CLAIMS, "get", None)]
    return ((kind, verb, namespace) for kind, verbs, namespace in calls for verb in verbs.split())


async def _refused_calls(cluster: Cluster, kind: Kind, settings: AgentSettings) -> dict[str, list[str]]:
    refused: dict[str, list[str]] = {}
    for called, verb, namespace in _agents_calls(kind, settings):
        attributes = {"group": called.group, "resource": called.plural, "verb": verb, "namespace": namespace}
        review = await cluster.create(_REVIEWS.path(), {"spec": {"resourceAttributes": attributes}})
        if not review["status"]["allowed"]:
            refused.setdefault(called.plural + (f" in {namespace}" if namespace else ""), []).append(verb)
    return refused


async def _read_own_objects(
    cluster: Cluster, kind: Kind, settings: AgentSettings, facts: NodeFacts
) -> ClusterFacts | None:
    """Reads this node's part of the cluster, since all pods could exhaust the agent's memory. None without a Node."""
    name = settings.node_name
    nodes = await cluster.items(NODES.path(), fields=field_equals("metadata.name", name))
    if not nodes:
        return None
    of_cluster = ClusterFacts(settings.informer_mode)
    of_cluster.add_all(of_cluster.add_node, nodes)
    reader = FactsReader(cluster, kind, of_cluster)
    with suppress(ApiError):
        of_cluster.add_lease(await cluster.get(LEASES.path(name, settings.namespace or pod_namespace())) or {})
    await reader.read_node(name)
    await reader.settle()
    facts.published = of_cluster.bodies.get(name)
    await _read_node_and_pods(cluster, name, facts)
    return of_cluster


async def _read_node_and_pods(cluster: Cluster, name: str, facts: NodeFacts) -> None:
    for node in await cluster.items(NODES.path(), fields=field_equals("metadata.name", name)):
        facts.node = node
        facts.pods = await cluster.items(PODS.path(), fields=field_equals("spec.nodeName", name))
        with suppress(InputError):
            pods = [Pod.parse(body, "a pod") for body in facts.pods]
            traits = traits_of(node, name)
            for pod, body in zip(pods, facts.pods, strict=True):
                if obstacle := NodeSelection.of(body["spec"]).obstacle(name, traits):
                    facts.mismatched_pods[str(pod.key)] = obstacle
            facts.parsed_pods = pods
