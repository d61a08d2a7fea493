"""Checks of a kubelet's managers and reservations against its machine."""

from collections.abc import Iterator

from nrt_operator.diagnosis.findings import WILL_NOT_START, Finding
from nrt_operator.diagnosis.limits import stall_findings
from nrt_operator.model.cpuset import format_cpu_list
from nrt_operator.model.kubelet import CPU_STATE, MEMORY_STATE
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.machine import Machine
from nrt_operator.model.policies import MAX_ALLOWABLE_NUMA_NODES, MOST_SEARCHED_ZONES, TopologyPolicy
from nrt_operator.model.quantity import format_quantity
from nrt_operator.nrt.names import is_memory


def check_managers(config: KubeletConfig, zones: int, minor: int | None) -> list[Finding]:
    """Names each manager that is off, unless turning it on would make the kubelet stall."""
    aligns, found = config.topology_manager_policy != TopologyPolicy.NONE, []
    limit = f'{MAX_ALLOWABLE_NUMA_NODES}: "{zones}" in topologyManagerPolicyOptions'
    may_align = not any(stall_findings(zones, aligns=True, pins_memory=False, minor=minor))
    if not aligns and may_align:
        message = "the topology manager is off, so a pod's CPUs, memory and devices are not aligned"
        more = f" and {limit}," if zones > config.max_numa_nodes else ""
        fix = f"set topologyManagerPolicy: {TopologyPolicy.SINGLE_NUMA_NODE}{more} and restart the kubelet"
        found.append(Finding("managers", "warning", message, fix))
    if aligns and zones > config.max_numa_nodes:
        message = f"the machine has {zones} NUMA zones and the topology manager allows {config.max_numa_nodes}"
        fix = f"set {limit}" if may_align else "set topologyManagerPolicy: none, since a higher limit makes it stall"
        found.append(Finding("reservations", "error", f"{message}, {WILL_NOT_START}", fix))
    if not config.exclusive_cpus:
        message = "the CPU manager is off, so no container gets CPUs of its own and zones show none as used"
        fix = _switch("cpuManagerPolicy: static", "reservedSystemCPUs", CPU_STATE)
        found.append(Finding("managers", "warning", message, fix))
    if not config.exclusive_memory and zones <= MOST_SEARCHED_ZONES:
        message = "the memory manager is off, so memory is not tied to zones and zones show none as used"
        fix = _switch("memoryManagerPolicy: Static", "reservedMemory", MEMORY_STATE)
        found.append(Finding("managers", "warning", message, fix))
    found += stall_findings(zones, aligns=aligns, pins_memory=config.exclusive_memory, minor=minor)
    pinned = (
        "CPUs, memory pinned" if config.exclusive_memory else f"CPUs pinned, which is all that is safe on {zones} zones"
    )
    return found or [
        Finding("managers", "ok", f"{config.topology_manager_policy}, {config.topology_manager_scope} scope; {pinned}")
    ]


def _switch(policy: str, reservation: str, file: str) -> str:
    return f"set {policy} and {reservation}, drain the node, remove {file} and restart the kubelet"


def check_reservations(config: KubeletConfig, machine: Machine) -> list[Finding]:
    faults = (*_cpu_faults(config, machine), *_memory_faults(config, machine))
    found = [Finding("reservations", "error", f"{cause}, {WILL_NOT_START}", fix) for cause, fix in faults]
    return found or [Finding("reservations", "ok", "the reserved CPUs and memory add up")]


def _cpu_faults(config: KubeletConfig, machine: Machine) -> Iterator[tuple[str, str]]:
    if config.exclusive_cpus and not config.reserved_system_cpus and not config.reserved("cpu"):
        yield "the static CPU policy has no reserved CPU", "set reservedSystemCPUs, or cpu in kubeReserved"
    if config.exclusive_cpus and not config.reserved_system_cpus and config.reserved("cpu") > len(machine.cpus):
        yield f"more CPUs are reserved than the machine's {len(machine.cpus)}", "lower cpu in kubeReserved"
    if offline := config.reserved_system_cpus.difference(machine.cpus):
        yield (
            f"reservedSystemCPUs names {format_cpu_list(offline)}, which the machine does not have online",
            f"choose among CPUs {format_cpu_list(machine.cpus)}",
        )


def _memory_faults(config: KubeletConfig, machine: Machine) -> Iterator[tuple[str, str]]:
    limits = [(entry.numa_node, name, size) for entry in config.reserved_memory for name, size in entry.limits.items()]
    for index, (zone, name, size) in enumerate(limits):
        if not size or not is_memory(name) or (zone, name) in (each[:2] for each in limits[:index]):
            rule = "name memory or one size of hugepages once for each zone, with an amount above 0"
            yield f"reservedMemory has an invalid entry for {name} in NUMA zone {zone}", rule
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
