"""A node that has no usable object, for the commands. Only its totals can be judged."""

from collections.abc import Collection
from dataclasses import replace

from nrt_operator.model.schema import Json
from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.node_report import NodeReport
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.protection import Protection


def plain_node(name: str, body: Json, fault: str, pods: Collection[PodInfo] | None, protection: Protection) -> NodeInfo:
    """`fault` says what is wrong with its object. `pods` are all that are bound to it, if they are known."""
    node = NodeInfo.of(Topology(name=name, zones=()), body)
    if not (is_protected := protection.needs_object(node.traits)):
        fault += ", and our scheduler is set to expect none"
    elif protection.allows_unknown:
        fault += ", so every scheduler binds a pinned pod there unchecked"
    else:
        fault += ", so our scheduler keeps a pinned pod off it, and the default one binds it unchecked"
    node = replace(node, report=NodeReport(None, fault, is_protected), usage=None, pods=tuple(pods or ()))
    return replace(node, usage=replace(node, has_all_pods=pods is not None).totals)
