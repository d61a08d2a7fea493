"""Whether some pods all fit on the other nodes together, as after a drain.

Their replacements reach the scheduler in any order, and it may pack or spread them. So they fit only if each of those
ways places them all.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from nrt_operator.admission.verdict import Verdict
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.zone_bounds import ZoneSupply

_CHOICES = 5
"""The nodes among which one pod chooses."""
_NODES_FOR_A_REASON = 20
_HAS_RIVAL = Verdict.unknown("a host port or an anti-affinity seems to keep it from a pod there")


class Placement(NamedTuple):
    """Where one pod goes. Without a node, the verdict says why it waits."""

    pod: PodInfo
    node: str | None
    verdict: Verdict


class Relocation(NamedTuple):
    """The best way that was found."""

    placements: Sequence[Placement]
    """In the order in which the pods are placed."""
    at_risk: Sequence[PodInfo]
    """The pods that it places, and that another way leaves waiting."""

    @property
    def waiting(self) -> list[Placement]:
        return [each for each in self.placements if each.node is None]

    @property
    def fits(self) -> bool:
        return not (self.waiting or self.at_risk)


def relocate(pods: Collection[PodInfo], nodes: Sequence[NodeInfo]) -> Relocation:
    """The pods must be unbound, and `nodes` are those that stay."""
    ways = list((homes := Homes(nodes)).ways(pods))
    best = max(ways, key=lambda way: sum(each.node is not None for each in way))
    most_waiting = min(ways, key=lambda way: sum(each.node is not None for each in way))
    placed = {each.pod.uid for each in best if each.node}
    is_worse = sum(each.node is not None for each in most_waiting) < len(placed)
    at_risk = [each.pod for each in most_waiting if is_worse and each.node is None and each.pod.uid in placed]
    return Relocation([each if each.node else homes.explained(each, best) for each in best], at_risk)


def _size(pod: PodInfo) -> tuple[float, ...]:
    whole, totals = pod.demand.whole, pod.demand.totals
    return sum(whole.devices.values()), whole.cpus, float(totals.get("cpu", 0)), float(totals.get("memory", 0))


def _kind(pod: PodInfo) -> Hashable:
    """Pods of one kind get the same verdicts. Equal selections are one instance."""
    return pod.shape, pod.priority, id(pod.selection), tuple(map(id, pod.volume_selections))


def _free_cpus(node: NodeInfo) -> float:
    return float(node.usage.state.totals.get("cpu", 0)) if node.usage else 0


class Homes:
    """Judges each kind of pod on each untouched node only once, and only when it is needed."""

    def __init__(self, nodes: Sequence[NodeInfo]) -> None:
        self._nodes = {node.name: node for node in nodes}
        self._unjudged: dict[Hashable, Iterator[NodeInfo]] = {}
        self._admitting: dict[Hashable, list[tuple[NodeInfo, Verdict]]] = {}
        self._supplies: dict[str, ZoneSupply] = {}

    def ways(self, pods: Collection[PodInfo], without: str | None = None) -> Iterator[list[Placement]]:
        """The placements in each order and by each choice of nodes. `without` is a node that takes none."""
        largest_first = sorted(pods, key=_size, reverse=True)
        for order, choose in product((largest_first, largest_first[::-1]), (min, max)):
            yield self._place(order, choose, without)

    def have_room_for(self, pods: Collection[PodInfo], without: str) -> bool:
        return all(each.node for way in self.ways(pods, without) for each in way)

    def looking_for(self, pods: Collection[PodInfo]) -> Iterator[None]:
        """Does the bulk of the work for these pods ahead, and yields after each node."""
        yield
        for pod in pods:
            found = self._admitting.setdefault(_kind(pod), [])
            while len(found) <= _CHOICES + len(pods) and self._judge_next(pod):
                yield

    def _place(
        self, pods: Sequence[PodInfo], choose: Callable[..., tuple[NodeInfo, Verdict]], without: str | None
    ) -> list[Placement]:
        """`choose` is `min` to pack, and `max` to spread."""
        changed: dict[str, NodeInfo] = {}
        full: dict[Hashable, set[str | None]] = {}
        placements = []
        for pod in pods:
            if choices := self._choices(pod, changed, full.setdefault(_kind(pod), {without})):
                node, verdict = choose(choices, key=lambda each: _free_cpus(each[0]))
                changed[node.name] = node.with_pod(pod, verdict)
                placements.append(Placement(pod, node.name, verdict))
            else:
                placements.append(Placement(pod, None, Verdict(False)))
        return placements

    def explained(self, waiting: Placement, way: Sequence[Placement]) -> Placement:
        """With the commonest reason among the nodes that it may use, once the other pods have their places."""
        pod, nodes = waiting.pod, list(self._nodes.values())
        allowed = [node for node in nodes if not node.obstacle(pod)] or nodes
        verdicts = []
        for node in sorted(allowed, key=_free_cpus, reverse=True)[:_NODES_FOR_A_REASON]:
            filled = node
            for other in (each for each in way if each.node == node.name):
                filled = filled.with_pod(other.pod, other.verdict)
            verdict = filled.judge(pod)
            verdicts.append((node.name, _HAS_RIVAL if verdict.admitted and filled.has_rival_of(pod) else verdict))
        if not (refusals := [each for each in verdicts if not each[1].admitted]):
            return waiting._replace(
                verdict=Verdict(False, "no other node has room" if nodes else "there is no other node")
            )
        counts = Counter(verdict.reason for _, verdict in refusals)
        name, verdict = max(refusals, key=lambda each: (not each[1].certain, counts[each[1].reason]))
        return waiting._replace(verdict=Verdict(False, f"on {name}: {verdict.reason}", certain=verdict.certain))

    def _choices(
        self, pod: PodInfo, changed: dict[str, NodeInfo], full: set[str | None]
    ) -> list[tuple[NodeInfo, Verdict]]:
        choices = []
        for node, verdict in self._untouched_that_admit(pod):
            if node.name in full or changed.get(node.name, node).has_rival_of(pod):
                continue
            if node.name not in changed:
                choices.append((node, verdict))
            elif not (now := changed[node.name].judge(pod)).admitted:
                full.add(node.name)
            else:
                choices.append((changed[node.name], now))
            if len(choices) == _CHOICES:
                break
        return choices

    def _untouched_that_admit(self, pod: PodInfo) -> Iterator[tuple[NodeInfo, Verdict]]:
        found, index = self._admitting.setdefault(_kind(pod), []), 0
        while index < len(found) or self._judge_next(pod):
            yield from found[index : index + 1]
            index = min(index + 1, len(found))

    def _judge_next(self, pod: PodInfo) -> bool:
        """False if no node is left."""
        if (node := next(self._unjudged.setdefault(kind := _kind(pod), iter(self._nodes.values())), None)) is None:
            return False
        if self._may_fit(node, pod) and (verdict := node.judge(pod)).admitted:
            self._admitting[kind].append((node, verdict))
        return True

    def _may_fit(self, node: NodeInfo, pod: PodInfo) -> bool:
        if not (node.usage and node.usage.has_totals(pod.demand)):
            return False
        if node.name not in self._supplies:
            self._supplies[node.name] = ZoneSupply.of(node.usage.state)
        return not self._supplies[node.name].shortages(pod.demand)
