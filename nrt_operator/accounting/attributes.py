"""The object's top-level attributes."""

from collections.abc import Collection, Iterator
from functools import lru_cache

from nrt_operator.accounting.cpus import CpuPool
from nrt_operator.accounting.devices import DevicePool, unlocated_devices
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import Ledger
from nrt_operator.model.cpuset import format_cpu_list
from nrt_operator.model.kubelet import KubeletView
from nrt_operator.model.machine import Cpu, Machine
from nrt_operator.model.node import Node
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt import names
from nrt_operator.nrt.fingerprint import InformerMode, counted_by_scheduler, fingerprint
from nrt_operator.nrt.layout import DeviceGroup, format_cores, format_cpu_lists, format_device_groups

NO_SUCH_POD = PodName("", "a pod is not yet counted")
_GROUPS_ENFORCED_FROM = 32


def kubelet_attributes(view: KubeletView, ledger: Ledger) -> dict[str, str]:
    config = view.config
    attributes = {
        names.POLICY: config.topology_manager_policy,
        names.SCOPE: config.topology_manager_scope,
        names.MAX_NUMA_NODES: str(config.max_numa_nodes),
        names.TOPOLOGY_OPTIONS: names.format_pairs(config.topology_manager_policy_options),
        names.CPU_POLICY: config.cpu_manager_policy,
        names.CPU_OPTIONS: names.format_pairs(config.cpu_manager_policy_options),
        names.MEMORY_POLICY: config.memory_manager_policy,
        names.EXCLUSIVE_CPUS: str(config.exclusive_cpus).lower(),
        names.EXCLUSIVE_MEMORY: str(config.exclusive_memory).lower(),
        names.EXCLUSIVE_DEVICES: str(bool(ledger.devices)).lower(),
        names.UNREAD_STATE_FILES: ",".join(sorted(view.unread_files)),
    }
    return {name: value for name, value in attributes.items() if value}


def layout_attributes(inputs: Inputs, ledger: Ledger, excluded: Collection[str]) -> dict[str, str]:
    """What `fit` needs, beyond the zones' counts, to pick the CPUs, memory and devices that the kubelet would."""
    real = frozenset(node.id for node in inputs.machine.nodes)
    pools = {name: pool for name, pool in ledger.devices.items() if name not in excluded}
    groups = (group for name, pool in pools.items() for group in _groups(name, pool, real))
    attributes = {names.DEVICE_GROUPS: format_device_groups(groups)}
    if inputs.node:
        unlocated = unlocated_devices(inputs.node, ledger.devices)
        attributes[names.UNLOCATED_DEVICES] = names.format_pairs(
            {name: count for name, count in unlocated.items() if name not in excluded}
        )
        if inputs.kubelet.config.exclusive_memory and inputs.node.kubelet_is_before(_GROUPS_ENFORCED_FROM):
            attributes[names.MEMORY_GROUPS_ENFORCED] = "false"
    if inputs.kubelet.config.exclusive_cpus and "cpu" not in excluded:
        attributes |= _cpu_attributes(inputs.machine, ledger.cpus)
    return {name: value for name, value in attributes.items() if value}


def _cpu_attributes(machine: Machine, pool: CpuPool) -> dict[str, str]:
    zoned = frozenset().union(*(node.cpus for node in machine.nodes))
    return {
        **_hardware_attributes(tuple(map(machine.cpus.__getitem__, zoned))),
        names.RESERVED_CPUS: format_cpu_list(zoned - pool.allocatable),
        names.FREE_CPUS: format_cpu_list(zoned & pool.free),
    }


@lru_cache(maxsize=1)
def _hardware_attributes(cpus: tuple[Cpu, ...]) -> dict[str, str]:
    cores: dict[int, list[int]] = {}
    sockets: dict[int, list[int]] = {}
    for cpu in cpus:
        cores.setdefault(cpu.core, []).append(cpu.id)
        sockets.setdefault(cpu.socket, []).append(cpu.id)
    return {
        names.CPU_CORES: format_cores(cores.values()),
        names.CPU_SOCKETS: format_cpu_lists(sockets[socket] for socket in sorted(sockets)),
    }


def _groups(resource: str, pool: DevicePool, real: frozenset[int]) -> Iterator[DeviceGroup]:
    places: dict[tuple[frozenset[int], bool], set[str]] = {}
    for device, named in pool.zones.items():
        if len(zones := named & real) != 1:
            places.setdefault((zones, bool(named and not zones)), set()).add(device)
    for (zones, astray), ids in places.items():
        counts = len(ids), len(ids & pool.healthy), len(ids & pool.free)
        yield DeviceGroup(resource, tuple(sorted(zones)), *counts, astray)


def pod_attributes(inputs: Inputs, node: Node, ledger: Ledger, mode: InformerMode) -> dict[str, str]:
    counted = [pod.key for pod in inputs.pods if counted_by_scheduler(pod, mode)]
    if any_awaits_admission(inputs):
        # A match would let the scheduler drop its reservation for a pod that the figures do not show yet.
        counted.append(NO_SUCH_POD)
    return {
        names.NODE_FREE: names.format_amounts(_node_free(node, inputs.pods, ledger)),
        names.FINGERPRINT: fingerprint(counted),
        names.FINGERPRINT_METHOD: "all",
    }


def any_awaits_admission(inputs: Inputs) -> bool:
    return any(_awaits_admission(pod, inputs.kubelet) for pod in inputs.pods)


def _awaits_admission(pod: Pod, view: KubeletView) -> bool:
    """`List` names a pod before it is admitted; the kubelet sets its start time only after."""
    if pod.phase != "Pending":
        return False
    return pod.started_at is None if pod.key in view.listed else not pod.terminating


def _node_free(node: Node, pods: tuple[Pod, ...], ledger: Ledger) -> dict[str, Amount]:
    free = dict(node.allocatable)
    for pod in pods:
        if not pod.finished:
            for name, amount in pod.total_requests.items():
                if name in free:
                    free[name] -= amount
    for name, pool in ledger.devices.items():  # the Node's status trails the device manager by seconds
        free[name] = min(free.get(name, len(pool.free)), len(pool.free))
    return {name: max(amount, 0) for name, amount in free.items()}
