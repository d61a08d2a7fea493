"""Checks of a cluster's objects against their Nodes, Leases and pods."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime

from nrt_operator.diagnosis.findings import Finding, ago
from nrt_operator.diagnosis.pods import parse_time
from nrt_operator.model.node import Node
from nrt_operator.model.pod import PodName
from nrt_operator.model.quantity import format_quantity
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.nrt.decoded import Decoded, decode
from nrt_operator.nrt.names import is_extended, is_memory
from nrt_operator.nrt.topology import Topology, resource_order, zones_writer
from nrt_operator.settings.extender import ExtenderSettings
from nrt_operator.text.printable import counted
from nrt_operator.text.selector import Selector
from nrt_operator.validation.faults import Rule, format_reasons, recorded_fault
from nrt_operator.validation.rules import find_faults

_MISSED_HEARTBEATS = 5
"""With the defaults, as long as the controller waits."""
_CLOCK_ALLOWANCE = 5
_AGENT_LOG = "its log and `doctor` on that node name the cause"
_WITHOUT_OBJECT = {
    None: "so no scheduler can tell which pods the kubelet admits there",
    "refuse": "where the chart's scheduler therefore places no pods that pin something, except those of DaemonSets",
    "allow": "which the chart's scheduler passes unchecked, as scheduler.whenUnknown is allow",
}


def check_coverage(
    objects: Collection[str], nodes: Mapping[str, Node], extender: ExtenderSettings | None
) -> list[Finding]:
    """`extender` holds the settings of the chart's scheduler, which say what becomes of a node without an object."""
    found = []
    selectors = extender.numa_node_selectors if extender else [Selector()]
    without = [node for name, node in nodes.items() if name not in objects]
    if bare := {node.name: "" for node in without if any(each.matches(node.labels) for each in selectors)}:
        effect = _WITHOUT_OBJECT[extender.when_unknown if extender else None]
        message = f"no object for {counted(len(bare), 'node')}, {effect}"
        fix = f"run the agent there (see its DaemonSet's nodeSelector and tolerations); if it runs, {_AGENT_LOG}"
        found.append(Finding("coverage", "warning", message, fix, bare))
    if orphans := dict.fromkeys((name for name in objects if name not in nodes), ""):
        message = f"{counted(len(orphans), 'object')} without a Node"
        fix = f"run the controller, which collects them, or `kubectl delete {names.PLURAL} NAME`"
        found.append(Finding("coverage", "warning", message, fix, orphans))
    message = f"{counted(len(objects), 'object')} for {counted(len(nodes), 'node')}"
    if without:
        message += "; the others are outside scheduler.numaNodes, so they take pods as usual"
    return found or [Finding("coverage", "ok", message)]


def check_validity(bodies: Mapping[str, Json]) -> list[Finding]:
    invalid = {name: format_reasons(faults) for name, body in bodies.items() if (faults := find_faults(body))}
    if not invalid:
        return [Finding("invalid", "ok", "every object keeps the controller's rules")]
    message = f"{counted(len(invalid), 'invalid object')}, which can mislead or crash a scheduler"
    return [
        Finding(
            "invalid", "error", message, "correct or replace their publisher; `validate` lists every fault", invalid
        )
    ]


def check_staleness(
    topologies: Mapping[str, Topology], ours: Collection[str], leases: Mapping[str, Json], now: datetime
) -> list[Finding]:
    stale = {}
    for name, topology in topologies.items():
        if topology.labels.get(names.PROBLEM_LABEL) == "stale":
            stale[name] = "flagged by the controller"
        elif name in ours and name in leases and (silence := lease_silence(leases[name], now)):
            stale[name] = silence
    if not stale:
        return [Finding("stale", "ok", "no object is flagged as stale or has a silent agent")]
    message = f"{counted(len(stale), 'stale object')}, whose figures no longer follow the node"
    fix = f"start the agent; if it runs, {_AGENT_LOG}. If it was removed for good, run `cleanup`"
    return [Finding("stale", "error", message, fix, stale)]


def lease_silence(lease: Json, now: datetime, missed: float = _MISSED_HEARTBEATS) -> str | None:
    """Why a Lease shows that its holder is down, or None. `missed` is how many renewals may be overdue."""
    match lease.get("spec"):
        case {"holderIdentity": str(), "renewTime": renewed, "leaseDurationSeconds": int(period)}:
            seconds = (now - (parse_time(renewed) or now)).total_seconds()
            if seconds <= missed * period + _CLOCK_ALLOWANCE:
                return None
            return f"its agent last renewed the Lease {ago(seconds)}, by this machine's clock"
    return "its agent has stopped"


def check_capacity(topologies: Mapping[str, Topology], nodes: Mapping[str, Node]) -> list[Finding]:
    excess = {
        name: "; ".join(claims)
        for name, topology in topologies.items()
        if name in nodes and nodes[name].capacity and (claims := list(_overclaims(topology, nodes[name])))
    }
    if not excess:
        return [Finding("capacity", "ok", "no object's zones offer more than its Node has")]
    message = f"the zones of {counted(len(excess), 'object')} offer more than the Node has"
    fix = (
        "a Node shows new devices up to 10 s late, so check again; if it stays, restart the publisher, "
        "and after a change of hardware or hugepages the kubelet too"
    )
    return [Finding("capacity", "error", message, fix, excess)]


def _overclaims(topology: Topology, node: Node) -> Iterator[str]:
    zones = topology.numa_zones.values()
    for name in sorted({name for zone in zones for name in zone.resources}, key=resource_order):
        amounts = [zone.resources[name].allocatable for zone in zones if name in zone.resources]
        if name == "cpu" or is_memory(name):
            offered = sum(amounts)
        elif is_extended(name) and not name.startswith(names.DRA_PREFIX):
            offered = max(amounts) if _may_span(decode(topology), name) else sum(amounts)
        else:
            continue
        if offered > (capacity := node.capacity.get(name, 0)):
            yield f"{name} {format_quantity(offered, name)} in zones, {format_quantity(capacity, name)} on the Node"


def _may_span(node: Decoded, resource: str) -> bool:
    """A device on several zones counts in each. Only our objects say which resources have such devices."""
    return node.exclusive_devices is None or bool(node.groups_of(resource))


def check_publishers(
    bodies: Mapping[str, Json],
    topologies: Mapping[str, Topology],
    leases: Mapping[str, Json],
    others: Mapping[str, PodName],
    now: datetime,
) -> list[Finding]:
    shared = {}
    for name, topology in topologies.items():
        has_agent = name in leases and not lease_silence(leases[name], now)
        writer = zones_writer(bodies[name])
        if fight := recorded_fault(topology.annotations.get(names.REASONS_ANNOTATION, ""), Rule.RIVAL_PUBLISHERS):
            shared[name] = fight.message
        elif has_agent and writer not in (None, names.AGENT_MANAGER):
            shared[name] = f"our agent runs, but {writer} wrote the zones last"
        elif has_agent and name in others:
            shared[name] = f"the pod {others[name]} runs beside our agent"
    if not shared:
        return [Finding("publishers", "ok", "no sign of a second publisher")]
    message = f"a second publisher on {counted(len(shared), 'node')}; the two overwrite each other"
    return [Finding("publishers", "error", message, "stop one of the two there, or run ours with --no-publish", shared)]


def check_alignment(misaligned: Mapping[str, tuple[str, str]]) -> list[Finding]:
    if not misaligned:
        return []
    message = (
        f"{counted(len(misaligned), 'misaligned container')}, whose CPUs, memory and devices are in different zones"
    )
    fix = "`pods -A --misaligned` shows the zones; restart those pods under a topology-aware scheduler"
    subjects = {name: f"{reason} on {node}" for name, (node, reason) in misaligned.items()}
    return [Finding("alignment", "warning", message, fix, subjects)]
