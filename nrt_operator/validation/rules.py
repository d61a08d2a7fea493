"""The rules that one version of an object can break. They flag what misleads a scheduler, not what is unusual."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from nrt_operator.model.cpuset import format_cpu_list
from nrt_operator.model.policies import TopologyPolicy, TopologyScope
from nrt_operator.model.quantity import format_quantity
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import LEGACY_MEANINGS, NUMA_ZONE_TYPE, SCHEDULER_ZONE_LIMIT
from nrt_operator.text.printable import quoted
from nrt_operator.validation.faults import Fault, Rule
from nrt_operator.validation.outline import Outline, WrittenResource, WrittenZone, place

_NUMA_ZONE_NAME = re.compile(r"node-(0|[1-9]\d{0,8})", re.ASCII)
# nri-plugins gives the three figures other meanings in these: a container's `allocatable` is its request.
_UNORDERED_ZONE_TYPES = ("balloon", "allocation for container")
# Koordinator divides by the number of zones, so its objects must not fill gaps.
_KOORDINATOR_ANNOTATION = "node.koordinator.sh/cpu-topology"
_ORDER = (
    ("available", "allocatable", Rule.AVAILABLE_ABOVE_ALLOCATABLE),
    ("allocatable", "capacity", Rule.ALLOCATABLE_ABOVE_CAPACITY),
)
_ATTRIBUTE_VALUES = {names.POLICY: tuple(TopologyPolicy), names.SCOPE: tuple(TopologyScope)}


def find_faults(body: Json) -> list[Fault]:
    """For an object in either version, however malformed. Empty if it is sound."""
    return faults_of(Outline(body))


def faults_of(outline: Outline) -> list[Fault]:
    checks = (_figures, _duplicates, _references, _cycles, _numa_ids, _policies)
    return [*outline.faults, *(fault for check in checks for fault in check(outline))]


def _figures(outline: Outline) -> Iterator[Fault]:
    for zone in outline.zones:
        for resource in zone.resources:
            figures = resource.figures
            for figure, amount in figures.items():
                if amount < 0:
                    yield _about(Rule.NEGATIVE_QUANTITY, zone, resource, figure, "0", "below")
            for less, more, rule in () if zone.type in _UNORDERED_ZONE_TYPES else _ORDER:
                if less in figures and more in figures and figures[less] > figures[more] >= 0:
                    bound = f"{more} {format_quantity(figures[more], resource.name)}"
                    yield _about(rule, zone, resource, less, bound, "above")


def _about(rule: Rule, zone: WrittenZone, resource: WrittenResource, figure: str, bound: str, side: str) -> Fault:
    amount = format_quantity(resource.figures[figure], resource.name)
    return Fault(rule, f"{place(zone.name, resource.name)}: {figure} {amount} is {side} {bound}")


def _repeated(words: Iterable[str]) -> list[tuple[str, int]]:
    return [(word, count) for word, count in Counter(words).items() if count > 1]


def _duplicates(outline: Outline) -> Iterator[Fault]:
    for name, count in _repeated(zone.name for zone in outline.zones):
        yield Fault(Rule.DUPLICATE_ZONE, f"{place(name)} is listed {count} times")
    for zone in outline.zones:
        for name, count in _repeated(resource.name for resource in zone.resources):
            yield Fault(Rule.DUPLICATE_RESOURCE, f"{place(zone.name, name)} is listed {count} times")


def _references(outline: Outline) -> Iterator[Fault]:
    known = {zone.name for zone in outline.zones}
    for zone in outline.zones:
        if zone.parent and zone.parent not in known:
            yield Fault(Rule.UNKNOWN_PARENT, f"{place(zone.name)}: its parent {quoted(zone.parent)} is not listed")
        for target in zone.cost_targets:
            if target not in known:
                message = f"{place(zone.name)}: it has a cost to {quoted(target)}, which is not listed"
                yield Fault(Rule.UNKNOWN_COST_TARGET, message)


def _cycles(outline: Outline) -> Iterator[Fault]:
    parents = {zone.name: zone.parent for zone in outline.zones if zone.parent}
    reached_from: dict[str, str] = {}
    for start in parents:
        if start in reached_from:
            continue
        name = start
        while name in parents and name not in reached_from:
            reached_from[name] = start
            name = parents[name]
        if reached_from.get(name) == start:
            yield Fault(Rule.PARENT_CYCLE, f"{place(name)} is its own ancestor")


def _numa_ids(outline: Outline) -> Iterator[Fault]:
    """Their order is free: NFD and koordlet do not sort by id."""
    ids = set()
    for zone in outline.zones:
        if zone.type != NUMA_ZONE_TYPE:
            continue
        match = _NUMA_ZONE_NAME.fullmatch(zone.name)
        if not match:
            yield Fault(Rule.ZONE_NAME, f"{place(zone.name)}: schedulers need a zone of type Node to be named node-ID")
        elif int(match[1]) == SCHEDULER_ZONE_LIMIT:  # it skips only the ids above
            yield Fault(Rule.ZONE_NAME, f"{place(zone.name)}: this one id crashes the upstream scheduler")
        elif int(match[1]) < SCHEDULER_ZONE_LIMIT:
            ids.add(int(match[1]))
    missing = frozenset(range(max(ids, default=0))) - ids
    if missing and _KOORDINATOR_ANNOTATION not in outline.annotations:
        yield Fault(
            Rule.ZONE_GAP, f"the zone ids skip {format_cpu_list(missing)}, which crashes the upstream scheduler"
        )


def _policies(outline: Outline) -> Iterator[Fault]:
    stated = {}
    for name, choices in _ATTRIBUTE_VALUES.items():
        if (value := outline.attributes.get(name)) in choices:
            stated[name] = value
        elif value is not None:
            yield Fault(Rule.UNKNOWN_POLICY, f"{name} is {quoted(value)}, not one of {', '.join(choices)}")
    for index, policy in enumerate(outline.policies):
        if not isinstance(policy, str) or policy not in LEGACY_MEANINGS:
            yield Fault(Rule.UNKNOWN_POLICY, f"topologyPolicies has {quoted(policy)}, which no scheduler knows")
        elif index == 0:  # schedulers read no other
            for name, implied in zip(_ATTRIBUTE_VALUES, LEGACY_MEANINGS[policy], strict=True):
                if implied and stated.get(name, implied) != implied:
                    yield Fault(Rule.POLICY_MISMATCH, f"topologyPolicies says {policy}, but {name} is {stated[name]}")
