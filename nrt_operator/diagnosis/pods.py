"""The little that the cluster's checks keep of each pod, since a cluster can have 150,000."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from nrt_operator.diagnosis.schedulers import SchedulerPod, scheduler_pod
from nrt_operator.model.pod import TOPOLOGY_REJECTIONS, Pod, PodName
from nrt_operator.model.schema import Json
from nrt_operator.nrt.pinning import exclusive_to_scheduler
from nrt_operator.nrt.topology import Topology

_OTHER_PUBLISHERS = ("nfd-topology-updater", "resource-topology-exporter")


class BoundPod(NamedTuple):
    key: PodName
    phase: str
    is_exclusive: bool
    """As the scheduler reckons it."""


class Rejection(NamedTuple):
    node: str
    reason: str
    at: datetime | None


def parse_time(text: object) -> datetime | None:
    try:
        moment = datetime.fromisoformat(str(text))
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@dataclass
class PodFacts:
    """What the checks need to know of the cluster's pods."""

    by_node: dict[str, list[BoundPod]] = field(default_factory=dict)
    rejections: dict[PodName, Rejection] = field(default_factory=dict)
    publishers: dict[str, PodName] = field(default_factory=dict)
    """By node, a running pod of NFD's updater or of RTE."""
    schedulers: list[SchedulerPod] = field(default_factory=list)

    def add(self, body: Json, topologies: Mapping[str, Topology]) -> None:
        """Raises `InputError` for a pod that cannot be read."""
        pod = Pod.parse(body, "a pod")
        if not (node := pod.node_name):
            return
        devices = topologies[node].devices if node in topologies else ()
        self.by_node.setdefault(node, []).append(BoundPod(pod.key, pod.phase, exclusive_to_scheduler(pod, devices)))
        if pod.reason in TOPOLOGY_REJECTIONS:
            self.rejections[pod.key] = Rejection(node, str(pod.reason), parse_time(pod.started_at))
        if pod.phase == "Running":
            for index, container in enumerate(body["spec"]["containers"]):
                line = str((container.get("command"), container.get("args")))
                if any(name in line for name in _OTHER_PUBLISHERS) and "-no-publish" not in line:
                    self.publishers[node] = pod.key
                if "--config" in line and (scheduler := scheduler_pod(body, index)):
                    self.schedulers.append(scheduler)

    def add_event(self, body: Json) -> None:
        """The kubelet's Event outlives a rejected pod that its controller has removed."""
        match body:
            case {"reason": str(reason), "involvedObject": {"kind": "Pod", "namespace": str(space), "name": str(name)}}:
                source = body.get("source")
                node = source.get("host") if isinstance(source, dict) else body.get("reportingInstance")
                if reason in TOPOLOGY_REJECTIONS:
                    moment = parse_time(body.get("lastTimestamp") or body.get("eventTime"))
                    self.rejections[PodName(space, name)] = Rejection(str(node), reason, moment)
