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
    found += _overdrawn_zones(config, machine)
    return found or [Finding("reservations", "ok", "the reserved CPUs and memory add up")]


def _cpu_faults(config: KubeletConfig, machine: Machine) -> Iterator[tuple[str, str]]:
    if config.exclusive_cpus and not config.reserved_system_cpus and not config.reserved("cpu"):
        yield "the static CPU policy has no reserved CPU", "set reservedSystemCPUs, or cpu in kubeReserved"
    if not config.reserved_system_cpus and config.reserved("cpu") > len(machine.cpus):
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
    capacity = sum(node.memory for node in machine.nodes)
    if config.reserved_memory_bytes(capacity) > capacity:
        fix = "lower memory in kubeReserved, systemReserved or evictionHard"
        yield f"more memory is reserved than the machine's {format_quantity(capacity, 'memory')}", fix
    if not config.exclusive_memory:
        return
    for zone, name, size in limits:
        if name != "memory" and is_memory(name):
            yield f"reservedMemory has {name}, but hugepages cannot be reserved", f"remove {name} from it"
        elif size.denominator != 1:
            yield f"reservedMemory has no whole number of bytes in NUMA zone {zone}", "write it in Mi"
    zones = {node.id for node in machine.nodes}
    if unknown := {entry.numa_node for entry in config.reserved_memory} - zones:
        yield (
            f"reservedMemory names NUMA node {format_cpu_list(unknown)}, which the machine does not have",
            f"choose among NUMA nodes {format_cpu_list(zones)}",
        )
    placed, owed = sum(size for _, name, size in limits if name == "memory"), config.reserved_memory_bytes(capacity)
    if placed != owed:
        given, due = (format_quantity(amount, "memory") for amount in (placed, owed))
        yield (
            f"reservedMemory has {given} of memory, but kubeReserved + systemReserved + evictionHard is {due}",
            f"make the memory in reservedMemory add up to {due}",
        )
    elif not placed:
        yield "the Static memory policy has no reserved memory", "set memory in kubeReserved and in reservedMemory"


def _overdrawn_zones(config: KubeletConfig, machine: Machine) -> Iterator[Finding]:
    """The kubelet starts, but its unsigned subtraction wraps around."""
    for zone in machine.nodes if config.exclusive_memory else ():
        reserved = sum(entry.limits.get("memory", 0) for entry in config.reserved_memory if entry.numa_node == zone.id)
        if reserved > zone.memory - sum(size * pages for size, pages in zone.hugepages.items()):
            message = f"reservedMemory takes more than NUMA zone {zone.id} has, so the kubelet miscounts that zone"
            yield Finding("reservations", "error", message, "spread reservedMemory over the zones")
