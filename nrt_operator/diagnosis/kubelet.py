"""Checks of a kubelet's settings, against each other, its machine and its state files."""

from collections.abc import Iterator, Mapping

from nrt_operator.diagnosis.findings import Finding
from nrt_operator.model.cpuset import format_cpu_list
from nrt_operator.model.kubelet import CPU_STATE, MEMORY_STATE, StateFile
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.machine import Machine
from nrt_operator.model.quantity import format_quantity

_WILL_NOT_START = "so the kubelet does not start with these settings"


def check_managers(config: KubeletConfig) -> list[Finding]:
    found = []
    if config.topology_manager_policy == "none":
        message = "the topology manager is off, so nothing is aligned and schedulers pass this node unchecked"
        fix = "set topologyManagerPolicy: single-numa-node and restart the kubelet"
        found.append(Finding("managers", "warning", message, fix))
    if not config.exclusive_cpus:
        message = "the CPU manager is off, so no container gets CPUs of its own and zones show none as used"
        found.append(
            Finding(
                "managers", "warning", message, _switch("cpuManagerPolicy: static", "reservedSystemCPUs", CPU_STATE)
            )
        )
    if not config.exclusive_memory:
        message = "the memory manager is off, so memory is not tied to zones and zones show none as used"
        found.append(
            Finding(
                "managers", "warning", message, _switch("memoryManagerPolicy: Static", "reservedMemory", MEMORY_STATE)
            )
        )
    summary = f"{config.topology_manager_policy}, {config.topology_manager_scope} scope; CPUs, memory pinned"
    return found or [Finding("managers", "ok", summary)]


def _switch(policy: str, reservation: str, file: str) -> str:
    return f"set {policy} and {reservation}, drain the node, remove {file} and restart the kubelet"


def check_reservations(config: KubeletConfig, machine: Machine) -> list[Finding]:
    faults = (*_cpu_faults(config, machine), *_memory_faults(config, machine), *_zone_faults(config, machine))
    found = [Finding("reservations", "error", f"{cause}, {_WILL_NOT_START}", fix) for cause, fix in faults]
    return found or [Finding("reservations", "ok", "the reserved CPUs and memory add up")]


def _cpu_faults(config: KubeletConfig, machine: Machine) -> Iterator[tuple[str, str]]:
    if config.exclusive_cpus and not config.reserved_system_cpus and not config.reserved("cpu"):
        yield "the static CPU policy has no reserved CPU", "set reservedSystemCPUs, or cpu in kubeReserved"
    if offline := config.reserved_system_cpus.difference(machine.cpus):
        yield (
            f"reservedSystemCPUs names {format_cpu_list(offline)}, which the machine does not have online",
            f"choose among CPUs {format_cpu_list(machine.cpus)}",
        )


def _memory_faults(config: KubeletConfig, machine: Machine) -> Iterator[tuple[str, str]]:
    if not config.exclusive_memory:
        return
    zones = {node.id for node in machine.nodes}
    if unknown := {entry.numa_node for entry in config.reserved_memory} - zones:
        yield (
            f"reservedMemory names NUMA node {format_cpu_list(unknown)}, which the machine does not have",
            f"choose among NUMA nodes {format_cpu_list(zones)}",
        )
    for name in sorted({"memory"}.union(*(entry.limits for entry in config.reserved_memory))):
        placed = sum(entry.limits.get(name, 0) for entry in config.reserved_memory)
        capacity = sum(node.memory for node in machine.nodes)
        owed = config.reserved_memory_bytes(capacity) if name == "memory" else config.reserved(name)
        if placed != owed:
            given, due = (format_quantity(amount, name) for amount in (placed, owed))
            yield (
                f"reservedMemory has {given} of {name}, but kubeReserved + systemReserved + evictionHard is {due}",
                f"make the {name} in reservedMemory add up to {due}",
            )
        elif name == "memory" and not placed:
            yield "the Static memory policy has no reserved memory", "set memory in kubeReserved and in reservedMemory"


def _zone_faults(config: KubeletConfig, machine: Machine) -> Iterator[tuple[str, str]]:
    count = len(machine.nodes)
    if config.topology_manager_policy != "none" and count > config.max_numa_nodes:
        yield (
            f"the machine has {count} NUMA nodes and the topology manager allows {config.max_numa_nodes}",
            f'set max-allowable-numa-nodes: "{count}" in topologyManagerPolicyOptions',
        )


def check_recorded_policies(config: KubeletConfig, files: Mapping[str, StateFile]) -> Iterator[Finding]:
    for name, policy in ((CPU_STATE, config.cpu_manager_policy), (MEMORY_STATE, config.memory_manager_policy)):
        if name in files and files[name].policy != policy:
            message = (
                f"{name} was written under the policy {files[name].policy}, but the settings say {policy}; "
                "unless a flag overrides them, the kubelet will not start again"
            )
            yield Finding("state-files", "error", message, f"drain the node, remove {name} and restart the kubelet")
