"""What the controller keeps of each object, Node and unscheduled pod: little, since there are thousands."""

import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from nrt_operator.cluster.mirror import key_of
from nrt_operator.model import names
from nrt_operator.model.pod import Pod
from nrt_operator.model.quantity import Amount
from nrt_operator.model.schema import Json
from nrt_operator.model.topology import LEGACY_POLICIES, NUMA_ZONE_TYPE, zones_writer
from nrt_operator.validation.faults import Fault
from nrt_operator.validation.outline import Outline
from nrt_operator.validation.rules import faults_of

Amounts = Mapping[str, Amount]
_PLUGIN_REFUSALS = ("cannot align", "invalid node topology data")


class Flag(NamedTuple):
    """The problem label and the reasons annotation."""

    problem: str | None = None
    reasons: str | None = None


@dataclass(frozen=True, slots=True)
class ObjectRecord:
    name: str
    uid: str
    version: str
    content: tuple[int, str | None]
    """Changes when a publisher writes, and not when the controller does."""
    writer: str | None
    owner_uid: str | None
    terminating: bool
    flag: Flag
    woken: bool
    faults: tuple[Fault, ...]
    room: tuple[Amounts, ...]
    """What is available to one container: in each zone, or in all together where it may span them."""

    @classmethod
    def of(cls, body: Json) -> Self:
        metadata, outline = body["metadata"], Outline(body)
        annotations = outline.annotations
        owners = (owner["uid"] for owner in metadata.get("ownerReferences", ()) if owner["kind"] == "Node")
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            version=metadata["resourceVersion"],
            content=(metadata.get("generation", 0), annotations.get(names.FINGERPRINT_ANNOTATION)),
            writer=zones_writer(body),
            owner_uid=next(owners, None),
            terminating="deletionTimestamp" in metadata,
            flag=Flag(metadata.get("labels", {}).get(names.PROBLEM_LABEL), annotations.get(names.REASONS_ANNOTATION)),
            woken=names.WAKE_ANNOTATION in annotations,
            faults=tuple(faults_of(outline)),
            room=_room(outline),
        )

    @property
    def ours(self) -> bool:
        return self.writer == names.AGENT_MANAGER


def _room(outline: Outline) -> tuple[Amounts, ...]:
    zones = [
        {sys.intern(resource.name): resource.figures.get("available", 0) for resource in zone.resources}
        for zone in outline.zones
        if zone.type == NUMA_ZONE_TYPE
    ]
    legacy = LEGACY_POLICIES.get(str(outline.policies[0]), ("none",)) if outline.policies else ("none",)
    if outline.attributes.get(names.POLICY, legacy[0]) == "single-numa-node":
        return tuple(zones)
    total: Counter[str] = Counter()
    for zone in zones:
        total.update(zone)
    return (dict(total),)


class NodeRecord(NamedTuple):
    uid: str
    tainted: bool
    """With the startup taint."""


def node_record(body: Json, startup_taint: str | None) -> NodeRecord:
    taints = body.get("spec", {}).get("taints", ())
    return NodeRecord(body["metadata"]["uid"], any(taint["key"] == startup_taint for taint in taints))


class WaitingPod(NamedTuple):
    uid: str
    demands: frozenset[tuple[tuple[str, Amount], ...]]
    """For each container, the requests that the topology plugin holds against a zone."""


def waiting_pod(body: Json) -> WaitingPod | None:
    """None unless the topology plugin was among the reasons why the scheduler last turned the pod away."""
    messages = (
        condition.get("message", "")
        for condition in body.get("status", {}).get("conditions", ())
        if condition["type"] == "PodScheduled" and condition["status"] == "False"
    )
    if not any(refusal in message for message in messages for refusal in _PLUGIN_REFUSALS):
        return None
    pod = Pod.parse(body, f"pod {key_of(body)}")
    guaranteed = pod.qos_class == "Guaranteed"
    demands = (
        tuple((name, amount) for name, amount in container.resources.requested.items() if guaranteed or "/" in name)
        for container in (*pod.init_containers, *pod.containers)
    )
    return None if pod.terminating else WaitingPod(pod.uid, frozenset(demands))


def may_fit(pod: WaitingPod, room: tuple[Amounts, ...]) -> bool:
    """False only if the pod surely does not fit. A resource that no zone lists is no obstacle."""
    listed = {name for zone in room for name in zone}
    return all(
        any(all(amount <= zone.get(name, 0) for name, amount in demand if name in listed) for zone in room)
        for demand in pod.demands
    )
