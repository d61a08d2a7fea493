"""Moved to accounting/dra/locations.py."""

from nrt_operator.accounting.dra.locations import (
    NUMA_ATTRIBUTES,
    PCI_ATTRIBUTES,
    LocatedSlice,
    PciZone,
    locate_slice,
    some_devices,
)

__all__ = ["NUMA_ATTRIBUTES", "PCI_ATTRIBUTES", "LocatedSlice", "PciZone", "locate_slice", "some_devices"]
