"""Refuses the objects from which no state can be read."""

from nrt_operator.errors import InputError
from nrt_operator.nrt.decoded import Decoded
from nrt_operator.nrt.topology import Topology

MAX_ZONES = 64


def check_object(node: Decoded, empty: bool) -> None:
    """Raises InputError for the first fault. With `empty`, the `available` figures are not checked."""
    if not 0 < len(node.zones) <= MAX_ZONES:
        raise InputError(f"the object has {len(node.zones)} NUMA zones (type Node, named node-N), not 1 to {MAX_ZONES}")
    _check_figures(node.topology, empty)
    if node.unreadable:
        raise InputError(next(iter(node.unreadable.values())))


def _check_figures(topology: Topology, empty: bool) -> None:
    seen = set()
    for zone in topology.zones:
        if zone.numa_id is None:
            continue
        if zone.name in seen:
            raise InputError(f"the object lists {zone.name} twice", "`validate` lists every fault")
        seen.add(zone.name)
        for name, figures in zone.resources.items():
            if not 0 <= (0 if empty else figures.available) <= figures.allocatable <= figures.capacity:
                stated = ", ".join(f"{key} {value}" for key, value in figures.to_wire(name).items() if key != "name")
                raise InputError(f"the object's figures contradict each other: {zone.name} has {name} {stated}")
