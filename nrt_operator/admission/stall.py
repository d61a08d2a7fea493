"""The pods on which a kubelet stalls, because it tries every subset of a very large number of NUMA zones.

It follows the calls of `IterateBitMasks` in the memory manager and the device manager of kubelets 1.34 to 1.37. The CPU
manager searches only the zones that have CPUs.
"""

from nrt_operator.admission.demand import Demand
from nrt_operator.admission.node import NodeState
from nrt_operator.model.policies import MOST_SEARCHED_ZONES, TopologyPolicy
from nrt_operator.model.versions import DEVICE_HINTS_SKIP_EMPTY_ZONES


def stall(node: NodeState, demand: Demand) -> str | None:
    """Why the kubelet would never finish admitting the pod, or None."""
    if (zones := len(node.zones) + node.empty_zones) <= MOST_SEARCHED_ZONES:
        return None
    search = f"tries every subset of the {zones} NUMA zones"
    if node.memory and any(each.memory for each in demand.containers):
        return f"the kubelet would stall, since its memory manager {search}"
    aligns_devices = node.policy != TopologyPolicy.NONE and any(
        node.devices[name].has_zones for name in demand.whole.devices if name in node.devices
    )
    if aligns_devices and (node.kubelet_minor or 0) < DEVICE_HINTS_SKIP_EMPTY_ZONES:
        return f"a kubelet before 1.{DEVICE_HINTS_SKIP_EMPTY_ZONES} would stall, since its device manager {search}"
    return None
