"""The little that the cluster's checks keep of each pod, since a cluster can have 150,000."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from nrt_operator.diagnosis.rejections import REJECTED, Rejection, workload_of
from nrt_operator.diagnosis.replicas import Replica, is_scheduler_pod, replica_of
from nrt_operator.diagnosis.schedulers import SchedulerPod, scheduler_pod
from nrt_operator.model.autoscaling import PLACEHOLDER_SCHEDULER
from nrt_operator.model.pod import TOPOLOGY_REJECTIONS, Pod, PodName
from nrt_operator.model.routing import belongs_to_its_node, exemption
from nrt_operator.model.schema import Json, metadata_of
from nrt_operator.nrt import names
from nrt_operator.nrt.pinning import exclusive_to_scheduler
from nrt_operator.nrt.topology import Topology

_AUTOSCALERS = ("cluster-autoscaler", "karpenter")
_OTHER_PUBLISHERS = ("nfd-topology-updater", "resource-topology-exporter")
_STATUS_DELAY = timedelta(minutes=1)
"""How long after its `startTime` the status of a pod that never ran may reach the API server."""


class BoundPod(NamedTuple):
    key: PodName
    phase: str
    is_exclusive: bool
    """As the scheduler reckons it."""


class PinnedPod(NamedTuple):
    """One that a scheduler has bound."""

    node: str
    scheduler: str
    exemption: str | None
    found_no_leader: bool
    """Whether the webhook saw it while our scheduler could not place pods."""
    created: datetime | None


class Component(NamedTuple):
    """A pod of our own chart."""

    name: str
    node: str | None
    is_ready: bool


def parse_time(text: object) -> datetime | None:
    try:
        moment = datetime.fromisoformat(str(text))
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _last_status_change(pod: Pod, body: Json) -> datetime | None:
    """A pod that a restarted kubelet rejects keeps the `startTime` of its first admission."""
    writes = metadata_of(body).get("managedFields")
    times = [each.get("lastTransitionTime") for each in body["status"].get("conditions") or ()]
    for each in writes if isinstance(writes, list) else ():
        times += [each.get("time")] if isinstance(each, dict) and each.get("subresource") == "status" else []
    return max(filter(None, map(parse_time, (pod.started_at, *times))), default=None)


@dataclass
class PodFacts:
    """What the checks need to know of the cluster's pods."""

    by_node: dict[str, list[BoundPod]] = field(default_factory=dict)
    pinned: dict[PodName, PinnedPod] = field(default_factory=dict)
    rejections: dict[PodName, Rejection] = field(default_factory=dict)
    publishers: dict[str, PodName] = field(default_factory=dict)
    """By node, a running pod of NFD's updater or of RTE."""
    autoscalers: dict[PodName, str] = field(default_factory=dict)
    """The running pods of a node autoscaler, each with its name."""
    schedulers: list[SchedulerPod] = field(default_factory=list)

    waiting: dict[PodName, tuple[str, datetime]] = field(default_factory=dict)
    """The pods that no scheduler has looked at, each with its schedulerName and the time of its creation."""
    refused: dict[PodName, tuple[str, datetime]] = field(default_factory=dict)
    """The pods that our extender has refused, each with the scheduler's message and the time of its creation."""
    nominated: dict[PodName, tuple[str, str]] = field(default_factory=dict)
    """The pods that wait for the room of their victims, each with its schedulerName and its nominated node."""
    last_handled: dict[str, datetime] = field(default_factory=dict)
    """By schedulerName, when the newest pod that has been looked at was created."""
    components: dict[PodName, Component] = field(default_factory=dict)
    replicas: dict[PodName, Replica] = field(default_factory=dict)
    """The pods of the chart's scheduler."""
    misaligned: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By container, its node and what is not aligned."""
    unplaced: dict[str, int] = field(default_factory=dict)
    """By node, how many running pods hold something whose zones its object does not give."""
    _rejected_uids: dict[PodName, set[str]] = field(default_factory=dict)
    _start_times: dict[str, datetime] = field(default_factory=dict)
    """Of the rejected pods, by UID."""

    def add(self, body: Json, topologies: Mapping[str, Topology]) -> Pod:
        """Raises `InputError` for a pod that cannot be read."""
        pod = Pod.parse(body, "a pod")
        self._note_scheduling(pod, is_gated=bool(body["spec"].get("schedulingGates")))
        if pod.labels.get("app.kubernetes.io/name") == "nrt-operator" and not pod.terminating:
            is_ready = any((each.type, each.status) == ("Ready", "True") for each in pod.conditions)
            self.components[pod.key] = Component(
                pod.labels.get("app.kubernetes.io/component", ""), pod.node_name, is_ready
            )
        if pod.node_name:
            self._note_bound(pod, pod.node_name, body, topologies)
        if is_scheduler_pod(body) and not (pod.finished or pod.terminating) and (replica := replica_of(body)):
            self.replicas[pod.key] = replica
        return pod

    @property
    def scheduler_lease_keys(self) -> set[tuple[str, str]]:
        return {each.lease for each in self.replicas.values() if each.lease}

    def _note_scheduling(self, pod: Pod, *, is_gated: bool) -> None:
        if (
            (created := parse_time(pod.created_at)) is None
            or is_gated
            or pod.terminating
            or pod.scheduler_name == PLACEHOLDER_SCHEDULER
        ):
            return
        message = next((each.message or "" for each in pod.conditions if each.type == "PodScheduled"), "")
        if not pod.node_name and any(words in message for words in names.EXTENDER_REFUSALS):
            self.refused[pod.key] = message, created
        if pod.nominated_node and not pod.node_name:
            self.nominated[pod.key] = pod.scheduler_name, pod.nominated_node
        if pod.node_name or any(each.type == "PodScheduled" for each in pod.conditions):
            self.last_handled[pod.scheduler_name] = max(created, self.last_handled.get(pod.scheduler_name, created))
        elif not pod.finished:
            self.waiting[pod.key] = pod.scheduler_name, created

    def _note_bound(self, pod: Pod, node: str, body: Json, topologies: Mapping[str, Topology]) -> None:
        devices = topologies[node].devices if node in topologies else ()
        is_exclusive = exclusive_to_scheduler(pod, devices)
        self.by_node.setdefault(node, []).append(BoundPod(pod.key, pod.phase, is_exclusive))
        if is_exclusive and not (pod.finished or belongs_to_its_node(pod)):
            found_no_leader = pod.annotations.get(names.ROUTED_ANNOTATION) == "false"
            self.pinned[pod.key] = PinnedPod(
                node, pod.scheduler_name, exemption(pod), found_no_leader, parse_time(pod.created_at)
            )
        if pod.reason in TOPOLOGY_REJECTIONS or (pod.phase == "Failed" and (pod.message or "").startswith(REJECTED)):
            at, started = _last_status_change(pod, body), parse_time(pod.started_at)
            if started:
                self._start_times[pod.uid] = started
            at_restart = bool(at and started and at - started > _STATUS_DELAY)
            self.rejections[pod.key] = Rejection(
                node, str(pod.reason), at, workload_of(pod), message=pod.message, at_restart=at_restart
            )
        if pod.phase == "Running":
            for index, container in enumerate(body["spec"]["containers"]):
                line = str((container.get("command"), container.get("args")))
                if any(name in line for name in _OTHER_PUBLISHERS) and "-no-publish" not in line:
                    self.publishers[node] = pod.key
                if name := next((each for each in _AUTOSCALERS if each in str(container.get("image"))), None):
                    self.autoscalers[pod.key] = name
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
                    key, uid = PodName(space, name), str(body["involvedObject"].get("uid"))
                    known = self.rejections.get(
                        key, Rejection(str(node), reason, moment, message=str(body.get("message") or ""))
                    )
                    if moment and (started := self._start_times.get(uid)):
                        # A new pod gets its startTime only after the Event of its rejection.
                        known = known._replace(at_restart=moment > started)
                    self._rejected_uids.setdefault(key, set()).add(uid)
                    newest = max(filter(None, (moment, known.at)), default=None)
                    self.rejections[key] = known._replace(at=newest, times=len(self._rejected_uids[key]))
