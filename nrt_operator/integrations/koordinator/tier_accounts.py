"""The Mid and Batch tiers by zone: what each zone offers, and what pods have left of it."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.koordinator.annotations import Binding
from nrt_operator.accounting.koordinator.tiers import BATCH, MID, TIER_RESOURCES
from nrt_operator.accounting.ledger import Ledger
from nrt_operator.errors import InputError
from nrt_operator.model.pod import PodName
from nrt_operator.model.schema import Json
from nrt_operator.nrt.topology import ZoneResource, zone_name
from nrt_operator.text.printable import printable

Figures: TypeAlias = dict[str, dict[int, ZoneResource]]
"""By resource, then by zone."""


@dataclass
class TierRequests:
    """The requests of a node's pods for one resource."""

    bound: Counter[int]
    """By zone."""
    anywhere: int = 0

    def left_of(self, offered: Mapping[int, int]) -> dict[int, int]:
        """A pod that is not bound runs wherever there is room, so it takes from each zone in that proportion."""
        room = {zone: max(amount - self.bound[zone], 0) for zone, amount in offered.items()}
        return split(max(sum(room.values()) - self.anywhere, 0), room)


def split(total: int, weights: Mapping[int, int]) -> dict[int, int]:
    """Whole shares that add up to the total, unless nothing has weight. The largest remainders are rounded up."""
    whole = sum(weights.values())
    if not whole:
        return dict.fromkeys(weights, 0)
    shares = {zone: total * weight // whole for zone, weight in weights.items()}
    for zone in sorted(weights, key=lambda zone: -(total * weights[zone] % whole))[: total - sum(shares.values())]:
        shares[zone] += 1
    return shares


def tier_demands(inputs: Inputs, bindings: Mapping[PodName, Binding]) -> dict[str, TierRequests]:
    zones = {node.id for node in inputs.machine.nodes}
    demands = {name: TierRequests(Counter()) for name in TIER_RESOURCES}
    for pod in inputs.pods:
        for name in () if pod.finished else pod.total_requests.keys() & TIER_RESOURCES:
            request = math.ceil(pod.total_requests[name])
            weights = _zone_weights(bindings[pod.key], name, zones) if pod.key in bindings else {}
            if weights:
                demands[name].bound.update(split(request, weights))
            else:
                demands[name].anywhere += request
    return demands


def _zone_weights(binding: Binding, resource: str, zones: set[int]) -> dict[int, int]:
    """The scheduler grants only what the zones listed at the time; the rest of a pod is split evenly among them."""
    granted = binding.granted(resource) or [(grant.node, 1) for grant in binding.numa_node_resources]
    return {zone: math.ceil(amount) for zone, amount in granted if zone in zones}


def mid_figures(inputs: Inputs, ledger: Ledger, demands: Mapping[str, TierRequests]) -> Figures:
    """The Node's amounts, split as its CPUs and its allocatable memory are."""
    weights = {
        MID.cpu: {node.id: len(node.cpus) for node in inputs.machine.nodes},
        MID.memory: {zone: memory.allocatable["memory"] for zone, memory in ledger.memory.items()},
    }
    totals = inputs.node.allocatable if inputs.node else {}
    figures: Figures = {}
    for name in weights.keys() & totals.keys():
        offered = split(math.floor(totals[name]), weights[name])
        left = demands[name].left_of(offered)
        figures[name] = {
            zone: ZoneResource(capacity=amount, allocatable=amount, available=left[zone])
            for zone, amount in offered.items()
        }
    return figures


def batch_entries(inputs: Inputs, live: Json | None) -> tuple[Figures, list[str]]:
    """koord-manager's entries in the live object, and a message for each that cannot be kept."""
    ids = {zone_name(node.id): node.id for node in inputs.machine.nodes}
    figures: Figures = {}
    skipped = []
    for zone in live.get("zones") or () if live else ():
        for entry in zone.get("resources") or () if zone["name"] in ids else ():
            if (name := entry["name"]) in BATCH.resources:
                try:
                    figures.setdefault(name, {})[ids[zone["name"]]] = _sound_entry(entry)
                except InputError as error:
                    skipped.append(printable(f"skipping the entry {name} of zone {zone['name']}: {error}"))
    return figures, skipped


def _sound_entry(entry: Json) -> ZoneResource:
    figures = ZoneResource.parse(entry, "")
    if not 0 <= figures.available <= figures.allocatable <= figures.capacity:
        raise InputError("it must hold that 0 <= available <= allocatable <= capacity")
    return figures


def batch_left(entries: Figures, demands: Mapping[str, TierRequests]) -> dict[str, dict[int, int]]:
    return {
        name: demands[name].left_of({zone: math.floor(entry.allocatable) for zone, entry in zones.items()})
        for name, zones in entries.items()
    }
