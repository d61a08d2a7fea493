"""The topology manager: one placement from the hints of all resources.

It follows `Merge` of each policy, and `HintMerger`, in kubelet 1.34.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from operator import and_
from typing import NamedTuple

from nrt_operator.admission import masks
from nrt_operator.admission.masks import Distances, Family, Mask
from nrt_operator.model.policies import TopologyPolicy


class Shortfall(NamedTuple):
    """One resource's side of a refusal."""

    resource: str
    need: int
    free: Sequence[int]
    """By zone."""


class Hints(ABC):
    """The masks in which one manager could place a request. Families are built only where no single zone will do."""

    zones: int
    singles: Mask
    """The zones that could take the request alone."""
    copies = 1
    """How many equal lists the manager hands in."""

    @cached_property
    def family(self) -> Family:
        return self._fitting() & ~1

    @cached_property
    def width(self) -> int:
        """The size of a preferred mask: the fewest zones that would do on an empty node."""
        return 1 if self.singles else masks.narrowest(self._basis(), self.zones) or self.zones

    @property
    def preferred(self) -> Family:
        return self.family & masks.by_size(self.zones)[self.width]

    @abstractmethod
    def _fitting(self) -> Family: ...

    @abstractmethod
    def _basis(self) -> Family: ...

    @abstractmethod
    def shortfalls(self) -> list[Shortfall]: ...

    @abstractmethod
    def obstacles(self, names: Sequence[str]) -> Iterator[str]:
        """What rules out zones that have enough free."""


class Affinity(NamedTuple):
    mask: Mask
    """0 leaves each manager to choose for itself."""
    preferred: bool


def merge(lists: Sequence[Hints], policy: str, zones: int, distances: Distances | None) -> Affinity | None:
    """None if the policy refuses. `distances` are given under prefer-closest-numa-nodes."""
    everywhere = (1 << zones) - 1
    common = reduce(and_, (hints.singles for hints in lists), everywhere)
    mask = common & -common if lists else everywhere
    if policy == TopologyPolicy.SINGLE_NUMA_NODE:
        return Affinity(0 if mask == everywhere else mask, True) if mask else None
    if mask:
        return Affinity(mask, True)
    if not any(hints.singles for hints in lists) and (agreed := reduce(and_, (hints.preferred for hints in lists))):
        return Affinity(masks.best(agreed, distances), True)
    return (
        Affinity(_compromise(lists, zones, distances) or everywhere, False)
        if policy == TopologyPolicy.BEST_EFFORT
        else None
    )


def _compromise(lists: Sequence[Hints], zones: int, distances: Distances | None) -> Mask:
    """The best intersection of one mask from each list: as wide as the neediest list, else narrower, else wider."""
    families = [hints.family for hints in lists if hints.family for _ in range(hints.copies)]
    if not families:
        return 0
    merged = reduce(lambda first, second: masks.intersections(first, second, zones), families)
    target = max(masks.narrowest(family, zones) for family in families)
    ranked = (merged & masks.by_size(zones)[size] for size in (*range(target, 0, -1), *range(target + 1, zones + 1)))
    return next((masks.best(family, distances) for family in ranked if family), 0)
