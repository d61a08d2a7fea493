"""Moved to accounting/koordinator/tiers.py."""

from nrt_operator.accounting.koordinator.tiers import (
    BATCH,
    BATCH_FREE,
    CFS_PERIOD,
    MID,
    PRIORITY_LABEL,
    QOS_LABEL,
    TIER_RESOURCES,
    CgroupValues,
    Tier,
    cgroup_values,
    in_plain_units,
    pod_qos,
    pod_tier,
    tier_figures,
    uses_koordinator,
)

__all__ = [
    "BATCH",
    "BATCH_FREE",
    "CFS_PERIOD",
    "MID",
    "PRIORITY_LABEL",
    "QOS_LABEL",
    "TIER_RESOURCES",
    "CgroupValues",
    "Tier",
    "cgroup_values",
    "in_plain_units",
    "pod_qos",
    "pod_tier",
    "tier_figures",
    "uses_koordinator",
]
