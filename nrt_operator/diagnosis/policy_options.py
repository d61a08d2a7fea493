"""The policy options that keep a kubelet from starting.

It follows `CheckPolicyOptionAvailable`, `NewStaticPolicyOptions`, `ValidateStaticPolicyOptions` and `NewPolicyOptions`
of kubelets 1.30 to 1.37.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from nrt_operator.diagnosis.findings import Finding
from nrt_operator.diagnosis.start_up.faults import fault_findings
from nrt_operator.model import policies
from nrt_operator.model.kubelet_config import DEFAULT_MAX_NUMA_NODES, KubeletConfig, is_true
from nrt_operator.model.machine import Machine
from nrt_operator.model.versions import NEWEST_KNOWN
from nrt_operator.text.printable import quoted, suggestion

_NOT_YET = 1000
_FALSE = ("0", "f", "F", "false", "False", "FALSE")


class _History(NamedTuple):
    """The minor versions at which an option appeared, became beta and became stable."""

    added: int
    beta: int = _NOT_YET
    stable: int = _NOT_YET


_OPTIONS = {
    policies.FULL_PCPUS_ONLY: _History(22, 23, 33),
    policies.ACROSS_NUMA: _History(23, 33),
    policies.ALIGN_BY_SOCKET: _History(25),
    policies.ACROSS_CORES: _History(31),
    policies.STRICT_CPU_RESERVATION: _History(32, 33, 35),
    policies.BY_UNCORE_CACHE: _History(32, 34, 36),
    policies.PREFER_CLOSEST_NUMA_NODES: _History(26, 28, 32),
    policies.MAX_ALLOWABLE_NUMA_NODES: _History(31, 31, 35),
}
_EXCLUSIVE = (
    (policies.FULL_PCPUS_ONLY, policies.ACROSS_CORES),
    (policies.ACROSS_NUMA, policies.ACROSS_CORES),
    (policies.BY_UNCORE_CACHE, policies.ACROSS_CORES),
    (policies.BY_UNCORE_CACHE, policies.ACROSS_NUMA),
)


def check_options(config: KubeletConfig, machine: Machine | None, minor: int | None) -> list[Finding]:
    found = fault_findings("options", lambda each: _faults(config, machine, each), minor)
    return found or [Finding("options", "ok", "the kubelet accepts the policy options")]


def _faults(config: KubeletConfig, machine: Machine | None, minor: int) -> Iterator[tuple[str, str]]:
    yield from _cpu_faults(config, machine, minor)
    if config.topology_manager_policy != policies.TopologyPolicy.NONE:  # which does not read its options
        options = config.topology_manager_policy_options
        yield from _single_faults(config, "Topology", options, policies.TOPOLOGY_OPTIONS, minor)


def _cpu_faults(config: KubeletConfig, machine: Machine | None, minor: int) -> Iterator[tuple[str, str]]:
    options = config.cpu_manager_policy_options
    if options and not config.exclusive_cpus:
        yield "the CPU policy none takes no options", "remove cpuManagerPolicyOptions, or set cpuManagerPolicy: static"
        return
    yield from _single_faults(config, "CPU", options, policies.CPU_OPTIONS, minor)
    on = {name for name, value in options.items() if is_true(value)}
    for first, second in _EXCLUSIVE:
        if {first, second} <= on:
            yield f"the options {first} and {second} exclude each other", "remove one of them"
    if policies.ALIGN_BY_SOCKET not in on:
        return
    fix = f"remove {policies.ALIGN_BY_SOCKET}"
    if config.topology_manager_policy == policies.TopologyPolicy.SINGLE_NUMA_NODE:
        yield f"{policies.ALIGN_BY_SOCKET} does not work with the policy {config.topology_manager_policy}", fix
    if machine and len({cpu.socket for cpu in machine.cpus.values()}) > sum(bool(zone.cpus) for zone in machine.nodes):
        yield f"{policies.ALIGN_BY_SOCKET} does not work on a machine with more sockets than NUMA zones", fix


def _single_faults(
    config: KubeletConfig, manager: str, options: Mapping[str, str], known: tuple[str, ...], minor: int
) -> Iterator[tuple[str, str]]:
    for name, value in options.items():
        if name not in known:
            if minor <= NEWEST_KNOWN:
                yield f"the {manager} manager has no option {quoted(name)}", f"remove it{suggestion(name, known)}"
            continue
        history = _OPTIONS[name]
        stage = "Beta" if minor >= history.beta else "Alpha"
        gate = f"{manager}ManagerPolicy{stage}Options"
        if minor < history.added:
            yield (
                f"a kubelet before 1.{history.added} does not have the option {name}",
                f"remove it, or upgrade to 1.{history.added}",
            )
        elif minor < history.stable and not config.gate(gate, f"All{stage}", default=stage == "Beta"):
            yield f"the option {name} needs the feature gate {gate}", f"set {gate}: true in featureGates"
        if name == policies.MAX_ALLOWABLE_NUMA_NODES:
            if not re.fullmatch(r"\+?[0-9]{1,18}", value) or int(value) < DEFAULT_MAX_NUMA_NODES:
                yield f"{name} is {quoted(value)}", f"give a whole number of at least {DEFAULT_MAX_NUMA_NODES}"
        elif not is_true(value) and value not in _FALSE:
            yield f"{name} is {quoted(value)}", 'write "true" or "false"'
