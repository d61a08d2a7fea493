"""Whether what is pinned for a container lies with its devices."""

from collections.abc import Collection, Mapping

from nrt_operator.accounting.hints.rules import PROVIDER
from nrt_operator.model.cpuset import format_cpu_list
from nrt_operator.model.kubelet import Resources
from nrt_operator.model.machine import Machine


def away_from_devices(held: Resources, hints: Mapping[str, Collection[int]], machine: Machine) -> str | None:
    """None if it lines up, else a sentence on what lies where. What is not pinned lies nowhere."""
    pinned = {
        "CPUs": {node.id for node in machine.nodes if not node.cpus.isdisjoint(held.cpus)},
        "memory": {zone for block in held.memory for zone in block.zones},
    }
    away = [f"{what} on {_nodes(zones)}" for what, zones in pinned.items() if lies_away(zones, hints.values())]
    if not away:
        return None
    devices = [f"{name.removeprefix(PROVIDER)} on {_nodes(zones)}" for name, zones in hints.items()]
    return f"{' and '.join(away)}, but {' and '.join(devices)}"


def lies_away(zones: set[int], devices: Collection[Collection[int]]) -> bool:
    """Some of it is where no device is, or some kind of device has none of it nearby."""
    return bool(zones and devices) and (bool(zones.difference(*devices)) or any(map(zones.isdisjoint, devices)))


def _nodes(zones: Collection[int]) -> str:
    return f"NUMA node{'s' if len(zones) > 1 else ''} {format_cpu_list(zones)}"
