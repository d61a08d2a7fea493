"""A node that has no usable object, for the commands. Only its totals can be judged."""

from collections.abc import Collection
from dataclasses import replace

from nrt_operator.admission.node import MissingFacts, NodeState
from nrt_operator.model.policies import TopologyPolicy, TopologyScope
from nrt_operator.model.schema import Json
from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.node_report import NodeReport
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.protection import Protection
from nrt_operator.scheduling.usage import Usage


def plain_node(name: str, body: Json, fault: str, pods: Collection[PodInfo] | None, protection: Protection) -> NodeInfo:
    """`fault` says what is wrong with its object. `pods` are all that are bound to it, if they are known."""
    node = NodeInfo.of(Topology(name=name, zones=()), body)
    if not (is_protected := protection.needs_object(node.traits)):
        fault += ", and our scheduler is set to expect none"
    elif protection.allows_unknown:
        fault += ", so every scheduler binds a pinned pod there unchecked"
    else:
        fault += ", so our scheduler keeps a pinned pod off it, and the default one binds it unchecked"
    usage = None
    if pods is not None and node.traits and (allocatable := node.traits.allocatable):
        policy, scope = TopologyPolicy.NONE, TopologyScope.CONTAINER
        empty = NodeState(("node",), policy, scope, None, None, None, {}, allocatable, MissingFacts())
        usage = Usage(empty).with_requests(pod.demand.totals for pod in pods if not pod.finished)
    return replace(node, report=NodeReport(None, fault, is_protected), usage=usage, pods=tuple(pods or ()))
