"""The annotations of koordlet's topology report, in its shapes."""

import json

from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.koordinator.annotations import CpuTopology, Declared, Reservation, SystemCpus
from nrt_operator.accounting.koordinator.cpus import CpuDivision
from nrt_operator.errors import NrtError
from nrt_operator.integrations.koordinator.basic_info import BasicInfo
from nrt_operator.model.cpuset import format_cpu_list
from nrt_operator.model.machine import Machine
from nrt_operator.model.quantity import format_quantity
from nrt_operator.model.schema import Json

BASIC_INFO = "node.koordinator.sh/cpu-basic-info"
KUBELET_POLICY = "kubelet.koordinator.sh/cpu-manager-policy"
POD_CPUS = "node.koordinator.sh/pod-cpu-allocs"
SHARED_POOLS = "node.koordinator.sh/cpu-shared-pools"
BE_SHARED_POOLS = "node.koordinator.sh/be-cpu-shared-pools"

# The API server refuses an object whose annotations exceed 256 KiB together.
_MAX_LENGTH = 240 * 1024


def report_annotations(inputs: Inputs, declared: Declared, division: CpuDivision, info: BasicInfo) -> dict[str, str]:
    machine, config = inputs.machine, inputs.kubelet.config
    kubelet_pins = division.pinned_by_kubelet
    report = {
        BASIC_INFO: _basic_info(info, machine),
        CpuTopology.KEY: _cpu_topology(machine),
        KUBELET_POLICY: _without_empty(
            policy=config.cpu_manager_policy,
            options=dict(sorted(config.cpu_manager_policy_options.items())),
            reservedCPUs=format_cpu_list(division.kubelet_reserved),
        ),
        POD_CPUS: _pod_cpus(division) or None,
        SHARED_POOLS: _pools(machine, kubelet_pins | division.pinned, division.set_aside) or None,
        BE_SHARED_POOLS: _pools(machine, kubelet_pins | division.pinned_for_lse, division.set_aside) or None,
        Reservation.KEY: _reservation(declared.reservation, division) if declared.reservation else {},
        SystemCpus.KEY: _system_cpus(declared.system) if declared.system else None,
    }
    annotations = {key: json.dumps(value, separators=(",", ":")) for key, value in report.items()}
    if sum(map(len, annotations.values())) > _MAX_LENGTH:
        raise NrtError(f"the report on {len(machine.cpus)} CPUs does not fit in an object's annotations")
    return annotations


def _basic_info(info: BasicInfo, machine: Machine) -> Json:
    return _without_empty(
        cpuModel=info.model,
        hyperThreadEnabled=(machine.threads_per_core > 1 if info.hyper_threads is None else info.hyper_threads) or None,
        turboEnabled=info.turbo or None,
        catL3CbmMask=info.l3_mask,
        vendorID=info.vendor,
    )


def _cpu_topology(machine: Machine) -> Json:
    # koordlet takes core ids from lscpu, which counts the cores in the order of their first threads.
    cores = {core: index for index, core in enumerate(sorted({cpu.core for cpu in machine.cpus.values()}))}
    return {
        "detail": [
            {"id": cpu, "core": cores[machine.cpus[cpu].core], "socket": machine.cpus[cpu].socket, "node": zone}
            for cpu, zone in machine.cpu_zones.items()
        ]
    }


def _pod_cpus(division: CpuDivision) -> list[Json]:
    return [
        {**pod._asdict(), "uid": uid, "cpuset": format_cpu_list(cpus), "managedByKubelet": True}
        for uid, pod, cpus in division.kubelet_pins
    ]


def _pools(machine: Machine, pinned: frozenset[int], set_aside: frozenset[int]) -> list[Json]:
    """As in koordlet, a zone that is all pinned has no pool, and one that is all set aside has an empty one."""
    pools: list[Json] = [
        {"socket": machine.cpus[min(cpus)].socket, "node": node.id}
        | _without_empty(cpuset=format_cpu_list(cpus - set_aside))
        for node in machine.nodes
        if (cpus := node.cpus - pinned)
    ]
    return sorted(pools, key=lambda pool: (pool["socket"], pool["node"]))


def _reservation(reservation: Reservation, division: CpuDivision) -> Json:
    return _without_empty(
        resources={name: format_quantity(amount, name) for name, amount in sorted(reservation.resources.items())},
        reservedCPUs=format_cpu_list(division.node_reserved),
        applyPolicy=reservation.apply_policy,
    )


def _system_cpus(system: SystemCpus) -> Json:
    return _without_empty(cpuset=format_cpu_list(system.cpus), cpusetExclusive=system.cpuset_exclusive)


def _without_empty(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value or value is False}
