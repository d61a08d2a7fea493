"""What the extender keeps of each pod and each object. It is little, since a cluster can have 150,000 pods."""

import json
import sys
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from nrt_operator.admission.demand import Demand
from nrt_operator.admission.node import NodeState
from nrt_operator.admission.reading import state_of
from nrt_operator.admission.specs import MAX_CONTAINERS, negative_amounts
from nrt_operator.errors import InputError
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.model.policies import TopologyPolicy
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.nrt.decoded import decode
from nrt_operator.nrt.topology import Topology

REFUSAL = "node(s) would reject the pod"
UNKNOWN = "node(s) might reject the pod"
"""How our reasons start. The scheduler puts a count in front of each."""


@dataclass(frozen=True, slots=True)
class Shape:
    """What a pod pins. Pods with equal shapes get equal verdicts."""

    key: str
    demand: Demand = field(compare=False)


def shape_of(spec: Json, qos_class: str | None) -> Shape | None:
    """None for a pod that pins nothing on any node. Raises InputError for requests that cannot be read."""
    fields = ("name", "resources", "restartPolicy")
    essence = {
        key: [{name: container[name] for name in fields if name in container} for container in spec.get(key) or ()]
        for key in ("initContainers", "containers")
    }
    status = {"qosClass": qos_class} if qos_class == "BestEffort" else {}  # the other classes follow from the spec
    return _shape(json.dumps({"spec": essence | {"resources": spec.get("resources") or {}}, "status": status}))


@lru_cache(maxsize=4096)
def _shape(essence: str) -> Shape | None:
    pod = Pod.parse(json.loads(essence), "the pod")
    for fault in negative_amounts(pod):
        raise InputError(f"the pod: {fault}")
    demand = Demand.of(pod)
    if not demand.may_pin:
        return None
    if len(demand.containers) > MAX_CONTAINERS:
        raise InputError(f"the pod has more than {MAX_CONTAINERS} containers, which is the limit")
    return Shape(essence, demand)


class PodRecord(NamedTuple):
    """One pod, bound or not."""

    namespace: str
    name: str
    uid: str
    shape: Shape | None
    scheduler: str
    priority: int
    node: str | None
    nominated_node: str | None
    phase: str
    started_at: str | None
    terminating: bool
    was_refused: bool
    """Whether the scheduler's last attempt to place it ended with one of our reasons."""

    @property
    def key(self) -> PodName:
        return PodName(self.namespace, self.name)

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


def pod_record(body: Json) -> PodRecord:
    metadata, spec, status = body.get("metadata") or {}, body["spec"], body.get("status") or {}
    node, shape = spec.get("nodeName"), shape_of(spec, status.get("qosClass"))
    messages = () if node else (condition.get("message") or "" for condition in status.get("conditions") or ())
    return PodRecord(
        sys.intern(metadata.get("namespace") or "default"),
        metadata.get("name", ""),
        metadata.get("uid", ""),
        shape,
        sys.intern(spec.get("schedulerName") or "default-scheduler"),
        int(spec.get("priority") or 0),
        sys.intern(node) if node else None,
        None if node else status.get("nominatedNodeName"),
        sys.intern(status.get("phase") or "Pending"),
        status.get("startTime") if shape else None,
        bool(metadata.get("deletionTimestamp")),
        any(REFUSAL in message or UNKNOWN in message for message in messages),
    )


class ObjectRecord(NamedTuple):
    """One node's object."""

    state: NodeState | None
    fault: str | None
    """Why its figures cannot be used, if they cannot."""
    aligns: bool = True
    """False under the policy `none`."""
    counted_pods: str | None = None
    """The attribute's text, which is far smaller than its decoded form."""
    fingerprint: str | None = None


NO_OBJECT = ObjectRecord(None, f"the node has no {names.KIND} object")


def object_record(body: Json) -> ObjectRecord:
    try:
        node = decode(Topology.from_wire(body, "its object is invalid"))
    except InputError as error:
        return ObjectRecord(None, str(error))
    aligns = node.policy != TopologyPolicy.NONE
    if node.problem:
        return ObjectRecord(None, f"its object is {'stale' if node.problem == 'stale' else 'invalid'}", aligns)
    try:
        state = state_of(node)
    except InputError as error:
        return ObjectRecord(None, str(error), aligns)
    return ObjectRecord(
        state, None, aligns, node.topology.attributes.get(names.COUNTED_PODS), node.topology.fingerprint
    )
