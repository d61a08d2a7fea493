"""The pods on which a kubelet panics, at their admission and again at every start.

The static memory manager has a table for each page size that a zone's sysfs lists, even one with no pages. Its
`calculateHints` and `isAffinitySatisfyRequest` read every zone's table for each size that a container names, and do not
check that there is one. That holds under every topology policy and scope, and for init containers too.
"""

from nrt_operator.admission.demand import Demand
from nrt_operator.admission.node import NodeState
from nrt_operator.admission.reasons import listed


def unlisted_page_sizes(node: NodeState, demand: Demand) -> list[str]:
    """The sizes of which the pod names 0, and which the object lacks. A larger request is refused for lack of room."""
    return sorted(_named(demand).difference(node.memory.allocatable, demand.totals)) if node.memory else []


def crash(node: NodeState, demand: Demand) -> str | None:
    """Why the kubelet would panic on the pod, or None."""
    if not node.memory:
        return None
    panics = "the kubelet's memory manager would crash, since the pod names"
    if sizes := unlisted_page_sizes(node, demand):
        return f"{panics} 0 of {listed(sizes)}, which the node lacks; remove that from the pod's resources"
    if sizes := sorted(node.memory.partial_page_sizes & _named(demand)):
        return f"{panics} {listed(sizes)}, which the kernel does not list for every NUMA zone"
    return None


def _named(demand: Demand) -> set[str]:
    return {name for each in demand.containers for name in each.memory}
