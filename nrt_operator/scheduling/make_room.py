"""The fewest pods to move off one node so that its kubelet admits a pod, and where each of them then fits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, permutations
from typing import NamedTuple

from nrt_operator.admission.node import NodeState
from nrt_operator.admission.release import without_pods
from nrt_operator.nrt.attributes import COUNTED_PODS
from nrt_operator.nrt.counted_pods import CountedPods, pod_hash
from nrt_operator.scheduling.evictions import Evictions, Movable
from nrt_operator.scheduling.snapshot import NodeInfo, PodInfo, Snapshot
from nrt_operator.scheduling.zone_bounds import ByZone, ZoneBounds, held_by_zone

MAX_MOVES = 4
MAX_STEPS = 300_000
"""One step is a comparison of a few sums."""
_STEPS_PER_VERDICT = 25


class Move(NamedTuple):
    pod: Movable
    to: str


@dataclass(frozen=True)
class RoomPlan:
    """The result of the search. It has a `node` if a way was found."""

    node: str | None = None
    zones: tuple[str, ...] = ()
    moves: tuple[Move, ...] = ()
    """In the order in which the pods must be placed again."""
    cut_short: bool = False
    unsearched: int = 0
    """The number of nodes whose object does not say what each pod holds."""


class _OutOfSteps(Exception):
    pass


class _Source(NamedTuple):
    """A node from which pods could be moved."""

    node: NodeInfo
    state: NodeState
    counted: CountedPods
    held: dict[Movable, ByZone]
    bounds: ZoneBounds


def make_room(snapshot: Snapshot, pod: PodInfo, evictions: Evictions) -> RoomPlan:
    """Tries one pod on every node before two on any, so the first plan that it finds moves the fewest."""
    search = _Search(snapshot, pod, evictions)
    try:
        plans = (search.plan(source, count) for count in range(1, MAX_MOVES + 1) for source in search.sources)
        return next(filter(None, plans), None) or RoomPlan(unsearched=search.unsearched)
    except _OutOfSteps:
        return RoomPlan(cut_short=True, unsearched=search.unsearched)


class _Search:
    def __init__(self, snapshot: Snapshot, pod: PodInfo, evictions: Evictions) -> None:
        self._snapshot, self._pod, self._evictions = snapshot, pod, evictions
        self._steps = MAX_STEPS
        self._usable = [
            (node, node.state)
            for node in snapshot
            if isinstance(node.state, NodeState) and not node.state.missing.problem
        ]
        self._homes: dict[str, list[str]] = {}
        self.unsearched = 0
        self.sources = list(self._find_sources(evictions.priority_of(pod)))

    def _find_sources(self, priority: int) -> Iterator[_Source]:
        for node, state in self._usable:
            if node.obstacle(self._pod) or not (movable := self._evictions.movable(node.name, priority)):
                continue
            counted = COUNTED_PODS.get(node.topology.attributes)
            if counted is None or not counted.has_holdings:
                self.unsearched += 1
                continue
            entries = ((each, counted.get(each.uid)) for each in sorted(movable, key=lambda each: each.priority))
            held = {each: held_by_zone(state, entry.holdings) for each, entry in entries if entry}
            yield _Source(node, state, counted, held, ZoneBounds.of(state, self._pod.demand_on(state)))

    def plan(self, source: _Source, count: int) -> RoomPlan | None:
        """A way to make room on this node by moving exactly that many pods."""
        if not source.bounds.met_by_best(source.held.values(), count):
            return None
        for leaving in combinations(source.held, count):
            self._spend(1)
            if not source.bounds.met_by(source.held[each] for each in leaving) or not self._evictions.allow(leaving):
                continue
            if not all(self._has_home(each, source.node.name) for each in leaving):
                continue
            self._spend(_STEPS_PER_VERDICT)
            hashes = [pod_hash(each.uid) for each in leaving]
            after = without_pods(source.state, source.counted, hashes, (each.info.demand.totals for each in leaving))
            verdict = replace(source.node, state=after).judge(self._pod) if after else None
            if verdict and verdict.admitted and (moves := self._rehome(leaving, source.node.name)):
                return RoomPlan(source.node.name, verdict.zones, moves, unsearched=self.unsearched)
        return None

    def _has_home(self, pod: Movable, source: str) -> bool:
        return any(name != source for name in self._homes_of(pod))

    def _homes_of(self, pod: Movable) -> list[str]:
        """A few nodes that would admit the pod now. Pods of one shape share the list."""
        if (key := pod.shape) not in self._homes:
            self._spend(_STEPS_PER_VERDICT)
            self._homes[key] = homes = []
            for name in self._admitting(pod.info):
                homes.append(name)
                if len(homes) > MAX_MOVES:
                    break
        return self._homes[key]

    def _admitting(self, pod: PodInfo) -> Iterable[str]:
        for node, state in self._usable:
            self._spend(2)
            if ZoneBounds.of(state, pod.demand).met_by(()):
                self._spend(_STEPS_PER_VERDICT)
                if node.judge(pod).admitted:
                    yield node.name

    def _rehome(self, leaving: Sequence[Movable], source: str) -> tuple[Move, ...]:
        """Places all the pods at once, since two of them may want the same zone. Empty if they do not fit."""
        for order in permutations(leaving):
            self._snapshot.fork()
            try:
                moves = tuple(filter(None, (self._place(pod, source) for pod in order)))
            finally:
                self._snapshot.revert()
            if len(moves) == len(leaving):
                return moves
        return ()

    def _place(self, pod: Movable, source: str) -> Move | None:
        for name in self._homes_of(pod):
            self._spend(_STEPS_PER_VERDICT)
            if name != source and self._snapshot.place(pod.info, name).admitted:
                return Move(pod, name)
        return None

    def _spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise _OutOfSteps
