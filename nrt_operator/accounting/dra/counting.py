"""How many of each driver's devices a zone has, and how many the scheduler could still allocate."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from nrt_operator.accounting.dra.locations import LocatedSlice, some_devices
from nrt_operator.accounting.dra.objects import Allocation, Claim, Device, DeviceId, qualified
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import Topology, ZoneResource

Figures: TypeAlias = Mapping[str, Mapping[int, ZoneResource]]
"""By resource name, then by zone."""
_Counters: TypeAlias = dict[tuple[str, str], Amount]
"""By counter set and counter."""

_CAPACITY_SIGN = "_"
"""Between a driver and one capacity of its shareable devices. A driver's name cannot contain it."""
_NONE = ZoneResource(capacity=0, allocatable=0, available=0)


@dataclass
class _Pool:
    devices: dict[DeviceId, Device] = field(default_factory=dict)
    counters: _Counters = field(default_factory=dict)


def newest(slices: Collection[LocatedSlice]) -> list[LocatedSlice]:
    """Those of each pool's highest generation, by name."""
    highest: dict[tuple[str, str], int] = {}
    for each in (located.slice for located in slices):
        highest[each.driver, each.pool] = max(each.generation, highest.get((each.driver, each.pool), each.generation))
    current = (each for each in slices if each.slice.generation == highest[each.slice.driver, each.slice.pool])
    return sorted(current, key=lambda each: each.slice.name)


def device_zones(slices: Collection[LocatedSlice]) -> dict[DeviceId, int]:
    return {
        DeviceId(each.slice.driver, each.slice.pool, name): zone
        for each in newest(slices)
        for name, zone in each.zones.items()
    }


def skipped(slices: Collection[LocatedSlice], numa_ids: Collection[int]) -> Iterator[str]:
    for each in newest(slices):
        yield from each.skipped
        if elsewhere := [name for name, zone in each.zones.items() if zone not in numa_ids]:
            yield (
                f"skipping {some_devices(elsewhere)} in ResourceSlice {each.slice.name}: "
                f"this machine has no NUMA node {each.zones[elsewhere[0]]}"
            )


def count_devices(slices: Collection[LocatedSlice], claims: Iterable[Claim], numa_ids: Collection[int]) -> Figures:
    """Counts each driver's devices, and the capacities of those that claims can share. `claims` has each claim once."""
    taken: defaultdict[DeviceId, list[Allocation]] = defaultdict(list)
    for claim in claims:
        for allocation in claim.allocations:
            if not allocation.admin_access:
                taken[allocation.device_id].append(allocation)
    zones = device_zones(slices)
    figures: defaultdict[str, dict[int, ZoneResource]] = defaultdict(dict)
    for pool in _pools(slices):
        for device_id, usable, free in _states(pool, taken):
            if device_id not in zones or (zone := zones[device_id]) not in numa_ids:
                continue
            resource = names.DRA_PREFIX + device_id.driver
            parts: dict[str, tuple[Amount, Amount]] = {resource: (1, 1)}
            if (device := pool.devices[device_id]).allow_multiple_allocations:
                left = _capacity_left(device, taken.get(device_id, []), device_id.driver)
                parts |= {
                    f"{resource}{_CAPACITY_SIGN}{name.rpartition('/')[2]}": (whole.value, max(left[name], 0))
                    for name, whole in device.capacity.items()
                }
            for name, (size, rest) in parts.items():
                so_far = figures[name].get(zone, _NONE)
                figures[name][zone] = ZoneResource(
                    capacity=so_far.capacity + size,
                    allocatable=so_far.allocatable + size * usable,
                    available=so_far.available + rest * free,
                )
    return dict(figures)


def _pools(slices: Collection[LocatedSlice]) -> Iterable[_Pool]:
    pools: defaultdict[tuple[str, str], _Pool] = defaultdict(_Pool)
    for each in (located.slice for located in newest(slices)):
        pool = pools[each.driver, each.pool]
        pool.devices |= {DeviceId(each.driver, each.pool, device.name): device for device in each.devices}
        for shared in each.shared_counters:
            pool.counters |= {(shared.name, name): counter.value for name, counter in shared.counters.items()}
    return pools.values()


def _states(pool: _Pool, taken: Mapping[DeviceId, list[Allocation]]) -> Iterator[tuple[DeviceId, bool, bool]]:
    """Each device, whether it is allocatable, and whether it is available."""
    left = dict(pool.counters)
    for device_id in pool.devices.keys() & taken.keys():
        for counter, amount in _draws(pool.devices[device_id]).items():
            left[counter] = left.get(counter, 0) - amount
    for device_id, device in pool.devices.items():
        usable = not device.tainted and _fits(device, pool.counters)
        free = _has_share_left(device, taken[device_id]) if device_id in taken else _fits(device, left)
        yield device_id, usable, usable and free


def _draws(device: Device) -> _Counters:
    uses = device.consumes_counters
    return {(use.counter_set, name): counter.value for use in uses for name, counter in use.counters.items()}


def _fits(device: Device, counters: _Counters) -> bool:
    return all(amount <= counters.get(counter, -1) for counter, amount in _draws(device).items())


def _capacity_left(device: Device, allocations: list[Allocation], driver: str) -> dict[str, Amount]:
    used: defaultdict[str, Amount] = defaultdict(int)
    for allocation in allocations:
        for name, amount in allocation.consumed_capacity.items():
            used[qualified(name, driver)] += amount
    return {name: whole.value - used[qualified(name, driver)] for name, whole in device.capacity.items()}


def _has_share_left(device: Device, allocations: list[Allocation]) -> bool:
    if not device.allow_multiple_allocations or not all(allocation.share_id for allocation in allocations):
        return False
    left = _capacity_left(device, allocations, allocations[0].driver)
    return all(left[name] > 0 and left[name] >= whole.smallest_share for name, whole in device.capacity.items())


def published_figures(topology: Topology) -> Figures:
    figures: defaultdict[str, dict[int, ZoneResource]] = defaultdict(dict)
    for numa_id, zone in topology.numa_zones.items():
        for name, resource in zone.resources.items():
            if name.startswith(names.DRA_PREFIX):
                figures[name][numa_id] = resource
    return figures


def with_devices(draft: Topology, figures: Figures, excluded: Collection[str] = ()) -> Topology:
    """Every NUMA zone lists every driver, zeros included."""
    shown = {
        name: by_zone
        for name, by_zone in figures.items()
        if name not in excluded and name.partition(_CAPACITY_SIGN)[0] not in excluded
    }
    zones = []
    for zone in draft.zones:
        if (numa_id := zone.numa_id) is not None:
            added = {name: by_zone.get(numa_id, _NONE) for name, by_zone in shown.items()}
            zone = zone.model_copy(update={"resources": zone.resources | added})
        zones.append(zone)
    return draft.model_copy(update={"zones": tuple(zones)})
