"""The object's top-level attributes."""

from collections.abc import Collection, Iterator
from functools import lru_cache

from nrt_operator.accounting.cpus import CpuPool
from nrt_operator.accounting.devices import DevicePool, unlocated_devices
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import Ledger
from nrt_operator.model import versions
from nrt_operator.model.kubelet import KubeletView
from nrt_operator.model.machine import Cpu, Machine
from nrt_operator.model.node import Node
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt import attributes, names
from nrt_operator.nrt.fingerprint import InformerMode, counted_by_scheduler, fingerprint
from nrt_operator.nrt.layout import DeviceGroup

NO_SUCH_POD = PodName("", "a pod is not yet counted")


def kubelet_attributes(inputs: Inputs, ledger: Ledger) -> dict[str, str]:
    """The kubelet's settings, and which of its managers are on."""
    view, config = inputs.kubelet, inputs.kubelet.config
    return {
        **attributes.POLICY.entry(config.topology_manager_policy),
        **attributes.SCOPE.entry(config.topology_manager_scope),
        **attributes.MAX_NUMA_NODES.entry(config.max_numa_nodes),
        **attributes.TOPOLOGY_OPTIONS.entry(config.topology_manager_policy_options),
        **attributes.CPU_POLICY.entry(config.cpu_manager_policy),
        **attributes.CPU_OPTIONS.entry(config.cpu_manager_policy_options),
        **attributes.MEMORY_POLICY.entry(config.memory_manager_policy),
        **(attributes.POD_LEVEL_MANAGERS.entry(True) if inputs.pod_level_managers else {}),
        **attributes.EXCLUSIVE_CPUS.entry(config.exclusive_cpus),
        **attributes.EXCLUSIVE_MEMORY.entry(config.exclusive_memory),
        **attributes.EXCLUSIVE_DEVICES.entry(bool(ledger.devices)),
        **attributes.UNREAD_STATE_FILES.entry(frozenset(view.unread_files)),
    }


def layout_attributes(inputs: Inputs, ledger: Ledger, excluded: Collection[str]) -> dict[str, str]:
    """What `fit` needs, beyond the zones' counts, to pick the CPUs, memory and devices that the kubelet would."""
    real = frozenset(node.id for node in inputs.machine.nodes)
    pools = {name: pool for name, pool in ledger.devices.items() if name not in excluded}
    groups = (group for name, pool in pools.items() for group in _groups(name, pool, real))
    found = attributes.DEVICE_GROUPS.entry(tuple(groups))
    if inputs.node:
        unlocated = unlocated_devices(inputs.node, ledger.devices, inputs.kubelet.allocatable.devices)
        found |= attributes.UNLOCATED_DEVICES.entry(
            {name: count for name, count in unlocated.items() if name not in excluded}
        )
        if (minor := inputs.node.kubelet_minor) is not None:
            found |= attributes.KUBELET_MINOR.entry(minor)
            if inputs.kubelet.config.exclusive_memory and minor < versions.MEMORY_GROUPS_ENFORCED:
                found |= attributes.MEMORY_GROUPS_ENFORCED.entry(False)
    if inputs.kubelet.config.exclusive_memory:
        sizes = [frozenset(zone.memory_capacity) for zone in inputs.machine.nodes]
        found |= attributes.PARTIAL_PAGE_SIZES.entry(frozenset[str]().union(*sizes) - sizes[0].intersection(*sizes))
    if inputs.kubelet.config.exclusive_cpus and "cpu" not in excluded:
        found |= _cpu_attributes(inputs.machine, ledger.cpus)
    return found


def _cpu_attributes(machine: Machine, pool: CpuPool) -> dict[str, str]:
    zoned = frozenset().union(*(node.cpus for node in machine.nodes))
    return {
        **_hardware_attributes(tuple(map(machine.cpus.__getitem__, zoned))),
        **attributes.RESERVED_CPUS.entry(zoned - pool.allocatable),
        **attributes.FREE_CPUS.entry(zoned & pool.free),
    }


@lru_cache(maxsize=1)
def _hardware_attributes(cpus: tuple[Cpu, ...]) -> dict[str, str]:
    cores: dict[int, list[int]] = {}
    sockets: dict[int, list[int]] = {}
    for cpu in cpus:
        cores.setdefault(cpu.core, []).append(cpu.id)
        sockets.setdefault(cpu.socket, []).append(cpu.id)
    return {
        **attributes.CPU_CORES.entry(tuple(map(tuple, cores.values()))),
        **attributes.CPU_SOCKETS.entry(tuple(frozenset(sockets[socket]) for socket in sorted(sockets))),
    }


def _groups(resource: str, pool: DevicePool, real: frozenset[int]) -> Iterator[DeviceGroup]:
    places: dict[tuple[frozenset[int], bool], set[str]] = {}
    for device, named in pool.zones.items():
        if len(zones := named & real) != 1:
            places.setdefault((zones, bool(named and not zones)), set()).add(device)
    for (zones, unknown_zone), ids in places.items():
        counts = len(ids), len(ids & pool.healthy), len(ids & pool.free)
        yield DeviceGroup(resource, tuple(sorted(zones)), *counts, unknown_zone)


def pod_attributes(inputs: Inputs, node: Node, ledger: Ledger, mode: InformerMode) -> dict[str, str]:
    counted = [pod.key for pod in inputs.pods if counted_by_scheduler(pod, mode)]
    if any_awaits_admission(inputs):
        # A match would let the scheduler drop its reservation for a pod that the figures do not show yet.
        counted.append(NO_SUCH_POD)
    return {
        **attributes.NODE_FREE.entry(_node_free(node, inputs, ledger)),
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


def _node_free(node: Node, inputs: Inputs, ledger: Ledger) -> dict[str, Amount]:
    free = dict(node.allocatable)
    for pod in inputs.pods:
        if not pod.finished:
            for name, amount in pod.total_requests.items():
                if name in free:
                    free[name] -= amount
    for name, pool in ledger.devices.items():  # the Node's status trails the device manager by seconds
        free[name] = min(free.get(name, len(pool.free)), len(pool.free))
    free |= dict.fromkeys(free.keys() & (inputs.kubelet.allocatable.devices.keys() - ledger.devices.keys()), 0)
    return {name: max(amount, 0) for name, amount in free.items()}
