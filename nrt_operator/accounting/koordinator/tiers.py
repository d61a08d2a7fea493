"""A pod's tier and QoS class, the tiers' resources, and the cgroup values that a BE pod's requests imply."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from nrt_operator.model.pod import Pod
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import Zone, ZoneResource

QOS_LABEL = "koordinator.sh/qosClass"
PRIORITY_LABEL = "koordinator.sh/priority-class"
BATCH_FREE = "batchFree"
"""A zone's attribute. koord-manager resets a Batch entry whose `available` is lowered, so the remainder stands here."""
CFS_PERIOD = 100_000
"""In microseconds, like the quota."""

_QOS_CLASSES = ("LSE", "LSR", "LS", "BE", "SYSTEM")
_DEFAULT_QOS = {"Guaranteed": "LSR", "Burstable": "LS", "BestEffort": "BE"}
_PRIORITIES = {
    "prod": range(9000, 10000),
    "mid": range(7000, 8000),
    "batch": range(5000, 6000),
    "free": range(3000, 4000),
}
_LEAST_SHARES, _MOST_SHARES = 2, 262_144
_LEAST_QUOTA = 1000


class Tier(NamedTuple):
    name: str
    cpu: str
    """Counts millicores as a plain integer: 1500 is one and a half CPUs."""
    memory: str
    """Counts bytes."""

    @property
    def resources(self) -> tuple[str, str]:
        return self.cpu, self.memory


MID = Tier("mid", "kubernetes.io/mid-cpu", "kubernetes.io/mid-memory")
BATCH = Tier("batch", "kubernetes.io/batch-cpu", "kubernetes.io/batch-memory")
TIER_RESOURCES = (*MID.resources, *BATCH.resources)


class CgroupValues(NamedTuple):
    cpu_shares: int
    cpu_quota: int | None
    """Microseconds in each `CFS_PERIOD`. None is no limit."""
    memory_limit: int | None
    """In bytes. None is no limit."""


def in_plain_units(amount: Amount, resource: str) -> Amount:
    """A tier's millicores as CPUs; any other amount as it is."""
    return Fraction(amount, 1000) if resource in (MID.cpu, BATCH.cpu) else amount


def tier_figures(zone: Zone) -> dict[str, ZoneResource]:
    """The zone's Mid and Batch resources, with what pods have left of each as `available`."""
    free = names.parse_amounts(zone.attributes.get(BATCH_FREE, ""))
    listed = {name: zone.resources[name] for name in TIER_RESOURCES if name in zone.resources}
    return {
        name: figures.model_copy(update={"available": min(figures.available, free.get(name, figures.available))})
        for name, figures in listed.items()
    }


def uses_koordinator(pod: Pod) -> bool:
    """Every pod has a tier and a QoS class by default; they mean something only where some pod asks for them."""
    return QOS_LABEL in pod.labels or PRIORITY_LABEL in pod.labels or bool(_requested_tiers(pod))


def pod_qos(pod: Pod) -> str:
    """LSE, LSR, LS, BE or SYSTEM: the label, else what Koordinator makes of the Kubernetes class."""
    label = pod.labels.get(QOS_LABEL, "")
    return label if label in _QOS_CLASSES else _DEFAULT_QOS[pod.qos_class]


def pod_tier(pod: Pod) -> str:
    """prod, mid, batch or free: by the label, else the priority, else the resources requested, else the QoS class."""
    label = pod.labels.get(PRIORITY_LABEL)
    for name, priorities in _PRIORITIES.items():
        if label == f"koord-{name}" or (label is None and (pod.priority or 0) in priorities):
            return name
    if requested := _requested_tiers(pod):
        return requested[0].name
    return "batch" if pod_qos(pod) == "BE" else "prod"


def cgroup_values(pod: Pod) -> CgroupValues | None:
    """For the pod as a whole. None unless it is BE and requests a tier's resources."""
    requested = _requested_tiers(pod)
    if pod_qos(pod) != "BE" or not requested:
        return None
    tier = next((tier for tier in requested if tier.name == pod_tier(pod)), requested[0])
    # koordlet sees neither init containers nor those that name none of the tier's resources.
    parts = [each.resources for each in pod.containers if each.resources.requested.keys() & set(tier.resources)]
    millicores = sum(math.ceil(part.requested.get(tier.cpu, 0)) for part in parts)
    cpu_limit, memory_limit = (_total_limit([part.limits.get(name, 0) for part in parts]) for name in tier.resources)
    return CgroupValues(
        cpu_shares=min(max(millicores * 1024 // 1000, _LEAST_SHARES), _MOST_SHARES),
        cpu_quota=None if cpu_limit is None else max(cpu_limit * CFS_PERIOD // 1000, _LEAST_QUOTA),
        memory_limit=memory_limit,
    )


def _requested_tiers(pod: Pod) -> list[Tier]:
    requested = {name for container in pod.containers for name in container.resources.requested}
    return [tier for tier in (BATCH, MID) if requested.intersection(tier.resources)]


def _total_limit(limits: Sequence[Amount]) -> int | None:
    return sum(map(math.ceil, limits)) if min(limits) > 0 else None
