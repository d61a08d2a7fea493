"""Reads the memory manager's state from an object."""

from collections.abc import Iterable

from nrt_operator.admission.memory import Memory
from nrt_operator.admission.reading.figures import mask_of, whole_figures
from nrt_operator.nrt.decoded import Decoded


def read_memory(node: Decoded, types: Iterable[str], empty: bool) -> Memory:
    zones, ids = list(node.zones.values()), tuple(node.zones)
    allocatable = {name: whole_figures(zones, name, "allocatable") for name in types}
    enforces_groups, partial = node.memory_groups_enforced, node.partial_page_sizes
    if empty:
        return Memory(allocatable, allocatable, (0,) * len(zones), enforces_groups, partial_page_sizes=partial)
    free = {name: whole_figures(zones, name, "available") for name in allocatable}
    groups = []
    for index, zone in enumerate(zones):
        if node.exclusive_memory is not None:
            groups.append(mask_of(zone.memory_group, ids))
        else:
            groups.append(any(free[name][index] < allocatable[name][index] for name in free) << index)
        # In a group, a strict policy's `available` is 0 whatever is left.
        for name, size in zone.memory_group_free.items():
            if name in free:
                free[name] = (*free[name][:index], max(size // 1, 0), *free[name][index + 1 :])
    return Memory(allocatable, free, tuple(groups), enforces_groups, partial_page_sizes=partial)
