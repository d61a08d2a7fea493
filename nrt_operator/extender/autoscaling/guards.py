"""Keeps an autoscaler from removing a node whose pinned pods would not fit elsewhere.

An autoscaler can remove several nodes at once. So all nodes with pinned pods are guarded, but for one whose pods fit on
the guarded ones.
"""

from collections.abc import Callable, Collection, Mapping
from functools import partial

from nrt_operator.extender.autoscaling.node_marks import NodeMarks
from nrt_operator.extender.cache import Cache
from nrt_operator.model.autoscaling import (
    GUARD_ANNOTATION,
    SCALE_DOWN_ANNOTATIONS,
    can_be_guarded,
    guard_patch,
    lift_patch,
)
from nrt_operator.model.schema import Json
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.protection import Protection
from nrt_operator.scheduling.relocation import Homes
from nrt_operator.service.clock import Clock
from nrt_operator.service.time_slices import TimeSlices

_TURN = 1800.0
"""A node that the autoscaler has not removed by then is kept for a reason of its own, so another gets a turn."""
_FOR_REPLACEMENTS = 15.0
"""The pods of a node that has been emptied take their new room by then."""
_MOSTLY_EMPTY = 0.5


class Guards:
    """`spare` is the node that the autoscaler may remove. `could_restart` says whether a pod's group would let it."""

    def __init__(
        self,
        cache: Cache,
        protection: Protection,
        marks: NodeMarks,
        clock: Clock,
        could_restart: Callable[[PodInfo], bool],
    ) -> None:
        self._could_restart = could_restart
        self._cache, self._protection, self._marks, self._clock = cache, protection, marks, clock
        self.spare: str | None = None
        self._since = self._emptied_at = float("-inf")
        self._turn_ended: dict[str, float] = {}

    @property
    def count(self) -> int:
        marked = (each.annotations for each in self._cache.nodes.items.values() if GUARD_ANNOTATION in each.annotations)
        return sum(map(can_be_guarded, marked))

    async def reconcile(self, awaited: Collection[str]) -> None:
        """The `awaited` nodes stay for waiting pods, and their room is not for others. Raises ApiError."""
        needed, slices = {}, TimeSlices(self._clock, rest=0.01)
        for name in [name for name in self._cache.nodes.items if name not in awaited]:
            if self._pinned_pods(node := self._cache[name]) or (node.reservations and node.report.state):
                needed[name] = node
            if slices.is_over:
                await slices.pause()
        if self.spare and self.spare not in needed:
            self.spare, self._emptied_at = None, self._clock.now()
            self._turn_ended.clear()
        if self._clock.now() > self._emptied_at + _FOR_REPLACEMENTS:
            spare = await self._choose(needed, slices)
            self.spare, self._since = spare, self._since if spare == self.spare else self._clock.now()
        # The new guards come first, so that two nodes are never free at once.
        guarded = needed.keys() - {self.spare} | set(awaited)
        for name in sorted(self._cache.nodes.items, key=lambda name: name not in guarded):
            if self._patch(name, name in guarded)["annotations"]:
                await self._marks.write(name, partial(self._patch, name, name in guarded))

    def _patch(self, name: str, is_guarded: bool) -> Json:
        traits = self._cache.nodes.items.get(name)
        return {"annotations": (guard_patch if is_guarded else lift_patch)(traits.annotations) if traits else {}}

    def _pinned_pods(self, node: NodeInfo) -> list[PodInfo]:
        if not (node.report.can_reject and (node.report.state or self._protection.needs_object(node.traits))):
            return []
        return [pod for pod in node.pods if pod.may_pin and not (pod.finished or pod.stays_on_node) and node.pins(pod)]

    async def _choose(self, needed: Mapping[str, NodeInfo], slices: TimeSlices) -> str | None:
        """The emptiest node whose pods fit on the others. The present choice stays for as long as it holds."""
        current = needed.get(self.spare or "")
        for node in needed.values():  # its pods are about to take the room
            if node.traits and node.traits.is_leaving and GUARD_ANNOTATION not in node.traits.annotations:
                return node.name
        if current and self._clock.now() > self._since + _TURN:
            self._turn_ended[current.name] = self._clock.now()
        ranked = []
        for node in needed.values():
            if node.traits and not (node.reservations or _is_kept_by_another(node)):
                ranked.append((self._rank(node, _share_in_use(node)), node))
            if slices.is_over:
                await slices.pause()
        homes = Homes([node for node in needed.values() if not node.traits or can_be_guarded(node.traits.annotations)])
        for _, node in sorted(ranked, key=lambda each: each[0]):
            pods = [pod._replace(node=None) for pod in self._pinned_pods(node) if not pod.terminating]
            if not all(map(self._could_restart, pods)):
                continue
            await slices.finish(homes.looking_for(pods))
            if homes.have_room_for(pods, without=node.name):
                return node.name
        return None

    def _rank(self, node: NodeInfo, share: float) -> tuple[float, bool, bool, float]:
        """After a restart, a node that is unguarded stays the choice."""
        is_unguarded = bool(node.traits and GUARD_ANNOTATION not in node.traits.annotations)
        is_current = node.name == self.spare or (self.spare is None and is_unguarded)
        return self._turn_ended.get(node.name, float("-inf")), share >= _MOSTLY_EMPTY, not is_current, share


def _share_in_use(node: NodeInfo) -> float:
    cpus = node.traits.allocatable.get("cpu", 0) if node.traits else 0
    return 1 - float(node.usage.state.totals.get("cpu", 0) / cpus) if cpus and node.usage else 1


def _is_kept_by_another(node: NodeInfo) -> bool:
    """Whether someone else has told the autoscaler to keep it."""
    annotations = node.traits.annotations if node.traits else {}
    return any(annotations.get(key) == "true" and key not in lift_patch(annotations) for key in SCALE_DOWN_ANNOTATIONS)
