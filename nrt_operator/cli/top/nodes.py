"""What `top` knows of a node. The tables and the JSON are both made from this."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import filterfalse
from typing import NamedTuple, TypeAlias

from nrt_operator.accounting.koordinator.tiers import BATCH_FREE, tier_figures
from nrt_operator.errors import InputError
from nrt_operator.inventory.objects import Entry
from nrt_operator.model.quantity import Amount, format_quantity
from nrt_operator.model.schema import Json, labels_of, metadata_of
from nrt_operator.nrt import attributes, names
from nrt_operator.nrt.decoded import decode
from nrt_operator.nrt.topology import Topology, Zone, ZoneResource, resource_order, zone_name
from nrt_operator.scheduling.fragmentation import Fragmentation, fragmentation_of
from nrt_operator.scheduling.node_info import NodeInfo

Figures: TypeAlias = Mapping[str, ZoneResource]


class Total(NamedTuple):
    available: Amount
    allocatable: Amount


@dataclass(frozen=True, slots=True)
class NodeUsage:
    name: str
    problem: str | None
    reasons: str | None
    topology: Topology | None = None
    """None if the object cannot be read."""
    fragmentation: Fragmentation | None = None
    fault: str = ""
    """Why no pod can be judged by the object, if that is so."""

    @property
    def zones(self) -> list[Zone]:
        """NUMA zones by id, then the others, without placeholders."""
        if self.topology is None:
            return []
        return [*self.topology.numa_zones.values(), *(zone for zone in self.topology.zones if zone.numa_id is None)]

    @property
    def main_zones(self) -> list[Zone]:
        """Those that can be added up: the NUMA zones or, for a publisher that has none, the topmost."""
        if self.topology is None:
            return []
        return [*self.topology.numa_zones.values()] or [zone for zone in self.topology.zones if not zone.parent]

    def totals(self) -> dict[str, Total]:
        available: dict[str, Amount] = {}
        allocatable: dict[str, Amount] = {}
        for zone in self.main_zones:
            for name, figures in zone_figures(zone).items():
                if figures.allocatable > 0:
                    available[name] = available.get(name, 0) + figures.available
                    allocatable[name] = allocatable.get(name, 0) + figures.allocatable
        for group in (self.topology and attributes.DEVICE_GROUPS.get(self.topology.attributes)) or ():
            if group.zones and group.resource in available:  # a device on several zones is listed in each
                available[group.resource] -= (len(group.zones) - 1) * group.available
                allocatable[group.resource] -= (len(group.zones) - 1) * group.allocatable
        return {name: Total(available[name], allocatable[name]) for name in available if allocatable[name] > 0}

    def not_pinned(self, resources: Iterable[str]) -> set[str]:
        return set(filterfalse(decode(self.topology).managers.pins, resources)) if self.topology else set()

    def to_json(self) -> Json:
        topology, fragmentation = self.topology, self.fragmentation
        largest = None
        if fragmentation and fragmentation.largest:
            largest = {
                "zones": list(map(zone_name, fragmentation.zones)),
                "resources": _quantities(fragmentation.largest),
            }
        return {
            "node": self.name,
            "policy": topology and topology.policy,
            "scope": topology and topology.scope,
            "problem": self.problem,
            "reasons": self.reasons,
            "zones": [_zone_json(zone) for zone in self.zones],
            "largestPod": largest,
            "stranded": fragmentation and _quantities(fragmentation.stranded),
        }


def node_usage(entry: Entry) -> NodeUsage:
    annotations = metadata_of(entry.body).get("annotations")
    reasons = annotations.get(names.REASONS_ANNOTATION) if isinstance(annotations, dict) else None
    problem = labels_of(entry.body).get(names.PROBLEM_LABEL)
    if entry.topology is None:
        return NodeUsage(entry.name, problem or "unreadable", str(entry.error).removeprefix(f"{entry.source}: "))
    node = NodeInfo.of(entry.topology)
    fault = node.report.fault if node.topology.numa_zones else ""
    return NodeUsage(entry.name, problem, reasons if problem else None, node.topology, fragmentation_of(node), fault)


def zone_figures(zone: Zone) -> Figures:
    if BATCH_FREE in zone.attributes:
        with suppress(InputError):
            return zone.resources | tier_figures(zone)
    return zone.resources


def _quantities(amounts: Mapping[str, Amount]) -> dict[str, str]:
    return {name: format_quantity(amounts[name], name) for name in sorted(amounts, key=resource_order)}


def _zone_json(zone: Zone) -> Json:
    resources = {
        name: {
            "capacity": format_quantity(figures.capacity, name),
            "allocatable": format_quantity(figures.allocatable, name),
            "used": format_quantity(max(figures.allocatable - figures.available, 0), name),
            "available": format_quantity(figures.available, name),
        }
        for name, figures in zone_figures(zone).items()
    }
    return {"name": zone.name, "type": zone.type, "parent": zone.parent, "resources": resources}
