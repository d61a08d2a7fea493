"""Reads a node as its agent would, going on after each failure, and runs the node's checks."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.credentials import pod_namespace
from nrt_operator.cluster.discovery import MissingCrdError, served_topologies
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kinds import EVENTS, LEASES, NODES, PODS, Kind, field_equals, topologies
from nrt_operator.diagnosis.cluster import ClusterFacts, crd_finding
from nrt_operator.diagnosis.findings import Finding, from_error
from nrt_operator.diagnosis.kubelet import check_managers, check_reservations
from nrt_operator.diagnosis.policy_options import check_options
from nrt_operator.diagnosis.schedulers import Cache
from nrt_operator.diagnosis.state_files import check_state_files
from nrt_operator.errors import InputError, NrtError
from nrt_operator.integrations.dra.reader import CLAIMS, SLICES
from nrt_operator.inventory.connection import Connection
from nrt_operator.inventory.facts.cluster import FactsReader
from nrt_operator.inventory.local_cluster import cluster_if_any
from nrt_operator.kubelet.config_file import read_config_files
from nrt_operator.kubelet.configz import configz_url, fetch_configz
from nrt_operator.kubelet.files import kubelet_files
from nrt_operator.kubelet.podresources import KubeletError
from nrt_operator.kubelet.process import KubeletFlags, running_kubelets
from nrt_operator.kubelet.reader import read_kubelet_once
from nrt_operator.kubelet.state_files import StateFiles
from nrt_operator.machine.reader import MachineReader
from nrt_operator.model.kubelet import KubeletView
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.machine import Machine
from nrt_operator.model.node import Node
from nrt_operator.model.schema import Json
from nrt_operator.settings.agent import AgentSettings
from nrt_operator.text.printable import counted

_REVIEWS = Kind("authorization.k8s.io", "v1", "selfsubjectaccessreviews")
_BETWEEN_WRITES = 0.2
"""One admission writes a state file several times, and between two writes it does not add up."""
_CASE = "; case matters, and the CPU manager's policy is `static` where the memory manager's is `Static`"


@dataclass
class NodeFacts:
    """What was found on a node, and what could be read there."""

    findings: list[Finding] = field(default_factory=list)
    machine: Machine | None = None
    view: KubeletView | None = None
    node: Json | None = None
    pods: list[Json] = field(default_factory=list)
    published: Json | None = None


async def examine_node(connection: Connection, settings: AgentSettings) -> NodeFacts:
    facts = NodeFacts()
    try:
        facts.machine = machine = MachineReader(settings.sysfs_root, settings.proc_root).read()
        summary = f"{counted(len(machine.nodes), 'NUMA zone')} with {counted(len(machine.cpus), 'CPU')} online"
        facts.findings.append(Finding("sysfs", "ok", summary))
    except NrtError as error:
        facts.findings.append(from_error("sysfs", "error", error, "check --sysfs-root"))
    async with cluster_if_any(connection) as cluster:
        # The API first: a pod that it shows as admitted is then surely in what the kubelet says.
        of_cluster = await _ask_cluster(cluster, settings, facts)
        await _ask_kubelet(cluster if isinstance(cluster, Cluster) else None, settings, facts)
    facts.findings += of_cluster
    return facts


async def _ask_kubelet(cluster: Cluster | None, settings: AgentSettings, facts: NodeFacts) -> None:
    kubelets = list(running_kubelets())
    if settings.kubelet_files:
        try:
            with suppress(InputError):
                kubelet_files(settings.kubelet_files).config_paths(settings.kubelet_config_path, None)
        except NrtError as error:
            facts.findings.append(from_error("state-files", "error", error, "check --kubelet-files"))
            return
    flags = next((each for each in kubelets if each.root == settings.kubelet_dir), None)
    config, of_config = await _find_config(cluster, settings, flags, facts.node)
    try:
        facts.view, unread = await read_kubelet_once(settings, config or KubeletConfig())
        facts.findings.append(
            Finding("socket", "ok", f"the kubelet answers, and lists {counted(len(facts.view.listed), 'pod')}")
        )
    except KubeletError as error:
        finding, unread = from_error("socket", "error", error, "see the kubelet's log"), None
        if kubelets and not flags and error.code == "NOT_FOUND":
            finding = Finding(
                "socket", "error", finding.message, f"set --kubelet-dir {kubelets[0].root}, the running kubelet's root"
            )
        facts.findings.append(finding)
    of_state = _state_findings(settings, config, facts.machine, unread)
    if facts.view and any(finding.is_problem for finding in of_state):
        await asyncio.sleep(_BETWEEN_WRITES)
        of_state = _state_findings(settings, config, facts.machine, unread)
    facts.findings += of_state
    facts.findings.append(of_config)
    if config:
        minor = Node.parse(facts.node, "the Node").kubelet_minor if facts.node else None
        zones = len(facts.machine.nodes) if facts.machine else 0
        facts.findings += check_managers(facts.view.config if facts.view else config, zones, minor)
        facts.findings += check_options(config, facts.machine, minor)
        facts.findings += check_reservations(config, facts.machine) if facts.machine else []


def _state_findings(
    settings: AgentSettings, config: KubeletConfig | None, machine: Machine | None, unread: list[str] | None
) -> list[Finding]:
    """`unread` has the files that matter on this node; without a kubelet's answer, those that are there do."""
    state = StateFiles(settings)
    state.refresh()
    found = [
        Finding("state-files", "warning" if file.absent else "error", file.cause, file.fix)
        for file in state.unread.values()
        if (not file.absent if unread is None else file.message in unread)
    ]
    found += check_state_files(config, machine, state.files) if config else ()
    if not found and not state.files:
        return [Finding("state-files", "note", f"there are none in {settings.kubelet_dir}", "check --kubelet-dir")]
    return found or [Finding("state-files", "ok", f"read {', '.join(state.files)}")]


async def _find_config(
    cluster: Cluster | None, settings: AgentSettings, flags: KubeletFlags | None, node: Json | None
) -> tuple[KubeletConfig | None, Finding]:
    """The files and flags go first, since they are what the kubelet's next start will use."""
    paths = (
        {"kubelet_config": "config", "kubelet_config_dir": "config-dir"}
        if flags and not settings.kubelet_config
        else {}
    )
    where = settings.model_copy(
        update={key: Path(flags.values[name]) for key, name in paths.items() if flags and name in flags.values}
    )
    try:
        flags_alone = flags and not where.kubelet_config and not where.kubelet_config_dir
        config = KubeletConfig(eviction_hard={}) if flags_alone else read_config_files(where)
        config = flags.over(config) if flags else config
    except InputError as error:
        if not isinstance(error.__cause__, OSError):
            fix = "correct it, or the kubelet will not start" + (_CASE if "ManagerPolicy:" in str(error) else "")
            return None, Finding("settings", "error", str(error), fix)
        if cluster and node and settings.configz:
            with suppress(NrtError):
                url = configz_url(Node.parse(node, "the Node"))
                config = await fetch_configz(url, await cluster.headers(), cluster.kubelet_tls(settings.kubelet_ca))
                return config, Finding("settings", "ok", f"read from {url}")
        fix = "point --kubelet-config at the kubelet's file, or let the agent `get` nodes/configz"
        return None, Finding("settings", "error", f"the kubelet's settings are unknown: {error}", fix)
    sources = [*([] if flags_alone else [str(where.kubelet_config_path)]), *(flags.settings if flags else ())]
    if flags and (flags.settings or where.kubelet_config_path != settings.kubelet_config_path):
        message = f"the kubelet takes them from {', '.join(sources)}, not only from {settings.kubelet_config_path}"
        fix = "leave /configz open to the agent, or give it --kubelet-config and the same policy flags"
        return config, Finding("settings", "note", message, fix)
    return config, Finding("settings", "ok", f"read from {', '.join(sources) or 'the defaults'}")


async def _ask_cluster(cluster: Cluster | NrtError | None, settings: AgentSettings, facts: NodeFacts) -> list[Finding]:
    if cluster is None:
        return [
            Finding(
                "api",
                "note",
                "there are no credentials, so the CRD, RBAC and the object are not checked",
                "give --kubeconfig",
            )
        ]
    if isinstance(cluster, NrtError):
        return [from_error("api", "error", cluster, "check --kubeconfig")]
    found: list[Finding] = []
    try:
        kind = await served_topologies(cluster, settings.api_version)
        found += [crd_finding(kind.version), await _check_access(cluster, kind, settings)]
        found += await _check_object(cluster, kind, settings, facts)
    except MissingCrdError as error:
        found += [
            from_error("crd", "error", error, "install the CRD"),
            await _check_access(cluster, topologies("v1alpha2"), settings),
        ]
    except ApiError as error:
        if not (error.status == 403 and any(finding.is_problem for finding in found)):
            found.append(from_error("api", "error", error, "see the API server's log"))
    return found


def _agents_calls(kind: Kind, settings: AgentSettings) -> Iterator[tuple[Kind, str, str | None]]:
    """Each kind with a verb and, where one is enough, a namespace."""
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


async def _check_access(cluster: Cluster, kind: Kind, settings: AgentSettings) -> Finding:
    refused: dict[str, list[str]] = {}
    for called, verb, namespace in _agents_calls(kind, settings):
        attributes = {"group": called.group, "resource": called.plural, "verb": verb, "namespace": namespace}
        review = await cluster.create(_REVIEWS.path(), {"spec": {"resourceAttributes": attributes}})
        if not review["status"]["allowed"]:
            refused.setdefault(called.plural + (f" in {namespace}" if namespace else ""), []).append(verb)
    if not refused:
        return Finding("rbac", "ok", "these credentials allow every call that the agent makes")
    fix = "bind the chart's agent roles to this account; in the agent's pod, `doctor` checks the agent's own"
    subjects = {what: ", ".join(verbs) for what, verbs in refused.items()}
    return Finding("rbac", "error", "these credentials lack permissions that the agent needs", fix, subjects)


async def _check_object(cluster: Cluster, kind: Kind, settings: AgentSettings, facts: NodeFacts) -> list[Finding]:
    """The cluster's checks for this node alone: listing all pods could exhaust the agent's memory."""
    name = settings.node_name
    nodes = await cluster.items(NODES.path(), fields=field_equals("metadata.name", name))
    if not nodes:
        return [Finding("api", "error", f"the cluster has no Node {name}", "give this node's name as --node-name")]
    of_cluster = ClusterFacts(Cache(informer_mode=settings.informer_mode))
    of_cluster.add_all(of_cluster.add_node, nodes)
    reader = FactsReader(cluster, kind, of_cluster)
    with suppress(ApiError):
        of_cluster.add_lease(await cluster.get(LEASES.path(name, settings.namespace or pod_namespace())) or {})
    await reader.read_node(name)
    await reader.settle()
    facts.node, facts.published = nodes[0], of_cluster.bodies.get(name)
    facts.pods = await cluster.items(PODS.path(), fields=field_equals("spec.nodeName", name))
    return [
        finding for finding in of_cluster.findings(reader.read_at) if finding.check != "zones"
    ]  # see check_managers
