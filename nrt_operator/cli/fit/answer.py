"""The answer of `fit` for one workload, before it is printed in any style."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nrt_operator.admission.reasons import by_zone
from nrt_operator.admission.verdict import Verdict
from nrt_operator.cli.fit.question import Question
from nrt_operator.cli.progress import Progress
from nrt_operator.errors import InputError
from nrt_operator.model.pod import Pod
from nrt_operator.nrt import names
from nrt_operator.simulation.replicas import NodeReplicas, spread
from nrt_operator.simulation.scale_up import ScaleUp, plan
from nrt_operator.simulation.snapshot import NodeInfo
from nrt_operator.simulation.workloads import Workload
from nrt_operator.text.documents import without_nulls


class Row(NamedTuple):
    node: NodeInfo
    share: NodeReplicas
    reason: str

    @property
    def zones(self) -> list[str]:
        used = {zone for zones in self.share.by_zones for zone in zones}.union(self.share.first.zones)
        return sorted(used, key=lambda name: (len(name), name))


@dataclass(frozen=True)
class Answer:
    workload: Workload
    replicas: int | None
    rows: Sequence[Row]
    plans: Sequence[tuple[ScaleUp, Row]] | None
    """None without --scale-up; empty if none is needed."""
    history: str | None
    """What has happened to a live pod."""

    @property
    def placed(self) -> int:
        return sum(row.share.count for row in self.rows)

    @property
    def fits(self) -> bool:
        if self.replicas is None:
            return any(row.share.first.admitted for row in self.rows)
        return self.placed == self.replicas or any(each.new_nodes for each, _ in self.plans or ())


def answer(question: Question, workload: Workload, replicas: int | None) -> Answer:
    snapshot, pod = question.snapshot, workload.pod
    live = Pod.parse(without_nulls(pod.body), str(workload)) if question.live and workload.kind == "Pod" else None
    nodes = list(snapshot)
    if replicas is None:
        with Progress(f"judging {workload}") as progress:
            shares = {}
            for node in nodes:
                shares[node.name] = NodeReplicas(_verdict(node, workload, live))
                progress.count(len(shares), len(nodes))
    else:
        if workload.kind == "DaemonSet":
            raise InputError(f"{workload} runs one pod on each node; drop --replicas")
        snapshot.fork()
        with Progress(f"placing {workload}") as progress:
            order = [node.name for node in nodes]
            shares = spread(snapshot, pod, replicas, order, lambda placed: progress.count(placed, replicas))
        snapshot.revert()
    plans = None
    if question.templates is not None:
        unplaced = (replicas or 0) - sum(share.count for share in shares.values())
        made = [plan(snapshot, kind, fresh, pod, unplaced) for kind, fresh in question.templates if unplaced]
        made.sort(key=lambda each: (each.new_nodes is None, each.new_nodes))
        plans = [(each, _row(each.template, each.share, pod.pod)) for each in made]
    rows = [_row(node, shares[node.name], pod.pod) for node in nodes]
    return Answer(workload, replicas, rows, plans, _history(live) if live else None)


def _holds_its_place(pod: Pod) -> bool:
    return not pod.finished and (pod.phase != "Pending" or pod.started_at is not None)


def _verdict(node: NodeInfo, workload: Workload, live: Pod | None) -> Verdict:
    if live and live.node_name == node.name and _holds_its_place(live):
        return Verdict(True, "it is admitted here already; `pods` shows its zones")
    return node.judge(workload.pod)


def _history(pod: Pod) -> str:
    if pod.phase == "Failed" and pod.reason:
        return f"It failed on {pod.node_name} with {pod.reason}. The table is for a new pod like it, now."
    if pod.finished:
        return "It has ended. The table is for a new pod like it, now."
    if _holds_its_place(pod):
        return f"The kubelet of {pod.node_name} has admitted it. The other rows are for a new pod like it."
    if pod.node_name:
        return f"It is bound to {pod.node_name}, whose kubelet has not answered yet."
    unscheduled = next((each.message for each in pod.conditions if each.type == "PodScheduled"), None)
    return f"It is Pending. The scheduler says: {unscheduled}" if unscheduled else "No scheduler has looked at it yet."


def _row(node: NodeInfo, share: NodeReplicas, pod: Pod) -> Row:
    verdict = share.first
    parts = [verdict.reason]
    if verdict.admitted and share.stop:
        parts = [f"one more: {share.stop.reason}"]
    if share.nondeterministic and share.stop:
        parts.append("the count may change with the devices that the kubelet picks")
    parts += verdict.caveats
    if pod.claims:
        parts += _dra_devices(node)
    return Row(node, share, "; ".join(filter(None, parts)))


def _dra_devices(node: NodeInfo) -> Iterator[str]:
    zones = list(node.topology.numa_zones.values())
    resources = sorted({name for zone in zones for name in zone.resources if name.startswith(names.DRA_PREFIX)})
    for name in resources:
        free = [zone.resources[name].available if name in zone.resources else 0 for zone in zones]
        yield f"{name}, which the kubelet does not align: {by_zone(name, free, [zone.name for zone in zones])}"
    if not resources:
        yield "the object shows no DRA devices"
