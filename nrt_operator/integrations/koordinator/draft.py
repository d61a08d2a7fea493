"""The object as Koordinator needs it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.koordinator.annotations import Binding, read_annotations
from nrt_operator.accounting.koordinator.cpus import divide_cpus, free_cpus
from nrt_operator.accounting.koordinator.tiers import BATCH_FREE
from nrt_operator.accounting.ledger import Ledger
from nrt_operator.integrations.koordinator.basic_info import BasicInfo
from nrt_operator.integrations.koordinator.report import report_annotations
from nrt_operator.integrations.koordinator.tier_accounts import (
    Figures,
    TierRequests,
    batch_left,
    mid_figures,
    tier_demands,
)
from nrt_operator.model.pod import PodName
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import Topology, Zone, ZoneResource


@dataclass(frozen=True)
class NodeReport:
    """All that follows from the node alone."""

    annotations: Mapping[str, str]
    free: Mapping[int, Mapping[str, Amount]]
    """By zone, the CPUs, memory and hugepages that are left by Koordinator's count."""
    mid: Figures
    demands: Mapping[str, TierRequests]
    skipped: tuple[str, ...]


def report_node(inputs: Inputs, ledger: Ledger, info: BasicInfo, excluded: Collection[str] = ()) -> NodeReport:
    declared = read_annotations(inputs)
    division = divide_cpus(inputs, ledger, declared)
    cpus, memory = free_cpus(inputs, ledger, division), _free_memory(ledger, declared.bindings)
    demands = tier_demands(inputs, declared.bindings)
    return NodeReport(
        report_annotations(inputs, declared, division, info),
        {zone: {"cpu": cpus[zone], **memory[zone]} for zone in cpus},
        {name: zones for name, zones in mid_figures(inputs, ledger, demands).items() if name not in excluded},
        demands,
        declared.skipped,
    )


def for_koordinator(draft: Topology, node_report: NodeReport, batch: Figures) -> Topology:
    """Only real NUMA zones stay, since koord-manager divides by the number of zones."""
    tiers, left = node_report.mid | batch, batch_left(batch, node_report.demands)
    zones = tuple(
        _zone(
            zone,
            node_report.free[numa_id],
            {name: by_zone[numa_id] for name, by_zone in tiers.items() if numa_id in by_zone},
            {name: by_zone[numa_id] for name, by_zone in left.items() if numa_id in by_zone},
        )
        for numa_id, zone in draft.numa_zones.items()
    )
    return draft.model_copy(update={"zones": zones, "annotations": {**draft.annotations, **node_report.annotations}})


def _zone(
    zone: Zone, free: Mapping[str, Amount], tiers: Mapping[str, ZoneResource], batch_free: Mapping[str, int]
) -> Zone:
    resources = {**zone.resources, **tiers}
    for name in free.keys() & resources.keys():
        figures = resources[name]
        # koord-scheduler subtracts the reserved CPUs itself.
        allocatable = figures.capacity if name == "cpu" else figures.allocatable
        available = min(figures.available, free[name])
        resources[name] = figures.model_copy(update={"allocatable": allocatable, "available": available})
    attributes = zone.attributes | {names.PUBLISHER: names.AGENT_MANAGER}
    if batch_free:
        attributes[BATCH_FREE] = names.format_amounts(batch_free)
    return zone.model_copy(update={"parent": None, "attributes": attributes, "resources": resources})


def _free_memory(ledger: Ledger, bindings: Mapping[PodName, Binding]) -> dict[int, dict[str, Amount]]:
    """Where the memory manager has placed a pod, its memory is there and is counted already."""
    placed = {holder.pod for holder in ledger.holders if holder.resources.memory}
    free: dict[int, dict[str, Amount]] = {zone: dict(memory.free) for zone, memory in ledger.memory.items()}
    for pod in bindings.keys() - placed:
        for grant in bindings[pod].numa_node_resources:
            left = free.get(grant.node, {})
            for name in left.keys() & grant.resources.keys():
                left[name] = max(left[name] - grant.resources[name], 0)
    return free
