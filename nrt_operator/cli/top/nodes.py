"""What `top` knows of a node. The tables and the JSON are both made from this."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from nrt_operator.errors import InputError
from nrt_operator.integrations.koordinator.tiers import BATCH_FREE, tier_figures
from nrt_operator.inventory.objects import Entry, labels_of, metadata_of
from nrt_operator.model.quantity import Amount, format_quantity
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.nrt.decoded import decode
from nrt_operator.nrt.layout import DeviceGroup, parse_device_groups
from nrt_operator.nrt.topology import Topology, Zone, ZoneResource, resource_order, zone_name
from nrt_operator.simulation.fragmentation import Fragmentation, fragmentation_of, is_pinned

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
    room: Fragmentation | None = None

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
        for group in _device_groups(self.topology.attributes.get(names.DEVICE_GROUPS, "")) if self.topology else ():
            if group.zones and group.resource in available:  # a device on several zones is listed in each
                available[group.resource] -= (len(group.zones) - 1) * group.available
                allocatable[group.resource] -= (len(group.zones) - 1) * group.allocatable
        return {name: Total(available[name], allocatable[name]) for name in available if allocatable[name] > 0}

    def is_shared(self, resource: str) -> bool:
        return self.topology is not None and not is_pinned(self.topology, resource)

    def to_json(self) -> Json:
        topology, room = self.topology, self.room
        largest = None
        if room and room.largest:
            largest = {"zones": list(map(zone_name, room.zones)), "resources": _quantities(room.largest)}
        return {
            "node": self.name,
            "policy": topology and topology.policy,
            "scope": topology and topology.scope,
            "problem": self.problem,
            "reasons": self.reasons,
            "zones": [_zone_json(zone) for zone in self.zones],
            "largestPod": largest,
            "stranded": room and _quantities(room.stranded),
        }


def node_usage(entry: Entry) -> NodeUsage:
    annotations = metadata_of(entry.body).get("annotations")
    reasons = annotations.get(names.REASONS_ANNOTATION) if isinstance(annotations, dict) else None
    problem = labels_of(entry.body).get(names.PROBLEM_LABEL)
    if entry.topology is None:
        return NodeUsage(entry.name, problem or "unreadable", str(entry.error).removeprefix(f"{entry.source}: "))
    return NodeUsage(
        entry.name, problem, reasons if problem else None, entry.topology, fragmentation_of(decode(entry.topology))
    )


@lru_cache(maxsize=256)
def _device_groups(text: str) -> list[DeviceGroup]:
    with suppress(InputError):
        return parse_device_groups(text)
    return []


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
