"""What the controller keeps of each object, Node and unscheduled pod: little, since there are thousands."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from nrt_operator.cluster.informer import key_of
from nrt_operator.controller.room import PluginRequests, Room, plugin_requests, room_of
from nrt_operator.model.pod import Pod
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import zones_writer
from nrt_operator.validation.faults import Fault
from nrt_operator.validation.outline import Outline
from nrt_operator.validation.rules import faults_of

_MAX_ANNOTATION_BYTES = 256 * 1024
_PLUGIN_REFUSALS = ("cannot align", "invalid node topology data")


class Flag(NamedTuple):
    """The problem label and the reasons annotation."""

    problem: str | None = None
    reasons: str | None = None


@dataclass(frozen=True, slots=True)
class ObjectRecord:
    """What the controller needs to know of one object."""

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
    lease_namespace: str | None
    """Where its agent says that it keeps its Lease."""
    room_for_reasons: int
    """How many bytes of reasons its annotations can still take."""
    faults: tuple[Fault, ...]
    room: Room

    @classmethod
    def of(cls, body: Json) -> Self:
        metadata, outline, writer = body["metadata"], Outline(body), zones_writer(body)
        annotations = outline.annotations
        owners = (owner["uid"] for owner in metadata.get("ownerReferences", ()) if owner["kind"] == "Node")
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            version=metadata["resourceVersion"],
            content=(metadata.get("generation", 0), annotations.get(names.FINGERPRINT_ANNOTATION)),
            writer=writer,
            owner_uid=next(owners, None),
            terminating="deletionTimestamp" in metadata,
            flag=Flag(metadata.get("labels", {}).get(names.PROBLEM_LABEL), annotations.get(names.REASONS_ANNOTATION)),
            woken=names.WAKE_ANNOTATION in annotations,
            lease_namespace=annotations.get(names.LEASE_NAMESPACE_ANNOTATION),
            room_for_reasons=_room_for_reasons(metadata.get("annotations", {})),
            faults=tuple(faults_of(outline)),
            room=room_of(outline, writer),
        )

    @property
    def ours(self) -> bool:
        return self.writer == names.AGENT_MANAGER


def _room_for_reasons(annotations: dict[str, str]) -> int:
    emptied = annotations | {names.REASONS_ANNOTATION: ""}
    return _MAX_ANNOTATION_BYTES - sum(len(f"{key}{value}".encode()) for key, value in emptied.items())


class NodeRecord(NamedTuple):
    uid: str
    tainted: bool
    """With the startup taint."""


def node_record(body: Json, startup_taint: str | None) -> NodeRecord:
    taints = body.get("spec", {}).get("taints", ())
    return NodeRecord(body["metadata"]["uid"], any(taint["key"] == startup_taint for taint in taints))


class WaitingPod(NamedTuple):
    uid: str
    requests: PluginRequests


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
    return None if pod.terminating else WaitingPod(pod.uid, plugin_requests(pod))
