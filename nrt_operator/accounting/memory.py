"""Memory and hugepages per zone, as the memory manager will see them once it has purged the pods that ended."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from nrt_operator.accounting.holders import Holder
from nrt_operator.model.kubelet import MEMORY_STATE, WHOLE_POD, Containers, KubeletView, MemoryBlock, StateFile
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.machine import Machine

_Bytes: TypeAlias = defaultdict[int, Counter[str]]
"""By zone, then by resource."""


@dataclass(frozen=True)
class ZoneMemory:
    allocatable: Mapping[str, int]
    free: Mapping[str, int]
    group: tuple[int, ...]
    """The zones that its held memory spans, which later pods must also use. Empty while none is held."""


def zone_memory(machine: Machine, view: KubeletView, holders: Sequence[Holder]) -> dict[int, ZoneMemory]:
    if view.config.exclusive_memory:
        offered = _offered(view.allocatable.memory)
        holders = _without_overlap(holders)
    else:
        offered, holders = _hardware_less_reservations(machine, view.config), []
    state = view.files.get(MEMORY_STATE) if view.config.exclusive_memory else None
    held = _held(holders, state, offered)
    groups = _groups(holders, state)
    zones = {}
    for node in machine.nodes:
        # The kubelet reads the hardware once, so it goes on offering pages that were taken away since.
        allocatable = {name: min(offered[node.id][name], size) for name, size in node.memory_capacity.items()}
        free = {name: max(size - held[node.id][name], 0) for name, size in allocatable.items()}
        zones[node.id] = ZoneMemory(allocatable, free, groups.get(node.id, ()))
    return zones


def _without_overlap(holders: Sequence[Holder]) -> list[Holder]:
    """Memory given to a whole pod includes that of its containers."""
    whole = {holder.pod for holder in holders if holder.container == WHOLE_POD and holder.resources.memory}
    return [holder for holder in holders if holder.container == WHOLE_POD or holder.pod not in whole]


def _offered(blocks: Iterable[MemoryBlock]) -> _Bytes:
    offered: _Bytes = defaultdict(Counter)
    for block in blocks:
        for zone in block.zones[:1]:
            offered[zone][block.resource] += block.size
    return offered


def _hardware_less_reservations(machine: Machine, config: KubeletConfig) -> _Bytes:
    """What `reservedMemory` does not place is taken from the first zones."""
    offered: _Bytes = defaultdict(Counter)
    for node in machine.nodes:
        offered[node.id].update(node.memory_capacity)
        offered[node.id]["memory"] -= min(sum(size * pages for size, pages in node.hugepages.items()), node.memory)
    owed = config.reserved_memory_bytes(sum(node.memory for node in machine.nodes))
    placed = [(entry.numa_node, int(entry.limits.get("memory", 0))) for entry in config.reserved_memory]
    for zone, most in (*placed, *((node.id, node.memory) for node in machine.nodes)):
        taken = min(owed, most, offered[zone]["memory"])
        offered[zone]["memory"] -= taken
        owed -= taken
    return offered


def _held(holders: Sequence[Holder], state: StateFile | None, offered: _Bytes) -> _Bytes:
    held: _Bytes = defaultdict(Counter)
    if state and (agrees_with_itself(state) or _counts_every_block(state)):
        # Only `machineState` knows how a block over several zones was split, and what the kubelet has leaked.
        ended = state.pods.keys() - {holder.uid for holder in holders}
        blocks = [block for uid in ended for block in charged_blocks(state.pods[uid])]
        # The kubelet purges them in any order, which matters where their zones overlap. So the worse order counts.
        for widest_first in (False, True):
            left = defaultdict(Counter, {zone: Counter(each.reserved) for zone, each in state.memory_zones.items()})
            _release(sorted(blocks, key=lambda block: (len(block.zones), block.zones), reverse=widest_first), left)
            for zone, sizes in left.items():
                held[zone] |= sizes
        holders = [holder for holder in holders if holder.container not in state.pods.get(holder.uid or "", ())]
    _take([block for holder in holders for block in holder.resources.memory], held, offered)
    return held


def charged_blocks(containers: Containers) -> list[MemoryBlock]:
    """What `machineState` counts for one pod: its pod-level budget if it has one, else its containers' blocks."""
    holders = [containers[WHOLE_POD]] if WHOLE_POD in containers else containers.values()
    return [block for resources in holders for block in resources.memory]


def agrees_with_itself(state: StateFile) -> bool:
    """Whether the zones count what the pods hold. The kubelet writes the two one after the other."""
    balance: Counter[str] = Counter()
    for zone in state.memory_zones.values():
        balance.update(zone.reserved)
    for containers in state.pods.values():
        for block in charged_blocks(containers):
            balance[block.resource] -= block.size
    return not any(balance.values())


def _counts_every_block(state: StateFile) -> bool:
    """Whether no write is half done, even though the sizes disagree.

    They disagree for good once the kubelet has released a block of several zones beside a block of one of them.
    """
    blocks = (block for containers in state.pods.values() for block in charged_blocks(containers))
    counts = Counter(zone for block in blocks for zone in block.zones)
    zones = state.memory_zones
    return bool(zones) and all(each.assignments == counts[zone] for zone, each in zones.items())


def _release(blocks: Iterable[MemoryBlock], held: _Bytes) -> None:
    for resource, size, zones in blocks:
        for zone in zones:
            released = min(size, held[zone][resource])
            held[zone][resource] -= released
            size -= released


def _take(blocks: Iterable[MemoryBlock], held: _Bytes, offered: _Bytes) -> None:
    # Blocks with no choice of zone go first, so that wider ones fill what is left.
    for resource, size, zones in sorted(blocks, key=lambda block: len(block.zones)):
        for zone in zones:
            room = max(offered[zone][resource] - held[zone][resource], 0)
            taken = size if zone == zones[-1] else min(size, room)
            held[zone][resource] += taken
            size -= taken


def _groups(holders: Sequence[Holder], state: StateFile | None) -> dict[int, tuple[int, ...]]:
    masks = {block.zones for holder in holders for block in holder.resources.memory}
    groups = {zone: mask for mask in sorted(masks, key=lambda mask: (len(mask), mask)) for zone in mask}
    if state is None:
        return groups
    newer = [holder for holder in holders if holder.container not in state.pods.get(holder.uid or "", ())]
    outdated = {zone for holder in newer for block in holder.resources.memory for zone in block.zones}
    for zone, memory in state.memory_zones.items():
        # The last block sets a zone's group, which then lasts until the zone is empty, even if that block goes.
        if zone in groups and (memory.group in masks or zone not in outdated):
            groups[zone] = memory.group
    return groups
