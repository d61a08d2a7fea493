"""How fragmented a node is: the largest pod that still fits, and the free capacity that no pod can use.

Both are computed for a Guaranteed pod with one container and whole CPUs, which is what the kubelet's managers align.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from nrt_operator.admission.cpus import CpuHints
from nrt_operator.admission.masks import Mask
from nrt_operator.admission.memory import MemoryHints
from nrt_operator.admission.node import NodeState
from nrt_operator.model.policies import MOST_SEARCHED_ZONES, STRICT_POLICIES, TopologyPolicy
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt.names import is_device, is_extended, is_memory
from nrt_operator.nrt.pinning import Managers
from nrt_operator.nrt.topology import NO_FIGURES, ZoneResource
from nrt_operator.scheduling.node_info import NodeInfo

Amounts: TypeAlias = dict[str, Amount]
_Figures: TypeAlias = Mapping[str, Sequence[ZoneResource]]
"""As published, by resource and then by zone. A `NodeState` lacks DRA's devices and most `allocatable` figures."""

_BASICS = ("cpu", "memory")


@dataclass(frozen=True, slots=True)
class Fragmentation:
    """What a node's free capacity is worth to one pod."""

    largest: Amounts
    """The requests of the pod with the most CPUs, and then the most memory. Empty if none fits."""
    zones: tuple[int, ...]
    """The NUMA zones that this pod would get. Empty if no manager would tie it to zones."""
    stranded: Amounts
    """What is free, but lost to the way in which it is split among the zones."""


def fragmentation_of(node: NodeInfo) -> Fragmentation | None:
    """Measures a node as `NodeInfo.of` gives it. None without a usable object, a policy, or CPUs or memory in zones."""
    if (state := node.report.state) is None or state.policy is None:
        return None
    zones = {numa_id: zone for numa_id, zone in node.topology.numa_zones.items() if zone.name in state.zones}
    offered = {name: None for zone in zones.values() for name, each in zone.resources.items() if each.allocatable}
    figures = {
        name: [zone.resources.get(name, NO_FIGURES) for zone in zones.values()]
        for name in offered
        if name == "cpu" or is_memory(name) or is_device(name)
    }
    if not (basics := [name for name in _BASICS if name in figures]):
        return None
    pins = Managers(state.cpus is not None, state.memory is not None, state.pod_level_managers).pins
    pinned = {name: row for name, row in figures.items() if pins(name)}
    stranded = _stranded(state, pinned) if state.policy in STRICT_POLICIES else {}

    def most(name: str, mask: Mask) -> Amount:
        if name in pinned:
            return _most(state, name, pinned[name], mask)
        return state.totals.get(name, sum(each.available for each in figures[name]))

    sizes = {mask: [most(name, mask) for name in basics] for mask in _placements(state, pinned)}
    fitting = [mask for mask, size in sizes.items() if min(size) > 0]
    if not fitting or state.totals.get("pods", 1) <= 0:
        return Fragmentation({}, (), stranded)
    best = max(fitting, key=sizes.__getitem__)
    # Across zones, `restricted` refuses any further resource that would fit into fewer.
    requested = basics if state.policy == TopologyPolicy.RESTRICTED and best.bit_count() > 1 else figures
    largest = {name: amount for name in requested if (amount := most(name, best)) > 0}
    ids = [numa_id for index, numa_id in enumerate(zones) if best >> index & 1]
    tied = ids if state.policy in STRICT_POLICIES else node.topology.numa_zones
    return Fragmentation(largest, tuple(tied) if pinned.keys() & largest else (), stranded)


def _most(state: NodeState, name: str, row: Sequence[ZoneResource], mask: Mask) -> Amount:
    """How much of a pinned resource one container can get there. Under a lenient policy, only memory keeps to it."""
    anywhere = state.policy not in STRICT_POLICIES and not is_memory(name)
    parts = [each.available for zone, each in enumerate(row) if anywhere or mask >> zone & 1]
    if is_extended(name) and name not in state.totals:
        return max(parts)  # a device on several zones counts in each
    most = min(sum(parts), state.totals.get(name, sum(parts)))
    if name != "cpu" or not (cpus := state.cpus):
        return most
    step = cpus.layout.threads_per_core if cpus.whole_cores else 1
    return min(most, (cpus.free & ~cpus.layout.reserved_cores).bit_count() if step > 1 else most) // step * step


def _placements(state: NodeState, pinned: _Figures) -> Iterator[Mask]:
    """The sets of zones among which the largest pod's is."""
    zones = range(len(state.zones))
    groups = state.memory.groups if state.memory and not state.missing.memory_groups else [0 for _ in zones]
    if state.policy not in STRICT_POLICIES:
        yield from (sum(1 << zone for zone in zones if groups[zone] == group) for group in dict.fromkeys(groups))
        return
    yield from (1 << zone for zone in zones)
    rows = {name: pinned[name] for name in _BASICS if name in pinned}
    if state.policy == TopologyPolicy.RESTRICTED and rows and len(zones) <= MOST_SEARCHED_ZONES:
        unused = [zone for zone in zones if not groups[zone]]
        unused.sort(key=lambda zone: [row[zone].available for row in rows.values()], reverse=True)
        for count in range(2, len(unused) + 1):
            mask = sum(1 << zone for zone in unused[:count])
            if all(_width(state, name, int(_most(state, name, row, mask))) == count for name, row in rows.items()):
                yield mask


def _width(state: NodeState, name: str, amount: int) -> int:
    """The number of zones that `restricted` gives to so many CPUs, or so much memory."""
    if name == "cpu" and state.cpus:
        return CpuHints(state.cpus, amount).width
    assert state.memory
    return MemoryHints(state.memory, {name: amount}).width


def _stranded(state: NodeState, pinned: _Figures) -> Amounts:
    """What is free in zones that have run out of CPUs or memory, plus what the best zone would gain by packing."""
    zones, rows = range(len(state.zones)), [pinned[name] for name in _BASICS if name in pinned]
    spent = {zone for row in rows for zone in zones if row[zone].allocatable and not row[zone].available}
    usable = [zone for zone in zones if all(row[zone].available for row in rows)]
    stranded: Amounts = {}
    for name, row in pinned.items():
        # The manager's table also has what is left in a memory group, where `available` is 0.
        free = (state.memory and state.memory.free.get(name)) or [each.available for each in row]
        lost, left = sum(free[zone] for zone in spent), [row[zone].available for zone in usable]
        best = max(left, default=0)
        if_packed = min(sum(left), max((row[zone].allocatable for zone in usable), default=0))
        total = math.inf if state.missing.totals else state.totals.get(name, math.inf)
        stranded[name] = math.floor(min(lost + if_packed, total) - best)
    return {name: amount for name, amount in stranded.items() if amount > 0}
