"""Reads the device manager's state from an object."""

from functools import lru_cache

from nrt_operator.admission.devices import UNKNOWN_ZONE, Devices
from nrt_operator.admission.masks import Mask
from nrt_operator.admission.reading.checks import MAX_ZONES
from nrt_operator.admission.reading.figures import mask_of, whole_figures
from nrt_operator.errors import InputError
from nrt_operator.nrt import names
from nrt_operator.nrt.decoded import Decoded
from nrt_operator.nrt.layout import DeviceGroup
from nrt_operator.nrt.names import is_extended


def read_devices(node: Decoded, resources: set[str], empty: bool) -> dict[str, Devices]:
    zones, ids, groups = list(node.zones.values()), tuple(node.zones), node.device_groups
    if empty:
        groups = tuple(group._replace(allocatable=group.capacity, available=group.capacity) for group in groups)
    return {
        name: _pool(
            name,
            ids,
            whole_figures(zones, name, "capacity"),
            whole_figures(zones, name, "capacity" if empty else "available"),
            tuple(group for group in groups if group.resource == name),
            any(whole_figures(zones, name, "capacity" if empty else "allocatable")),
        )
        for name in resources.union(group.resource for group in groups)
        if is_extended(name) and not name.startswith(names.DRA_PREFIX)
    }


@lru_cache(maxsize=1024)
def _pool(
    resource: str,
    ids: tuple[int, ...],
    known: tuple[int, ...],
    free: tuple[int, ...],
    groups: tuple[DeviceGroup, ...],
    healthy_in_zones: bool,
) -> Devices:
    """One resource's devices by place. A zone's figures include the groups that reach it, so those are subtracted."""
    places: dict[Mask, tuple[int, int]] = {}
    for index, numa_id in enumerate(ids):
        shared = [group for group in groups if numa_id in group.zones]
        own_free = max(free[index] - sum(group.available for group in shared), 0)
        places[1 << index] = max(known[index] - sum(group.capacity for group in shared), own_free), own_free
    for group in groups:
        before = places.get(place := UNKNOWN_ZONE if group.unknown_zone else mask_of(group.zones, ids), (0, 0))
        places[place] = before[0] + group.capacity, before[1] + group.available
    if len(places) > 2 * MAX_ZONES:
        raise InputError(f"the object has {resource} in more than {2 * MAX_ZONES} places, which is the limit")
    counts, available = zip(*places.values(), strict=True)
    healthy = healthy_in_zones or any(group.allocatable for group in groups)
    return Devices(resource, tuple(places), counts, available, (0,) * len(places), healthy)
