"""How two objects differ, in words."""

from collections.abc import Iterator

from nrt_operator.errors import InputError
from nrt_operator.model.quantity import format_quantity
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import Topology, Zone, is_ours, resource_order

_FIGURES = ("available", "allocatable", "capacity")


def figure_differences(old: Topology, new: Topology) -> list[str]:
    """Such as `node-0 cpu available 14 -> 10`. Attributes are left out: each publisher has its own."""
    before, after = ({zone.name: zone for zone in side.zones if not zone.is_placeholder} for side in (old, new))
    found = [
        f"{what} {was or 'absent'} -> {now}"
        for what, was, now in (("policy", old.policy, new.policy), ("scope", old.scope, new.scope))
        if was != now
    ]
    for name in after | before:
        if name in before and name in after:
            found.extend(_zone_differences(before[name], after[name]))
        else:
            found.append(f"{name} {'present -> absent' if name in before else 'absent -> present'}")
    return found


def _zone_differences(old: Zone, new: Zone) -> Iterator[str]:
    for name in sorted(old.resources | new.resources, key=resource_order):
        was, now = old.resources.get(name), new.resources.get(name)
        for figure in _FIGURES if was and now else _FIGURES[:1]:
            amounts = [format_quantity(getattr(side, figure), name) if side else "absent" for side in (was, now)]
            if amounts[0] != amounts[1]:
                yield f"{new.name} {name} {figure} {amounts[0]} -> {amounts[1]}"


def attribute_differences(old: Topology, new: Topology) -> list[str]:
    return sorted(
        name for name in old.attributes | new.attributes if old.attributes.get(name) != new.attributes.get(name)
    )


def counts_same_pods(live: Json, draft: Topology) -> bool:
    """Whether the live object is ours, and was written for the pods that are there now."""
    try:
        said = Topology.from_wire(live, "").attributes if is_ours(live) else {}
    except InputError:
        return False
    return said.get(names.FINGERPRINT, "") == draft.attributes.get(names.FINGERPRINT)


def available_figures(topology: Topology) -> str:
    """Such as `node-0: cpu 10, memory 27Gi; node-1: cpu 16, memory 29Gi`."""
    return "; ".join(
        f"{zone.name}: "
        + ", ".join(
            f"{name} {format_quantity(zone.resources[name].available, name)}"
            for name in sorted(zone.resources, key=resource_order)
            if zone.resources[name].capacity
        )
        for zone in topology.numa_zones.values()
    )
