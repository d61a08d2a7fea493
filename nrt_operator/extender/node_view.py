"""One node as the extender sees it: its object, with the pods that are arriving and leaving."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from nrt_operator.admission.demand import Demand
from nrt_operator.admission.kubelet import finished
from nrt_operator.admission.node import NodeState
from nrt_operator.admission.release import released, without_pods
from nrt_operator.admission.verdict import Verdict, judge
from nrt_operator.extender.counting import uncounted
from nrt_operator.extender.records import ObjectRecord, PodRecord
from nrt_operator.model.policies import TopologyPolicy, TopologyScope
from nrt_operator.nrt.attributes import COUNTED_PODS
from nrt_operator.nrt.counted_pods import CountedPods, Holding, pod_hash

MOST_ENDING = 6
"""Each subset of the pods that are ending costs a verdict."""


def judge_managers(node: NodeState, demand: Demand) -> Verdict:
    """The verdict of the resource managers alone. The scheduler has checked the totals, and knows them better."""
    return judge(node._replace(totals=demand.totals), demand)


def with_pods(node: NodeState, pods: Iterable[PodRecord]) -> NodeState:
    """The node after its kubelet has admitted those of the pods that fit, in this order."""
    for demand in (pod.shape.demand for pod in pods if pod.shape):
        if outcome := judge_managers(node, demand).outcome:
            node = finished(outcome, demand)
    return node


@dataclass(frozen=True, slots=True)
class NodeView:
    """A node whose object can be used."""

    published: NodeState
    counted_text: str | None
    uncounted: tuple[PodRecord, ...]
    """The pods that are bound to the node and missing from `published`."""
    queued: tuple[PodRecord, ...]
    """The pods whose binding to the node waits for its turn."""
    departed: frozenset[str]
    """The hashes of the pods that have just ended, and are still in `published`."""
    ending: frozenset[str]
    """The hashes of all pods in `published` that have ended or are about to."""
    has_init_memory: bool
    expected: NodeState
    """The node once its object has caught up, and the queued pods are bound."""

    @property
    def counted(self) -> CountedPods | None:
        return _decoded(self.counted_text)

    def verdict(self, node: NodeState, demand: Demand) -> Verdict:
        """The verdict on one of this view's states, which must hold whichever of the ending pods end first.

        More room can make the kubelet reject a pod: its first container may then take the zone that its second needs.
        """
        verdict = judge_managers(node, demand)
        if not verdict.admitted or not (self.ending or self.has_init_memory) or _gains_by_room(node, demand):
            return verdict
        for state in self._after_endings(node):
            if state is None or not judge_managers(state, demand).admitted:
                return Verdict(False, "it might not fit when the pods that are ending have ended")
        return verdict

    def without(self, victims: Collection[str], nominated: Sequence[PodRecord]) -> NodeState | None:
        """The node after a preemption of the pods with these UIDs. None if the object does not say what they hold."""
        counted, leaving = (
            self.counted,
            {*self.ending, *map(pod_hash, victims), *(pod_hash(pod.uid) for pod in self.uncounted)},
        )
        emptied = without_pods(self.published, counted, leaving) if counted else None
        arriving = [pod for pod in (*self.uncounted, *self.queued) if pod.uid not in victims]
        return with_pods(emptied, [*arriving, *nominated]) if emptied else None

    def _after_endings(self, node: NodeState) -> Iterator[NodeState | None]:
        counted = self.counted
        assert counted
        ending: list[Sequence[Holding]] = []
        kept: list[Sequence[Holding]] = []
        for key, pod in counted.pods.items():
            if key in self.departed and node is not self.published:
                continue
            if key in self.ending:
                ending.append(pod.holdings)
                continue
            kept.append([each for each in pod.holdings if each.long_running])
            # The kubelet takes back an init container's memory, and keeps its CPUs and devices.
            if init := [Holding(each.container, memory=each.memory) for each in pod.holdings if _is_init_memory(each)]:
                ending.append(init)
        if len(ending) > MOST_ENDING:
            yield None
        for count in range(1, len(ending) + 1):
            for gone in combinations(range(len(ending)), count):
                staying = [each for index, each in enumerate(ending) if index not in gone]
                yield released(node, [ending[index] for index in gone], [*kept, *staying])


def view_of(
    record: ObjectRecord,
    pods: Collection[PodRecord],
    queued: Sequence[PodRecord],
    just_ended: Collection[str],
    now: float,
) -> NodeView | None:
    """None if the object cannot be used. `pods` are those bound to the node, and `just_ended` holds pods' hashes."""
    if (state := record.state) is None:
        return None
    counted = _decoded(record.counted_pods)
    missing = uncounted(state, counted, record.fingerprint, pods, now)
    holders = {key: pod.holdings for key, pod in counted.pods.items() if pod.holdings} if counted else {}
    staying = {pod_hash(pod.uid) for pod in pods if not (pod.finished or pod.terminating)} if holders else set()
    departed = frozenset(holders.keys() & just_ended)
    # What an uncounted pod holds so far is given back, since all of it is placed anew.
    freed = departed.union(holders.keys() & {pod_hash(pod.uid) for pod in missing})
    base = (counted and freed and without_pods(state, counted, freed)) or state
    return NodeView(
        state,
        record.counted_pods,
        tuple(missing),
        tuple(queued),
        departed,
        frozenset(holders.keys() - staying),
        any(_is_init_memory(each) for holdings in holders.values() for each in holdings),
        with_pods(base, [*missing, *queued]),
    )


def _decoded(text: str | None) -> CountedPods | None:
    return COUNTED_PODS.get({COUNTED_PODS.name: text})


def _is_init_memory(holding: Holding) -> bool:
    return bool(holding.memory) and not holding.long_running


def _gains_by_room(node: NodeState, demand: Demand) -> bool:
    """A pod that goes into one zone as a whole still fits there when more is free."""
    is_one_piece = node.scope == TopologyScope.POD or len(demand.containers) == 1
    return node.policy == TopologyPolicy.SINGLE_NUMA_NODE and is_one_piece
