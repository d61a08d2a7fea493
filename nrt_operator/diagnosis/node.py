"""All the checks of one node, in the order in which `doctor` prints them."""

from collections.abc import Iterator, Mapping, Sequence

from nrt_operator.diagnosis.cluster import check_cluster, check_crd
from nrt_operator.diagnosis.findings import Finding, from_error
from nrt_operator.diagnosis.kubelet import check_managers, check_reservations
from nrt_operator.diagnosis.node_facts import ApiFacts, ConfigReading, KubeletFacts, NodeFacts, StateReading
from nrt_operator.diagnosis.policy_options import check_options
from nrt_operator.diagnosis.state_files import check_state_files
from nrt_operator.errors import NrtError
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.machine import Machine
from nrt_operator.model.node import Node
from nrt_operator.settings.agent import AgentSettings
from nrt_operator.text.printable import counted

_CASE = "; case matters, and the CPU manager's policy is `static` where the memory manager's is `Static`"


def check_node(facts: NodeFacts, settings: AgentSettings) -> Iterator[Finding]:
    if machine := facts.machine:
        summary = f"{counted(len(machine.nodes), 'NUMA zone')} with {counted(len(machine.cpus), 'CPU')} online"
        yield Finding("sysfs", "ok", summary)
    if facts.sysfs_error:
        yield from_error("sysfs", "error", facts.sysfs_error, "check --sysfs-root")
    if facts.file_server_error:
        yield from_error("state-files", "error", facts.file_server_error, "check --kubelet-files")
    if facts.kubelet:
        minor = Node.parse(facts.node, "the Node").kubelet_minor if facts.node else None
        yield from _check_kubelet(facts.kubelet, machine, minor, settings)
    yield from _check_api(facts.api, settings.node_name)


def _check_kubelet(
    kubelet: KubeletFacts, machine: Machine | None, minor: int | None, settings: AgentSettings
) -> Iterator[Finding]:
    config, view = kubelet.config, kubelet.view
    if view:
        yield Finding("socket", "ok", f"the kubelet answers, and lists {counted(len(view.listed), 'pod')}")
    elif (error := kubelet.socket_error) and kubelet.other_root:
        fix = f"set --kubelet-dir {kubelet.other_root}, the running kubelet's root"
        yield Finding("socket", "error", error.cause, fix)
    elif error:
        yield from_error("socket", "error", error, "see the kubelet's log")
    # One reading may have fallen between two writes of the kubelet, so only a fault that lasts counts.
    results = [_check_state(reading, config, machine, settings) for reading in kubelet.state_readings]
    yield from next((found for found in results if not any(each.is_problem for each in found)), results[-1])
    yield _check_settings(kubelet.settings, settings)
    if config:
        yield from check_managers(view.config if view else config, len(machine.nodes) if machine else 0, minor)
        yield from check_options(config, machine, minor)
        yield from check_reservations(config, machine) if machine else ()


def _check_state(
    reading: StateReading, config: KubeletConfig | None, machine: Machine | None, settings: AgentSettings
) -> list[Finding]:
    found = [
        Finding("state-files", "warning" if file.absent else "error", file.cause, file.fix) for file in reading.unread
    ]
    found += check_state_files(config, machine, reading.files) if config else ()
    if not found and not reading.files:
        return [Finding("state-files", "note", f"there are none in {settings.kubelet_dir}", "check --kubelet-dir")]
    return found or [Finding("state-files", "ok", f"read {', '.join(reading.files)}")]


def _check_settings(reading: ConfigReading | NrtError, settings: AgentSettings) -> Finding:
    if isinstance(reading, NrtError):
        if isinstance(reading.__cause__, OSError):
            fix = "point --kubelet-config at the kubelet's file, or let the agent `get` nodes/configz"
            return Finding("settings", "error", f"the kubelet's settings are unknown: {reading}", fix)
        fix = "correct it, or the kubelet will not start" + (_CASE if "ManagerPolicy:" in str(reading) else "")
        return Finding("settings", "error", str(reading), fix)
    sources = ", ".join(reading.sources)
    if reading.differs_from_agent:
        message = f"the kubelet takes them from {sources}, not only from {settings.kubelet_config_path}"
        fix = "leave /configz open to the agent, or give it --kubelet-config and the same policy flags"
        return Finding("settings", "note", message, fix)
    return Finding("settings", "ok", f"read from {sources or 'the defaults'}")


def _check_api(api: ApiFacts | NrtError | None, node_name: str) -> list[Finding]:
    if api is None:
        message = "there are no credentials, so the CRD, RBAC and the object are not checked"
        return [Finding("api", "note", message, "give --kubeconfig")]
    if isinstance(api, NrtError):
        return [from_error("api", "error", api, "check --kubeconfig")]
    found = [check_crd(api.crd), _check_access(api.refused)] if api.crd and api.refused is not None else []
    if api.cluster:
        # `check_managers` has judged the zones already, from the kubelet's own settings.
        found += (finding for finding in check_cluster(api.cluster) if finding.check != "zones")
    elif api.error:
        if not (api.is_forbidden and any(finding.is_problem for finding in found)):
            found.append(from_error("api", "error", api.error, "see the API server's log"))
    elif isinstance(api.crd, str):
        fix = "give this node's name as --node-name"
        found.append(Finding("api", "error", f"the cluster has no Node {node_name}", fix))
    return found


def _check_access(refused: Mapping[str, Sequence[str]]) -> Finding:
    if not refused:
        return Finding("rbac", "ok", "these credentials allow every call that the agent makes")
    fix = "bind the chart's agent roles to this account; in the agent's pod, `doctor` checks the agent's own"
    subjects = {resource: ", ".join(verbs) for resource, verbs in refused.items()}
    return Finding("rbac", "error", "these credentials lack permissions that the agent needs", fix, subjects)
