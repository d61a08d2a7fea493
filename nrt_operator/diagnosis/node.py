"""All the checks of one node, in the order in which `doctor` prints them."""

from collections.abc import Iterator, Mapping, Sequence

from nrt_operator.diagnosis.cluster import check_cluster, check_crd
from nrt_operator.diagnosis.findings import Finding, from_error
from nrt_operator.diagnosis.kubelet import check_managers, check_reservations
from nrt_operator.diagnosis.node_facts import ApiFacts, ConfigReading, KubeletFacts, NodeFacts, StateReading
from nrt_operator.diagnosis.policy_options import check_options
from nrt_operator.diagnosis.restart import check_restart
from nrt_operator.diagnosis.start_up.gates import check_gates
from nrt_operator.diagnosis.start_up.settings import check_settings, note_unchecked
from nrt_operator.diagnosis.state_files import check_state_files
from nrt_operator.errors import NrtError
from nrt_operator.model.kubelet import CPU_STATE, MEMORY_STATE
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
        found = list(_check_kubelet(facts.kubelet, facts, minor, settings))
        yield from found
        yield _check_restart(facts.kubelet, facts, found)
        if isinstance(reading := facts.kubelet.settings, ConfigReading):
            yield note_unchecked(reading, minor, swap_is_on=facts.swap_is_on)
    yield from _check_api(facts.api, settings.node_name)


def _check_kubelet(
    kubelet: KubeletFacts, facts: NodeFacts, minor: int | None, settings: AgentSettings
) -> Iterator[Finding]:
    config, view, machine = kubelet.config, kubelet.view, facts.machine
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
    if not isinstance(reading := kubelet.settings, ConfigReading):
        yield _unreadable_settings(reading)
        return
    problems = list(check_settings(reading, minor, swap_is_on=facts.swap_is_on))
    yield from problems
    if (sources := _settings_sources(reading, settings)).level != "ok" or not problems:
        yield sources
    yield from check_gates(reading.config.feature_gates, minor)
    if machine is None:
        message = "the machine is not known, so the managers, their options and the reservations are not checked"
        yield Finding("reservations", "note", message, "check --sysfs-root")
        return
    yield from check_managers(view.config if view else reading.config, len(machine.nodes), minor)
    yield from check_options(reading.config, machine, minor)
    yield from check_reservations(reading.config, machine)


def _check_restart(kubelet: KubeletFacts, facts: NodeFacts, earlier: Sequence[Finding]) -> Finding:
    config, files = kubelet.config, kubelet.state_readings[-1].files
    unknown = "it is not checked which pods a restart of the kubelet would fail, as"
    if not (config and facts.machine) or any(each.level == "error" and each.check != "socket" for each in earlier):
        return Finding("restart", "note", f"{unknown} there are errors above", "correct those first")
    if facts.parsed_pods is None:
        fix = "give --kubeconfig and --node-name, or drain the node before a restart"
        return Finding("restart", "note", f"{unknown} the node's pods could not be read", fix)
    has_memory = MEMORY_STATE in files and files[MEMORY_STATE].memory_zones.keys() == {
        zone.id for zone in facts.machine.nodes
    }
    if (config.exclusive_cpus and CPU_STATE not in files) or (config.exclusive_memory and not has_memory):
        return Finding("restart", "note", f"{unknown} a state file is missing", "drain the node before a restart")
    return check_restart(config, facts.machine, files, facts.parsed_pods, facts.mismatched_pods)


def _check_state(
    reading: StateReading, config: KubeletConfig | None, machine: Machine | None, settings: AgentSettings
) -> list[Finding]:
    found = [
        Finding("state-files", "warning" if file.absent else "error", file.cause, file.fix) for file in reading.unread
    ]
    found += check_state_files(config, machine, reading.files) if config else ()
    if not found and not reading.files:
        return [Finding("state-files", "note", f"there are none in {settings.kubelet_dir}", "check --kubelet-dir")]
    if not found and not (config and machine):
        message = f"read {', '.join(reading.files)}, but without the settings and the machine they are not checked"
        return [Finding("state-files", "note", message, "correct the errors first")]
    return found or [Finding("state-files", "ok", f"read {', '.join(reading.files)}")]


def _unreadable_settings(error: NrtError) -> Finding:
    if isinstance(error.__cause__, OSError):
        fix = "point --kubelet-config at the kubelet's file, or let the agent `get` nodes/configz"
        return Finding("settings", "error", f"the kubelet's settings are unknown: {error}", fix)
    # The kubelet does start on a repeated key or document.
    is_repeat = "is given twice" in str(error) or "KubeletConfiguration documents" in str(error)
    effect = "silently ignores one of them" if is_repeat else "will not start"
    fix = f"correct it, or the kubelet {effect}" + (_CASE if "ManagerPolicy:" in str(error) else "")
    return Finding("settings", "error", str(error), fix)


def _settings_sources(reading: ConfigReading, settings: AgentSettings) -> Finding:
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
