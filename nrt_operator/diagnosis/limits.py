"""The kubelets that stall on their machine, or that are newer than what we model."""

from collections.abc import Iterator, Mapping

from nrt_operator.diagnosis.findings import Finding
from nrt_operator.model import policies
from nrt_operator.model.node import Node
from nrt_operator.model.versions import DEVICE_HINTS_SKIP_EMPTY_ZONES, NEWEST_KNOWN
from nrt_operator.nrt.decoded import Decoded
from nrt_operator.text.printable import counted


def stall_findings(zones: int, *, aligns: bool, pins_memory: bool, minor: int | None) -> Iterator[Finding]:
    """The settings under which a pod stays Pending for good, while the kubelet tries every subset of the zones."""
    if zones <= policies.MOST_SEARCHED_ZONES:
        return
    search = f"the machine has {zones} NUMA zones, and the kubelet tries every subset of them"
    if pins_memory:
        fix = "set memoryManagerPolicy: None, drain the node, remove memory_manager_state and restart the kubelet"
        yield Finding("zones", "warning", f"{search} for a Guaranteed pod's memory, so it stalls", fix)
    if aligns and (minor or 0) < DEVICE_HINTS_SKIP_EMPTY_ZONES:
        version = f"1.{DEVICE_HINTS_SKIP_EMPTY_ZONES}"
        message = f"{search} for a pod with a device, so before {version} it stalls"
        yield Finding(
            "zones", "warning", message, f"set topologyManagerPolicy: none, or use a kubelet from {version} on"
        )


def check_stalls(objects: Mapping[str, Decoded]) -> list[Finding]:
    by_text: dict[tuple[str, str | None], dict[str, str]] = {}
    for name, node in objects.items():
        aligns = node.policy not in (None, policies.TopologyPolicy.NONE) and bool(node.topology.devices)
        for each in stall_findings(
            len(node.zones), aligns=aligns, pins_memory=node.managers.memory, minor=node.kubelet_minor
        ):
            by_text.setdefault((each.message, each.fix), {})[name] = ""
    return [Finding("zones", "warning", message, fix, subjects) for (message, fix), subjects in by_text.items()]


def check_known(objects: Mapping[str, Decoded], nodes: Mapping[str, Node]) -> list[Finding]:
    unknown = {}
    for name, node in objects.items():
        minor = (nodes[name].kubelet_minor if name in nodes else node.kubelet_minor) or 0
        options = [
            *(option for option in node.cpu_options if option not in policies.CPU_OPTIONS),
            *(option for option in node.topology_options if option not in policies.TOPOLOGY_OPTIONS),
        ]
        facts = [*([f"kubelet 1.{minor}"] if minor > NEWEST_KNOWN else ()), *(f"the option {each}" for each in options)]
        if facts:
            unknown[name] = ", ".join(facts)
    if not unknown:
        return []
    message = (
        f"{counted(len(unknown), 'node')} with a kubelet newer than 1.{NEWEST_KNOWN} or a policy option that this "
        "release does not know, so figures and verdicts may be wrong"
    )
    return [Finding("versions", "warning", message, "upgrade nrt-operator", unknown)]
