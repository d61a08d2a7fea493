"""Moved to accounting/koordinator/annotations.py."""

from nrt_operator.accounting.koordinator.annotations import (
    MAX_LENGTH,
    Binding,
    CpuTopology,
    Declared,
    Reservation,
    SystemCpus,
    ZoneGrant,
    read_annotations,
    read_bindings,
    read_cpu_zones,
)

__all__ = [
    "MAX_LENGTH",
    "Binding",
    "CpuTopology",
    "Declared",
    "Reservation",
    "SystemCpus",
    "ZoneGrant",
    "read_annotations",
    "read_bindings",
    "read_cpu_zones",
]
