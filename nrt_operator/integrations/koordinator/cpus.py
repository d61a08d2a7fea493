"""Moved to accounting/koordinator/cpus.py."""

from nrt_operator.accounting.koordinator.cpus import (
    CpuDivision,
    KubeletPin,
    divide_cpus,
    free_cpus,
    moved_pods,
    packed_cpus,
)

__all__ = ["CpuDivision", "KubeletPin", "divide_cpus", "free_cpus", "moved_pods", "packed_cpus"]
