"""A node's CPUs as Koordinator divides them. koord-scheduler must find each taken CPU in exactly one place."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from nrt_operator.accounting.cpus import CpuPool, available_cpus
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.koordinator.annotations import Binding, Declared, Reservation
from nrt_operator.accounting.koordinator.tiers import QOS_LABEL
from nrt_operator.accounting.ledger import Ledger
from nrt_operator.model.machine import Machine
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.model.quantity import Amount


class KubeletPin(NamedTuple):
    uid: str
    pod: PodName
    cpus: frozenset[int]


@dataclass(frozen=True)
class CpuDivision:
    kubelet_reserved: frozenset[int]
    node_reserved: frozenset[int]
    system: frozenset[int]
    """The CPUs that SYSTEM pods have to themselves."""
    kubelet_pins: tuple[KubeletPin, ...]
    """The pods whose CPUs the kubelet has pinned, in the order of their UIDs, except those that Koordinator pins."""
    pinned: frozenset[int]
    """The CPUs that Koordinator has pinned."""
    pinned_for_lse: frozenset[int]
    shared_grants: Mapping[int, Amount]
    """By zone, what Koordinator has granted to pods that run in the zone's shared pool."""

    @property
    def pinned_by_kubelet(self) -> frozenset[int]:
        return frozenset().union(*(pin.cpus for pin in self.kubelet_pins))

    @property
    def set_aside(self) -> frozenset[int]:
        return self.node_reserved | self.system


def divide_cpus(inputs: Inputs, ledger: Ledger, declared: Declared) -> CpuDivision:
    bindings = declared.bindings
    lse = [pod.key for pod in inputs.pods if pod.labels.get(QOS_LABEL) == "LSE" and pod.key in bindings]
    shared_grants: dict[int, Amount] = {}
    for binding in bindings.values():
        for zone, amount in () if binding.cpus else binding.granted("cpu"):
            shared_grants[zone] = shared_grants.get(zone, 0) + amount
    static = inputs.kubelet.config.exclusive_cpus
    return CpuDivision(
        kubelet_reserved=frozenset(inputs.machine.cpus) - ledger.cpus.allocatable if static else frozenset(),
        node_reserved=_node_reserved(inputs.machine, declared.reservation),
        system=declared.system.exclusive if declared.system else frozenset(),
        kubelet_pins=_kubelet_pins(inputs, ledger, bindings) if static else (),
        pinned=frozenset().union(*(binding.cpus for binding in bindings.values())),
        pinned_for_lse=frozenset().union(*(bindings[key].cpus for key in lse)),
        shared_grants=shared_grants,
    )


def free_cpus(inputs: Inputs, ledger: Ledger, division: CpuDivision) -> dict[int, int]:
    """By zone, what is left where pods run as Koordinator places them. The kubelet may have less."""
    pool = CpuPool(ledger.cpus.allocatable, division.pinned_by_kubelet | division.pinned | division.set_aside)
    config = inputs.kubelet.config
    step = inputs.machine.threads_per_core if config.whole_cores_only else 1
    return {
        zone: max(count - division.shared_grants.get(zone, 0), 0) // step * step
        for zone, count in available_cpus(inputs.machine, config, pool).items()
    }


def _kubelet_pins(inputs: Inputs, ledger: Ledger, bindings: Mapping[PodName, Binding]) -> tuple[KubeletPin, ...]:
    moved = moved_pods(inputs.pods, bindings)
    pins: dict[tuple[str, PodName], frozenset[int]] = {}
    for holder in ledger.holders:
        if holder.resources.cpus and holder.pod not in moved:
            key = holder.uid or str(holder.pod), holder.pod  # the scheduler passes over an entry without a UID
            pins[key] = pins.get(key, frozenset()) | holder.resources.cpus
    return tuple(KubeletPin(*key, pins[key]) for key in sorted(pins))


def moved_pods(pods: Iterable[Pod], bindings: Mapping[PodName, Binding]) -> dict[PodName, frozenset[int]]:
    """Those that koordlet moves off the kubelet's choice of CPUs, to the CPUs that it pins: none for a shared pool.

    The scheduler counts their bindings itself.
    """
    shared = {pod.key: frozenset[int]() for pod in pods if pod.labels.get(QOS_LABEL) in ("LS", "BE")}
    return shared | {key: binding.cpus for key, binding in bindings.items() if binding.cpus or binding.granted("cpu")}


def _node_reserved(machine: Machine, reservation: Reservation | None) -> frozenset[int]:
    if reservation is None:
        return frozenset()
    return reservation.cpus or packed_cpus(machine, math.ceil(reservation.resources.get("cpu", 0)))


def packed_cpus(machine: Machine, count: int) -> frozenset[int]:
    """The CPUs that koordlet reserves for a number: whole sockets, zones and cores, then threads, the fullest first."""
    zones = machine.cpu_zones
    if not 0 < count <= len(zones):
        return frozenset()
    paths = {cpu: (machine.cpus[cpu].socket, zone, machine.cpus[cpu].core, cpu) for cpu, zone in zones.items()}
    # koordlet takes a socket or a core as whole only if it has the average size.
    whole_sizes = len(paths) // len({path[0] for path in paths.values()}), None, machine.threads_per_core, 1
    taken: set[int] = set()
    for level, whole in enumerate(whole_sizes):
        free = Counter(part for cpu, path in paths.items() if cpu not in taken for part in enumerate(path))
        order = {cpu: [(free[part], part) for part in enumerate(path)] for cpu, path in paths.items()}
        groups: dict[int, set[int]] = {}
        for cpu in sorted(order, key=order.__getitem__):
            groups.setdefault(paths[cpu][level], set()).add(cpu)
        for group in groups.values():
            if whole in (None, len(group)) and group.isdisjoint(taken) and len(taken) + len(group) <= count:
                taken |= group
    return frozenset(taken)
