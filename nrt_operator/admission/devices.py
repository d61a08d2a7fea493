"""The device manager: in which zones a request fits, and which devices it may get.

It follows `generateDeviceTopologyHints`, `devicesToAllocate` and `filterByAffinity` of kubelets 1.34 to 1.37.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from nrt_operator.admission import masks
from nrt_operator.admission.hints import Hints, Shortfall
from nrt_operator.admission.masks import Family, Mask, TooWide
from nrt_operator.admission.reasons import UNEXPECTED, Refusal, amount_of, zone_names

MAX_WIDE_GROUPS = 12
UNKNOWN_ZONE: Mask = 1 << 64
"""The place of devices whose plugin names only zones that the machine lacks. It is past the last zone of any mask."""


class Devices(NamedTuple):
    """Of one resource. The other tuples count the devices at each of `places`."""

    resource: str
    places: tuple[Mask, ...]
    """0 for devices without a zone."""
    known: tuple[int, ...]
    free: tuple[int, ...]
    reusable: tuple[int, ...]
    """Held by the init containers of the pod that is being admitted."""
    any_healthy: bool

    @property
    def has_zones(self) -> bool:
        return any(place and count for place, count in zip(self.places, self.known, strict=True))

    def by_zone(self, counts: Sequence[int], zones: int) -> tuple[int, ...]:
        """A device on several zones counts in each."""
        pairs = list(zip(self.places, counts, strict=True))
        return tuple(sum(count for place, count in pairs if place >> zone & 1) for zone in range(zones))

    def with_more(self, place: Mask, known: int, free: int) -> "Devices":
        """Before an admission, when none is reusable."""
        at = dict(zip(self.places, zip(self.known, self.free, strict=True), strict=True))
        before = at.get(place, (0, 0))
        at[place] = before[0] + known, before[1] + free
        counts, available = zip(*at.values(), strict=True)
        return Devices(self.resource, tuple(at), counts, available, (0,) * len(at), self.any_healthy or free > 0)

    def allocations(self, count: int, mask: Mask, long_running: bool) -> Iterator[tuple["Devices", Mask]]:
        """Every way in which the kubelet may take them, each with the zones used.

        It takes reusable devices, then those in the mask, then others with a zone, then the rest. Among equals the
        device plugin or chance decides.
        """
        if not self.any_healthy:  # even for a request of 0
            raise Refusal(UNEXPECTED, f"names {self.resource}, and the node has no healthy one", [self.resource])
        if (free := sum(self.free) + sum(self.reusable)) < count:
            raise Refusal(
                UNEXPECTED, f"needs {amount_of(count, self.resource)}; the node has {free} free", [self.resource]
            )
        ranks = [0] * len(self.places) + [1 if not mask or place & mask else 2 if place else 3 for place in self.places]
        stock, certain = (*self.reusable, *self.free), [0] * len(ranks)
        for rank in range(4):
            tier = [have if ranks[index] == rank else 0 for index, have in enumerate(stock)]
            if sum(tier) >= count:
                break
            certain = [sure + have for sure, have in zip(certain, tier, strict=True)]
            count -= sum(tier)
        for chosen in _splits(tier, count):
            yield self._without([sure + more for sure, more in zip(certain, chosen, strict=True)], mask, long_running)

    def _without(self, taken: Sequence[int], mask: Mask, long_running: bool) -> tuple["Devices", Mask]:
        free, reusable, used = [], [], 0
        for index, place in enumerate(self.places):
            reused, fresh = taken[index], taken[len(self.places) + index]
            free.append(self.free[index] - fresh)
            reusable.append(self.reusable[index] + (-reused if long_running else fresh))
            used |= (place & mask or place & ~UNKNOWN_ZONE) if reused or fresh else 0
        return self._replace(free=tuple(free), reusable=tuple(reusable)), used


def _splits(stock: Sequence[int], count: int) -> Iterator[tuple[int, ...]]:
    """Each way of taking `count` from the heaps, the first heaps first."""
    if not count:
        yield (0,) * len(stock)
        return
    for first in range(min(stock[0], count), max(count - sum(stock[1:]), 0) - 1, -1):
        for rest in _splits(stock[1:], count - first):
            yield (first, *rest)


class DeviceHints(Hints):
    def __init__(self, devices: Devices, count: int, zones: int, *, skips_empty_zones: bool = False) -> None:
        self._devices, self._count, self.zones = devices, count, zones
        with_devices = sum(1 << zone for zone, known in enumerate(devices.by_zone(devices.known, zones)) if known)
        self._searched = with_devices if skips_empty_zones and with_devices else (1 << zones) - 1
        self._usable = [free + reusable for free, reusable in zip(devices.free, devices.reusable, strict=True)]
        self._required = [place for place, held in zip(devices.places, devices.reusable, strict=True) if place and held]
        self._free = devices.by_zone(self._usable, zones)
        self.singles = sum(
            1 << zone
            for zone, free in enumerate(self._free)
            if free >= count and self._searched >> zone & 1 and all(place >> zone & 1 for place in self._required)
        )

    def _fitting(self) -> Family:
        family = self._holding(self._usable) & masks.within(self._searched, self.zones)
        for place in self._required:
            family &= masks.touching(place, self.zones)
        return family

    def _basis(self) -> Family:
        return self._holding(self._devices.known)

    def _holding(self, counts: Sequence[int]) -> Family:
        at = dict(zip(self._devices.places, counts, strict=True))
        alone = tuple(at.get(1 << zone, 0) for zone in range(self.zones))
        wide = [(place, count) for place, count in at.items() if place.bit_count() > 1 and count]
        if len(wide) > MAX_WIDE_GROUPS:
            raise TooWide(f"devices are judged on up to {MAX_WIDE_GROUPS} different sets of several zones")

        @cache
        def holding(index: int, need: int) -> Family:
            """A device on several zones counts once, if the mask has any of them."""
            if index == len(wide) or need <= 0:
                return masks.holding(alone, need)
            place, count = wide[index]
            return holding(index + 1, need) | masks.touching(place, self.zones) & holding(index + 1, need - count)

        return holding(0, self._count)

    def shortfalls(self) -> list[Shortfall]:
        return [Shortfall(self._devices.resource, self._count, self._free)]

    def obstacles(self, names: Sequence[str]) -> Iterator[str]:
        if not self._count and self._searched.bit_count() < self.zones:
            yield f"even a request of 0 ties it to {zone_names(self._searched, names)}; leave the resource out"
        for place in self._required:
            if place != UNKNOWN_ZONE:
                yield f"the devices of its init containers tie it to {zone_names(place, names)}"
        if unknown_zone := dict(zip(self._devices.places, self._usable, strict=True)).get(UNKNOWN_ZONE):
            yield f"the device plugin puts {unknown_zone} on a NUMA node that the machine lacks, such as -1"
        if zoneless := sum(count for place, count in zip(self._devices.places, self._usable, strict=True) if not place):
            yield f"{zoneless} more have no zone, and do not count"
