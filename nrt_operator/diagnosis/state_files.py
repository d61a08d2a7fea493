"""The state files that keep a kubelet from starting, because they no longer agree with its settings or its machine.

It follows `restoreState` and `validateState` of the CPU manager and the memory manager in kubelet 1.34.
"""

from collections.abc import Iterator, Mapping

from nrt_operator.accounting.cpus import reserved_cpus
from nrt_operator.accounting.memory import agrees_with_itself, charged_blocks
from nrt_operator.diagnosis.findings import Finding
from nrt_operator.model.cpuset import format_cpu_list
from nrt_operator.model.kubelet import CPU_STATE, MEMORY_STATE, StateFile
from nrt_operator.model.kubelet_config import KubeletConfig, is_true
from nrt_operator.model.machine import Machine, NumaZone
from nrt_operator.model.policies import STRICT_CPU_RESERVATION
from nrt_operator.model.quantity import format_quantity


def check_state_files(
    config: KubeletConfig, machine: Machine | None, files: Mapping[str, StateFile]
) -> Iterator[Finding]:
    """One finding for each file on which the kubelet would exit at its next start."""
    managers = (
        (CPU_STATE, config.cpu_manager_policy, config.exclusive_cpus, _cpu_faults),
        (MEMORY_STATE, config.memory_manager_policy, config.exclusive_memory, _memory_faults),
    )
    for name, policy, is_on, faults in managers:
        if (file := files.get(name)) is None:
            continue
        if file.policy != policy:
            cause = f"was written under the policy {file.policy}, but the settings say {policy}, so"
        elif fault := next(faults(config, machine, file), None) if machine and is_on else None:
            cause = f"{fault}, so"
        else:
            continue
        message = f"{name} {cause} the kubelet will not start again"
        yield Finding("state-files", "error", message, f"drain the node, remove {name} and restart the kubelet")


def _cpu_faults(config: KubeletConfig, machine: Machine, file: StateFile) -> Iterator[str]:
    shared = file.shared_cpus
    held = frozenset[int]().union(*(each.cpus for containers in file.pods.values() for each in containers.values()))
    if not shared:
        yield from ["gives CPUs to containers and has no shared ones"] if file.pods else ()
        return
    expected = frozenset(machine.cpus)
    is_strict = is_true(config.cpu_manager_policy_options.get(STRICT_CPU_RESERVATION))
    reserved = reserved_cpus(machine, config) & expected
    # Among cores of different sizes we cannot tell which CPUs the kubelet picks for a reservation that names none.
    if not config.reserved_system_cpus and len(expected) % len({cpu.core for cpu in machine.cpus.values()}):
        reserved = expected - shared - held if is_strict else frozenset()
    if is_strict:
        expected -= reserved
        if wrong := reserved & shared:
            yield f"shares the reserved CPUs {format_cpu_list(wrong)}, which {STRICT_CPU_RESERVATION} forbids"
    if wrong := reserved & held:
        yield f"gives the reserved CPUs {format_cpu_list(wrong)} to a container"
    if wrong := shared & held:
        yield f"has CPUs {format_cpu_list(wrong)} both shared and given to a container"
    if shared | held != expected:
        yield f"covers CPUs {format_cpu_list(shared | held)}, but the kubelet would find {format_cpu_list(expected)}"


def _memory_faults(config: KubeletConfig, machine: Machine, file: StateFile) -> Iterator[str]:
    if not file.memory_zones:
        yield from ["gives memory to containers and has no machine state"] if file.pods else ()
        return
    if (ids := {zone.id for zone in machine.nodes}) != file.memory_zones.keys():
        yield f"has the NUMA zones {format_cpu_list(file.memory_zones)}, but the machine has {format_cpu_list(ids)}"
        return
    masks = {block.zones for containers in file.pods.values() for block in charged_blocks(containers)}
    for zone in machine.nodes:
        yield from _zone_faults(config, zone, file)
        if {mask for mask in masks if zone.id in mask} - {file.memory_zones[zone.id].group}:
            yield f"has containers in NUMA zone {zone.id} whose memory spans other zones than that zone's group"
    if not agrees_with_itself(file):
        yield "counts other amounts in its zones than its containers hold"


def _zone_faults(config: KubeletConfig, zone: NumaZone, file: StateFile) -> Iterator[str]:
    recorded, sizes = file.memory_zones[zone.id], zone.memory_capacity
    for name in sorted(sizes.keys() & recorded.total.keys()):
        reserved = sum(entry.limits.get(name, 0) for entry in config.reserved_memory if entry.numa_node == zone.id)
        pairs = (
            ("", recorded.total, sizes[name], "the machine has"),
            ("reserved ", recorded.system_reserved, reserved, "reservedMemory has"),
        )
        for what, table, now, source in pairs:
            if table[name] != now:
                was, has = format_quantity(table[name], name), format_quantity(now, name)
                yield f"has {was} of {what}{name} in NUMA zone {zone.id}, but {source} {has}"
    for name in sorted(sizes.keys() ^ recorded.total.keys()):
        yield f"{'lacks' if name in sizes else 'has'} {name} in NUMA zone {zone.id}, unlike the machine"
