"""How many new nodes of which kind would take some waiting pods."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nrt_operator.scheduling.groups import kind_of
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.node_selection import NodeTraits, Taint
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.scale_up import NodeKind, plan_scale_up

_NO_KIND = "no kind of node is known; for a pool without nodes, save a template with `kubectl nrt template NODE --all`"


class Pool(NamedTuple):
    """A kind of node, as far as an autoscaler can be asked for it."""

    labels: tuple[tuple[str, str | None], ...]
    """None for a label that its nodes lack."""
    taints: tuple[Taint, ...]

    def __str__(self) -> str:
        return (
            ",".join(f"{key}={value}" for key, value in self.labels if value is not None)
            or "the kind without an instance type"
        )

    def has(self, node: NodeTraits) -> bool:
        return all(node.labels.get(key) == value for key, value in self.labels)


@dataclass
class NewNodes:
    """The plan. It grows as `plan_new_nodes` goes on."""

    nodes: list[tuple[Pool, NodeInfo]] = field(default_factory=list)
    """Those that are coming, and then those to ask for."""
    pools: dict[str, Pool] = field(default_factory=dict)
    """By UID, the pool of the node that each pod would get."""
    reasons: dict[str, str] = field(default_factory=dict)
    """By UID, why no node would help the pod."""


def plan_new_nodes(
    plan: NewNodes,
    pods: Sequence[PodInfo],
    templates: Mapping[Pool, Sequence[NodeInfo]],
    most: int,
    is_dropped: Callable[[Pool, PodInfo], bool],
) -> Iterator[None]:
    """Adds nodes until the plan has the `most`, and yields after each pod. A pool has a template for each hardware."""
    alike: dict[Hashable, list[PodInfo]] = {}
    for pod in sorted(pods, key=lambda pod: (-pod.priority, -pod.demand.whole.cpus)):
        alike.setdefault(kind_of(pod), []).append(pod)
    choices, hopeless_groups = {}, dict[Hashable, str]()
    for kind, of_kind in alike.items():
        yield
        open_pools = {pool: each for pool, each in templates.items() if not is_dropped(pool, of_kind[0])}
        choices[kind] = choice = _best_pool(of_kind, open_pools) if templates else _NO_KIND
        if isinstance(choice, str):
            hopeless_groups |= {
                pod.membership.group: f"its group also needs {pod.name}, and {choice}"
                for pod in of_kind
                if pod.membership
            }
    for kind, of_kind in alike.items():
        for pod in of_kind:
            yield
            if isinstance(choice := choices[kind], str):
                plan.reasons[pod.uid] = choice
            elif pod.membership and pod.membership.group in hopeless_groups:
                plan.reasons[pod.uid] = hopeless_groups[pod.membership.group]
            elif not _place(plan, pod, is_dropped) and len(plan.nodes) < most:
                plan.nodes.append((choice[0], replace(choice[1], name=f"{choice[1].name}-{len(plan.nodes)}")))
                _place(plan, pod, is_dropped)


def _place(plan: NewNodes, pod: PodInfo, is_dropped: Callable[[Pool, PodInfo], bool]) -> bool:
    for index, (pool, node) in enumerate(plan.nodes):
        if not (is_dropped(pool, pod) or node.has_rival_of(pod)) and (verdict := node.judge(pod)).admitted:
            plan.nodes[index], plan.pools[pod.uid] = (pool, node.with_pod(pod, verdict)), pool
            return True
    return False


def _best_pool(pods: Sequence[PodInfo], templates: Mapping[Pool, Sequence[NodeInfo]]) -> tuple[Pool, NodeInfo] | str:
    """The pool that takes them with the fewest CPUs, or why none does. Any of its hardware may be what comes."""
    options, reasons = [], []
    for pool, variants in templates.items():
        if any(each.has_rival_of(pods[0]) for each in variants):
            reasons.append(f"on a new node of {pool}, a host port or an anti-affinity keeps it from a DaemonSet's pod")
            continue
        plans = [plan_scale_up(NodeKind(each, 0), each, pods[0], len(pods)) for each in variants]
        if refusal := next((each.per_node.first for each in plans if each.new_nodes is None), None):
            reasons.append(f"on a new node of {pool}, {refusal.reason}")
            continue
        worst = max(plans, key=lambda each: each.new_nodes or 0)
        cpus = worst.template.usage.state.totals.get("cpu", 0) if worst.template.usage else 0
        options.append(((worst.new_nodes or 0) * cpus, str(pool), pool, worst.template))
    if not options:
        return "; ".join(sorted(reasons)[:3]) or "each known kind of node has been tried"
    _, _, pool, template = min(options, key=lambda each: each[:2])
    return pool, template
