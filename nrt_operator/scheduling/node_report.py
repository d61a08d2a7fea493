"""What scheduling takes from a node's NodeResourceTopology object."""

from typing import NamedTuple

from nrt_operator.admission.node import NodeState
from nrt_operator.admission.reading import state_of
from nrt_operator.errors import InputError
from nrt_operator.model.policies import TopologyPolicy
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.nrt.decoded import decode
from nrt_operator.nrt.topology import Topology


class NodeReport(NamedTuple):
    """It has either a `state`, or the `fault` that keeps the object from being used."""

    state: NodeState | None
    fault: str = ""
    can_reject: bool = True
    """False for a kubelet whose managers admit every pod that the node's totals have room for."""
    counted_pods: str | None = None
    fingerprint: str | None = None


NO_REPORT = NodeReport(None, f"the node has no {names.KIND} object")


def report_of(topology: Topology) -> NodeReport:
    node = decode(topology)
    can_reject = node.policy != TopologyPolicy.NONE or node.managers.memory or node.whole_cores_only
    try:
        state = state_of(node)
    except InputError as error:
        return NodeReport(None, str(error), can_reject)
    return NodeReport(state, "", can_reject, topology.attributes.get(names.COUNTED_PODS), topology.fingerprint)


def read_report(body: Json) -> NodeReport:
    """Never raises, so that a node whose object is unreadable is not taken for one without an object."""
    try:
        return report_of(Topology.from_wire(body, "its object is invalid"))
    except InputError as error:
        return NodeReport(None, str(error))
