"""Says in words where a container's CPUs and memory are, if they are away from its devices."""

from collections.abc import Collection, Mapping

from nrt_operator.accounting.hints.rules import PROVIDER
from nrt_operator.diagnosis.alignment import is_away
from nrt_operator.model.cpuset import format_cpu_list
from nrt_operator.model.kubelet import Resources
from nrt_operator.model.machine import Machine


def away_from_devices(held: Resources, hints: Mapping[str, Collection[int]], machine: Machine) -> str | None:
    """A sentence on what is in which NUMA zone, or None if all that is pinned is aligned."""
    pinned = {
        "CPUs": {node.id for node in machine.nodes if not node.cpus.isdisjoint(held.cpus)},
        "memory": {zone for block in held.memory for zone in block.zones},
    }
    away = [f"{what} on {_nodes(zones)}" for what, zones in pinned.items() if is_away(zones, hints.values())]
    if not away:
        return None
    devices = [f"{name.removeprefix(PROVIDER)} on {_nodes(zones)}" for name, zones in hints.items()]
    return f"{' and '.join(away)}, but {' and '.join(devices)}"


def _nodes(zones: Collection[int]) -> str:
    return f"NUMA node{'s' if len(zones) > 1 else ''} {format_cpu_list(zones)}"
