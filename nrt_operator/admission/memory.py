"""The memory manager's static policy: in which zones a request fits, and which it is tied to.

It follows `calculateHints` and `Allocate` of kubelet 1.34.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import and_
from typing import NamedTuple, TypeAlias

from nrt_operator.admission import masks
from nrt_operator.admission.hints import Affinity, Hints, Shortfall
from nrt_operator.admission.masks import Family, Mask, members
from nrt_operator.admission.reasons import UNEXPECTED, shortage, zone_names

Sizes: TypeAlias = Mapping[str, int]
Table: TypeAlias = Mapping[str, tuple[int, ...]]
"""By type of memory, then by zone."""


class Memory(NamedTuple):
    allocatable: Table
    free: Table
    groups: tuple[Mask, ...]
    """For each zone, the mask that its held memory spans; 0 while none is held."""
    enforces_groups: bool
    """Otherwise the groups shape only the manager's hints, and it follows a mask that others have chosen."""
    credit: Mapping[tuple[Mask, str], int] = {}
    """What the init containers of the pod being admitted leave to later containers with exactly that mask."""
    partial_page_sizes: frozenset[str] = frozenset()
    """Those for which the manager has no table in some zones."""

    def row(self, table: Table, name: str) -> tuple[int, ...]:
        return table.get(name) or (0,) * len(self.groups)

    def free_in(self, mask: Mask, name: str) -> int:
        row = self.row(self.free, name)
        return sum(row[zone] for zone in members(mask))

    def groups_allow(self, mask: Mask) -> bool:
        return all(self.groups[zone] in (0, mask) for zone in members(mask))

    def allocate(
        self, sizes: Sizes, affinity: Affinity, long_running: bool, names: Sequence[str]
    ) -> tuple["Memory", Mask]:
        mask = self._mask_for(sizes, affinity, names)
        free, credit = dict(self.free), dict(self.credit)
        for name, size in sizes.items():
            left_over = credit.get((mask, name), 0)
            credit[mask, name] = max(left_over - size, 0) if long_running else max(left_over, size)
            row, owed = list(self.row(free, name)), max(size - left_over, 0)
            for zone in members(mask):
                taken = min(owed, row[zone])
                row[zone] -= taken
                owed -= taken
            free[name] = tuple(row)
        groups = tuple(mask if mask >> zone & 1 else group for zone, group in enumerate(self.groups))
        return Memory(self.allocatable, free, groups, self.enforces_groups, credit, self.partial_page_sizes), mask

    def _mask_for(self, sizes: Sizes, affinity: Affinity, names: Sequence[str]) -> Mask:
        mask = affinity.mask
        if mask and all(self.free_in(mask, name) >= size for name, size in sizes.items()):
            # The kubelet checks only a mask of several zones against the groups.
            if mask.bit_count() == 1 or not self.enforces_groups or self.groups_allow(mask):
                return mask
        elif own := MemoryHints(self, sizes).best_around(mask, affinity.preferred):
            return own
        hints = MemoryHints(self, sizes)
        where = f" in {zone_names(mask, names)}" if mask and (hints.singles or hints.family) else ""
        raise shortage(UNEXPECTED, [hints], where, names)

    def after_init(self, groups: Sequence[Mask], lasting: Mask) -> "Memory":
        """Once the init containers have ended. `groups` are those before the pod; `lasting` is where it stays."""
        free = {name: list(row) for name, row in self.free.items()}
        for (mask, name), size in self.credit.items():
            for zone in members(mask):
                released = min(size, self.row(self.allocatable, name)[zone] - free[name][zone])
                free[name][zone] += released
                size -= released
        kept = tuple(group if groups[zone] or lasting >> zone & 1 else 0 for zone, group in enumerate(self.groups))
        return self._replace(free={name: tuple(row) for name, row in free.items()}, groups=kept, credit={})


class MemoryHints(Hints):
    def __init__(self, memory: Memory, sizes: Sizes) -> None:
        self._memory, self._sizes = memory, sizes
        self.zones = len(memory.groups)
        self.copies = len(sizes)
        self._alone = [Shortfall(name, size, memory.row(memory.free, name)) for name, size in sizes.items()]
        if memory.credit:
            self._alone = [self._with_credit(each) for each in self._alone]
        self.singles = 0
        for zone, group in enumerate(memory.groups):
            if group in (0, 1 << zone) and all(each.free[zone] >= each.need for each in self._alone):
                self.singles |= 1 << zone

    def _with_credit(self, alone: Shortfall) -> Shortfall:
        credit = self._memory.credit
        return alone._replace(
            free=[own + credit.get((1 << zone, alone.resource), 0) for zone, own in enumerate(alone.free)]
        )

    def _fits(self, mask: Mask) -> bool:
        memory = self._memory
        return memory.groups_allow(mask) and all(
            memory.free_in(mask, name) + memory.credit.get((mask, name), 0) >= size
            for name, size in self._sizes.items()
        )

    def _holding(self, table: Table) -> Family:
        return reduce(and_, (masks.holding(self._memory.row(table, name), size) for name, size in self._sizes.items()))

    def _fitting(self) -> Family:
        groups = self._memory.groups
        unused = sum(1 << zone for zone, group in enumerate(groups) if not group)
        family = masks.within(unused, self.zones) & self._holding(self._memory.free)
        return family | sum(1 << group for group in set(groups) if group and self._fits(group))

    def _basis(self) -> Family:
        return self._holding(self._memory.allocatable)

    def best_around(self, mask: Mask, preferred: bool) -> Mask:
        """The manager's own choice among the masks that contain this one; 0 if it has none that is good enough."""
        if mask.bit_count() <= 1 and (singles := self.singles & (mask or -1)):
            return singles & -singles
        family = self.family
        for zone in members(mask):
            family &= masks.touching(1 << zone, self.zones)
        size = masks.narrowest(family, self.zones)
        if not size or (preferred and size != self.width):
            return 0
        return masks.best(family & masks.by_size(self.zones)[size])

    def shortfalls(self) -> list[Shortfall]:
        return [each for each in self._alone if each.need > min(each.free)] or self._alone

    def obstacles(self, names: Sequence[str]) -> Iterator[str]:
        groups = sorted(set(self._memory.groups) - {0})
        for group in groups:
            if group.bit_count() > 1:
                yield f"{zone_names(group, names)} form a memory group, which takes only pods that span all of it"
        alone = sum(group for group in groups if group.bit_count() == 1)
        if alone and not self.singles and self.zones > 1:
            verb = "is" if alone.bit_count() == 1 else "are each"
            yield f"{zone_names(alone, names)} {verb} a memory group of one zone, which a pod cannot span"
