"""The answer of `fit`: where a workload's pods would run, and what would make room for those that would not."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from nrt_operator.admission.node import NodeState
from nrt_operator.admission.reasons import by_zone, listed
from nrt_operator.admission.verdict import Verdict
from nrt_operator.errors import InputError
from nrt_operator.model.pod import Pod
from nrt_operator.nrt import names
from nrt_operator.scheduling.budgets import Budgets
from nrt_operator.scheduling.evictions import Evictions
from nrt_operator.scheduling.make_room import RoomPlan, make_room
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.node_selection import OTHERS_ANTI_AFFINITY, NodeSelection
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.replicas import NodeReplicas, spread
from nrt_operator.scheduling.rollout import would_stall
from nrt_operator.scheduling.scale_up import NodeKind, ScaleUp, plan_scale_up
from nrt_operator.scheduling.snapshot import Snapshot
from nrt_operator.scheduling.together import Together, place_together
from nrt_operator.scheduling.victims import Preemption, best_preemption, preemptions
from nrt_operator.scheduling.workloads import Role, Workload


@dataclass(frozen=True, repr=False)  # `asyncio.run` formats its result, which is slow for many nodes
class Question:
    """All that `fit` has read."""

    workloads: Sequence[Workload]
    snapshot: Snapshot
    replicas: int | None = None
    templates: Sequence[tuple[NodeKind, NodeInfo]] | None = None
    """A fresh node of each kind, to plan a scale-up."""
    evictions: Evictions | None = None
    """The pods that may be moved, to plan making room."""
    budgets: Budgets | None = None
    """Given if preemption is to be judged."""
    notes: Sequence[str] = ()
    """What was skipped or could not be read."""


class Row(NamedTuple):
    """The answer on one node."""

    node: NodeInfo
    replicas: NodeReplicas
    reason: str

    @property
    def zones(self) -> list[str]:
        used = {zone for zones in self.replicas.by_zones for zone in zones}.union(self.replicas.first.zones)
        return sorted(used, key=lambda name: (len(name), name))


@dataclass(frozen=True)
class RoleAnswer:
    """The answer for one kind of pod, as if no other were added."""

    role: Role
    wanted: int | None
    rows: Sequence[Row]
    scale_ups: Sequence[tuple[ScaleUp, Row]] | None
    """None if they were not asked for, and empty if none is needed."""
    room: RoomPlan | None
    """None if it was not asked for, or is not needed."""
    preemption: Preemption | None
    """What our scheduler would do for a pod that fits nowhere."""

    @property
    def placed(self) -> int:
        return sum(row.replicas.count for row in self.rows)

    @property
    def fits(self) -> bool:
        """Whether it fits now, or after the steps that were planned."""
        if self.wanted is None:
            return any(row.replicas.first.admitted for row in self.rows) or bool(self.room and self.room.node)
        return self.placed == self.wanted or any(each.new_nodes for each, _ in self.scale_ups or ())


@dataclass(frozen=True)
class Answer:
    """The answer for one workload."""

    workload: Workload
    roles: Sequence[RoleAnswer]
    together: Together | None
    would_stall: bool = False
    """Whether a rolling update would find no room."""
    running: int = 0
    """For a Deployment, how many of its pods are on the nodes already."""

    @property
    def uncovered_nodes(self) -> list[str]:
        """For a DaemonSet, the nodes that would get one of its pods and are not known to admit it."""
        first = self.roles[0]
        if self.workload.kind != "DaemonSet" or first.role.doubt or not first.role.pod.selection:
            return []
        selection, cleared = first.role.pod.selection.for_any_os(), first.room and first.room.node
        refusing = (row.node for row in first.rows if not row.replicas.first.admitted and row.node.name != cleared)
        return [node.name for node in refusing if not selection.obstacle(node.name, node.traits)]

    @property
    def fits(self) -> bool:
        if self.uncovered_nodes:
            return False
        return self.together.fits if self.together else all(each.fits for each in self.roles)


def answer(question: Question, workload: Workload, progress: Callable[[int, int], None]) -> Answer:
    """`progress` is told how much of the work for each role is done."""
    if question.replicas is not None and workload.kind == "DaemonSet":
        raise InputError(f"{workload} runs one pod on each node; drop --replicas")
    roles = [_answer_role(question, role, workload.live, progress) for role in workload.roles]
    is_job = question.replicas is None and workload.roles[0].name and sum(role.replicas for role in workload.roles) > 1
    if any(role.doubt for role in workload.roles):
        return Answer(workload, roles, None)
    together, first = place_together(question.snapshot, workload.roles) if is_job else None, roles[0]
    admitting = sum(row.replicas.first.admitted for row in first.rows)
    stalls = workload.rollout and would_stall(
        question.snapshot, first.role.pod, workload.rollout, first.role.replicas, question.replicas, admitting
    )
    running = workload.rollout.running(question.snapshot) if workload.rollout else 0
    return Answer(workload, roles, together, bool(stalls), running)


def _answer_role(question: Question, role: Role, live: Pod | None, progress: Callable[[int, int], None]) -> RoleAnswer:
    snapshot, pod, wanted = question.snapshot, role.pod, question.replicas
    nodes = list(snapshot)
    if snapshot.is_repelled(pod):
        role = replace(role, unjudged=(*role.unjudged, OTHERS_ANTI_AFFINITY))
    by_node: dict[str, NodeReplicas] = {}
    if role.doubt:
        unknown = Verdict.unknown(role.doubt)
        verdicts = {node.name: node.judge(pod) if role.has_template else unknown for node in nodes}
        by_node = {name: NodeReplicas(unknown if each.admitted else each) for name, each in verdicts.items()}
        return RoleAnswer(role, wanted, [_row(node, by_node[node.name], role) for node in nodes], None, None, None)
    if wanted is None:
        for node in nodes:
            by_node[node.name] = NodeReplicas(_verdict(node, pod, live))
            progress(len(by_node), len(nodes))
    else:
        with snapshot.trial():
            by_node = spread(snapshot, pod, wanted, [node.name for node in nodes], lambda done: progress(done, wanted))
    room = preemption = None
    if not any(each.first.admitted for each in by_node.values()):
        room = make_room(snapshot, pod, question.evictions) if question.evictions else None
        if question.budgets and pod.may_preempt:
            judged = (node for node in nodes if node.report.state)
            preemption = best_preemption(preemptions(judged, pod, question.budgets))
    rows = [_row(node, by_node[node.name], role) for node in nodes]
    return RoleAnswer(role, wanted, rows, _scale_ups(question, role, by_node), room, preemption)


def _scale_ups(question: Question, role: Role, by_node: Mapping[str, NodeReplicas]) -> list[tuple[ScaleUp, Row]] | None:
    if question.templates is None:
        return None
    unplaced = (question.replicas or 0) - sum(each.count for each in by_node.values())
    made = [plan_scale_up(kind, fresh, role.pod, unplaced) for kind, fresh in question.templates if unplaced]
    made.sort(key=lambda each: (each.new_nodes is None, each.new_nodes))
    return [(each, _row(each.template, each.per_node, role)) for each in made]


def _is_admitted(pod: Pod) -> bool:
    return not pod.finished and (pod.phase != "Pending" or pod.started_at is not None)


def _verdict(node: NodeInfo, pod: PodInfo, live: Pod | None) -> Verdict:
    if live and live.node_name == node.name and _is_admitted(live):
        return Verdict(True, "it is admitted here already; `pods` shows its zones")
    return node.judge(pod)


def history(pod: Pod) -> str:
    """What has happened to a live pod, in a sentence or two."""
    if pod.phase == "Failed" and pod.reason:
        # The kubelet's message for a topology error says no more than its reason.
        cause = f": {pod.message.rstrip('.')}" if pod.message and pod.reason != "TopologyAffinityError" else ""
        return f"It failed on {pod.node_name} with {pod.reason}{cause}. The table is for a new pod like it, now."
    if pod.finished:
        return "It has ended. The table is for a new pod like it, now."
    if _is_admitted(pod):
        return f"The kubelet of {pod.node_name} has admitted it. The other rows are for a new pod like it."
    if pod.node_name:
        return f"It is bound to {pod.node_name}, whose kubelet has not answered yet."
    if pod.nominated_node:
        return f"It is Pending, and waits for the room that is kept for it on {pod.nominated_node}."
    if unscheduled := next((each.message for each in pod.conditions if each.type == "PodScheduled"), None):
        return f"It is Pending. The scheduler says: {unscheduled}"
    return f"No scheduler has looked at it yet. Check that the scheduler {pod.scheduler_name} runs."


def _row(node: NodeInfo, replicas: NodeReplicas, role: Role) -> Row:
    verdict, pod = replicas.first, role.pod
    parts = [verdict.reason]
    if verdict.admitted and replicas.stop:
        parts = [f"one more: {replicas.stop.reason}"]
    if replicas.nondeterministic and replicas.stop:
        parts.append("the count may change with the devices that the kubelet picks")
    parts += verdict.caveats
    if verdict.admitted and _relies_on_assumed_toleration(node, role):
        parts.append("only if the API server has the plugin ExtendedResourceToleration, as on GKE")
    if served := isinstance(node.state, NodeState) and pod.from_dra(node.state):
        parts.append(f"DRA serves {listed(served)}, which is not counted")
    if pod.details.pod.claims or served:
        parts += _dra_devices(node)
    return Row(node, replicas, "; ".join(filter(None, parts)))


def _relies_on_assumed_toleration(node: NodeInfo, role: Role) -> bool:
    if not (node.traits and any(taint.key in role.assumed_tolerations for taint in node.traits.taints)):
        return False
    return bool(NodeSelection.of(role.pod.details.body["spec"]).obstacle(node.name, node.traits))


def _dra_devices(node: NodeInfo) -> Iterator[str]:
    zones = list(node.topology.numa_zones.values())
    resources = sorted({name for zone in zones for name in zone.resources if name.startswith(names.DRA_PREFIX)})
    for name in resources:
        free = [zone.resources[name].available if name in zone.resources else 0 for zone in zones]
        yield f"{name}, which the kubelet does not align: {by_zone(name, free, [zone.name for zone in zones])}"
    if not resources:
        yield "the object shows no DRA devices"
