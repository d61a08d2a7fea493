"""Moved to accounting/dra/objects.py."""

from nrt_operator.accounting.dra.objects import (
    Allocation,
    Capacity,
    Claim,
    ClaimName,
    Consumer,
    Counter,
    CounterSet,
    CounterUse,
    Device,
    DeviceId,
    Slice,
    Taint,
    qualified,
)

__all__ = [
    "Allocation",
    "Capacity",
    "Claim",
    "ClaimName",
    "Consumer",
    "Counter",
    "CounterSet",
    "CounterUse",
    "Device",
    "DeviceId",
    "Slice",
    "Taint",
    "qualified",
]
