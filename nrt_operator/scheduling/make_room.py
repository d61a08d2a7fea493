"""The fewest pods to move off one node so that its kubelet admits a pod, and where each of them then fits."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations, islice, permutations, product
from typing import NamedTuple

from nrt_operator.admission.node import NodeState
from nrt_operator.nrt.counted_pods import pod_hash
from nrt_operator.scheduling.evictions import Evictions
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.shape import Shape
from nrt_operator.scheduling.snapshot import Snapshot
from nrt_operator.scheduling.zone_bounds import ByZone, ZoneBounds, held_by_zone

MAX_MOVES = 4
MAX_STEPS = 300_000
"""One step is a comparison of a few sums."""
_STEPS_PER_VERDICT = 25


class Move(NamedTuple):
    pod: PodInfo
    to: str
    unjudged: Sequence[str] = ()
    """What else can keep its replacement from that node."""


class Blockade(NamedTuple):
    """The fewest pods whose end would make room, where they cannot be moved."""

    node: str
    pods: Sequence[PodInfo]
    obstacles: Sequence[str]
    """Sentences that say why not."""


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
    blockade: Blockade | None = None
    """Without a `node`, what is in the way. None if no few pods are."""


class _OutOfSteps(Exception):
    pass


class _Source(NamedTuple):
    """A node from which pods could be moved."""

    node: NodeInfo
    movable: list[tuple[PodInfo, ByZone]]
    """Each pod with what it holds."""
    fixed: list[tuple[PodInfo, ByZone]]
    bounds: ZoneBounds


def make_room(snapshot: Snapshot, pod: PodInfo, evictions: Evictions) -> RoomPlan:
    """Tries one pod on every node before two on any, so the first plan that it finds moves the fewest."""
    search = _Search(snapshot, pod, evictions)
    try:
        plans = (search.plan(source, count) for count in range(1, MAX_MOVES + 1) for source in search.sources)
        return next(filter(None, plans), None) or RoomPlan(unsearched=search.unsearched, blockade=search.blockade())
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
        self._homes: dict[tuple[Shape, int, tuple[int, ...]], tuple[PodInfo, list[str]]] = {}
        self.unsearched = 0
        self.sources = list(self._find_sources())

    def _find_sources(self) -> Iterator[_Source]:
        for node, state in self._usable:
            running = [each for each in node.pods if not (each.terminating or each.finished)]
            if node.obstacle(self._pod) or not running:
                continue
            if (holdings := node.usage and node.usage.holdings()) is None:
                self.unsearched += 1
                continue
            source = _Source(node, [], [], ZoneBounds.of(state, self._pod.demand_on(state)))
            for each in sorted(running, key=lambda each: each.priority):
                part = source.fixed if self._evictions.obstacle(each, self._pod.priority) else source.movable
                part.append((each, held_by_zone(state, holdings.get(pod_hash(each.uid), ()))))
            yield source

    def plan(self, source: _Source, count: int) -> RoomPlan | None:
        """A way to make room on this node by moving exactly that many pods."""
        if not source.bounds.met_by_best([held for _, held in source.movable], count):
            return None
        for chosen in combinations(source.movable, count):
            self._spend(1)
            if not source.bounds.met_by(held for _, held in chosen):
                continue
            leaving = [self._evictions.replacement(pod) for pod, _ in chosen]
            if not self._evictions.allow(leaving) or not all(self._has_home(pod, source.node.name) for pod in leaving):
                continue
            self._spend(_STEPS_PER_VERDICT)
            verdict = source.node.without(leaving).judge(self._pod)
            if verdict.admitted and (moves := self._rehome(leaving, source.node.name)):
                return RoomPlan(source.node.name, verdict.zones, moves, unsearched=self.unsearched)
        return None

    def blockade(self) -> Blockade | None:
        """Searches again as if any pod could just be ended."""
        self._steps = MAX_STEPS
        with suppress(_OutOfSteps):
            for count, source in product(range(1, MAX_MOVES + 1), self.sources):
                held = [*source.movable, *source.fixed]
                for chosen in (
                    combinations(held, count) if source.bounds.met_by_best([each for _, each in held], count) else ()
                ):
                    self._spend(1)
                    if source.bounds.met_by(each for _, each in chosen):
                        self._spend(_STEPS_PER_VERDICT)
                        if source.node.without(pods := [pod for pod, _ in chosen]).judge(self._pod).admitted:
                            return Blockade(source.node.name, pods, self._why_not(pods, source.node.name))
        return None

    def _why_not(self, pods: Sequence[PodInfo], source: str) -> list[str]:
        evictions, priority = self._evictions, self._pod.priority
        if own := [f"{pod.key} {why}." for pod in pods if (why := evictions.obstacle(pod, priority))]:
            return own
        if not evictions.allow(pods):
            return ["A PodDisruptionBudget does not let them be down at once."]
        homeless = [pod for pod in pods if not self._has_home(evictions.replacement(pod), source)]
        return [f"{pod.key} fits on no other node." for pod in homeless] or [
            "The other nodes have no room for all of them."
        ]

    def _has_home(self, pod: PodInfo, source: str) -> bool:
        return any(name != source for name in self._homes_of(pod))

    def _homes_of(self, pod: PodInfo) -> list[str]:
        """A few nodes that would admit the pod now. Pods of one shape and one node selection share the list."""
        if (key := (pod.shape, id(pod.selection), tuple(map(id, pod.volume_selections)))) not in self._homes:
            self._spend(_STEPS_PER_VERDICT)
            # The pod is kept, so that no other selection gets the id of its own.
            self._homes[key] = pod, list(islice(self._admitting(pod), MAX_MOVES + 1))
        return self._homes[key][1]

    def _admitting(self, pod: PodInfo) -> Iterable[str]:
        for node, state in self._usable:
            self._spend(2)
            if ZoneBounds.of(state, pod.demand).met_by(()):
                self._spend(_STEPS_PER_VERDICT)
                if node.judge(pod).admitted and not node.has_rival_of(pod):
                    yield node.name

    def _rehome(self, leaving: Sequence[PodInfo], source: str) -> tuple[Move, ...]:
        """Places all the pods at once, since two of them may want the same zone. Empty if they do not fit."""
        for order in permutations(leaving):
            with self._snapshot.trial():
                moves = tuple(filter(None, (self._place(pod, source) for pod in order)))
            if len(moves) == len(leaving):
                return moves
        return ()

    def _place(self, pod: PodInfo, source: str) -> Move | None:
        for name in self._homes_of(pod):
            self._spend(_STEPS_PER_VERDICT)
            if (
                name != source
                and not self._snapshot[name].has_rival_of(pod)
                and self._snapshot.place(pod, name).admitted
            ):
                return Move(pod, name, self._evictions.unjudged(pod, self._snapshot))
        return None

    def _spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise _OutOfSteps
