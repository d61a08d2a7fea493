"""Finds and reserves the room of a whole group, from what is free or by preemption."""

import asyncio
from collections.abc import Hashable, Sequence

from nrt_operator.errors import InputError
from nrt_operator.extender.answers import NOT_JUDGED, Answers
from nrt_operator.extender.cache import Cache
from nrt_operator.extender.evictor import Evictor
from nrt_operator.extender.group import Group
from nrt_operator.extender.group_sizes import GroupSizes
from nrt_operator.scheduling.groups import GroupPlanner, Member, Place, Search, follows, kind_of, uniting_term
from nrt_operator.scheduling.node_selection import HOSTNAME
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.reservation import Cause
from nrt_operator.scheduling.victims import Preemption
from nrt_operator.service.clock import Clock
from nrt_operator.service.time_slices import TimeSlices
from nrt_operator.text.printable import counted

_SPARE_NODES = 20
_RETRY = 1.0
_STARTING = "enough of its other pods are being bound first"
_AWAITING = "it waits for the pods that are leaving its nodes"


class GroupPlanning:
    """Each call takes a member that is not bound, whose size and priority stand for the group's."""

    def __init__(self, cache: Cache, answers: Answers, sizes: GroupSizes, evictor: Evictor, clock: Clock) -> None:
        self._cache, self._answers, self._sizes, self._evictor, self._clock = cache, answers, sizes, evictor, clock

    def needed(self, group: Group, pod: PodInfo) -> int:
        """How many more members must start together. Raises InputError if the group's size is not known."""
        assert pod.membership
        return self._sizes.of(pod.membership) - group.started(pod)

    async def place(self, group: Group, pod: PodInfo) -> None:
        """Reserves room that is free now, or gives the group the reason why it waits."""
        group.needs_plan = False
        try:
            members, needed = await self._members(group, pod, with_victims=False)
            places = self._awaited_and_free(group) or await self._finish(self._planner(group).place(members, needed))
            reason = f"it needs room for {counted(needed, 'pod')} at once, and {len(places):,} would fit"
            group.lacks_room = needed
        except InputError as error:
            reason, places, needed, group.lacks_room = str(error), [], 1, 0
        if len(places) >= needed and self._holds_now(group, places, drained=False):
            group.reserve(places, Cause.GROUP, _STARTING)
        elif not (group.is_awaiting and self._still_awaits(group)):
            group.give_up(reason)
            group.needs_plan |= len(places) >= needed

    async def move(self, group: Group, pod: PodInfo, nodes: Sequence[str]) -> bool:
        """Gives a member of a starting group a place among these nodes, if no other member then loses its room."""
        own, allowed = group.places[pod.uid], set(nodes)
        others = [place for place in group.places.values() if place is not own]
        alike = (each for each in others if kind_of(each.pod) == kind_of(pod) and each.pod.uid not in group.let_through)
        if twin := next((each for each in alike if each.node in allowed), None):
            swapped = Place(pod, twin.node), Place(twin.pod, own.node)
            group.reserve([*(each for each in others if each is not twin), *swapped], Cause.GROUP, _STARTING)
            return True
        staying = [Member(each.pod, [each.node]) for each in others if each.pod.uid not in self._cache.assumed]
        members = [*staying, Member(pod, [name for name in nodes if name in self._cache.nodes.items])]
        places = await self._finish(self._planner(group).place(members, len(members)))
        if is_moved := len(places) == len(members) and self._holds_now(group, places, drained=False):
            group.reserve(places, Cause.GROUP, _STARTING)
        return is_moved

    async def preempt(self, group: Group, pod: PodInfo) -> None:
        """Evicts only if that makes room for the whole group."""
        async with self._evictor.one_at_a_time:
            try:
                members, needed = await self._members(group, pod, with_victims=True)
            except InputError:
                return
            places = await self._finish(self._planner(group).preempt(members, needed, self._evictor.budgets))
            if not places or (any(place.victims for place in places) and not await self._may_evict(group, places)):
                return
            if not group.places and self._holds_now(group, places, drained=True):
                self._cache.expect_to_leave(victim for place in places for victim in place.victims)
                group.reserve(places, Cause.PREEMPTION, _AWAITING)
                for member, node, victims in places:
                    await self._evictor.carry_out(member, Preemption(node, victims))

    def restore(self, group: Group, pod: PodInfo) -> None:
        """For a new leader. It does not wait to hear of the members' nodes, or other pods could take the room."""
        pending, needed = group.pending, self.needed(group, pod)
        nominated = {each.nominated_node for each in pending}
        nodes = sorted(self._cache.nodes.items, key=lambda name: name not in nominated)
        of_kind = {
            kind: [name for name in nodes if name in nominated or self._may_suit(each, name)]
            for kind, each in {kind_of(each): each for each in pending}.items()
        }
        members = [Member(each, of_kind[kind_of(each)]) for each in pending]
        for cause, reason in ((Cause.GROUP, _STARTING), (Cause.PREEMPTION, _AWAITING)):
            *_, places = self._planner(group).place(members, needed, drained=cause == Cause.PREEMPTION)
            if len(places) == needed:
                group.reserve(places, cause, reason)
                return

    def _may_suit(self, pod: PodInfo, name: str) -> bool:
        """A guess at the scheduler's own rules, for a member that it has not sent to us."""
        traits = self._cache.nodes.items[name]
        lacks_resource = traits.allocatable and not pod.demand.totals.keys() <= traits.allocatable.keys()
        return not (lacks_resource or self._answers.shortage(pod, name))

    def _planner(self, group: Group) -> GroupPlanner:
        return GroupPlanner(self._cache, self._cache.nodes.items, self._answers.protection, group.bound)

    def _holds_now(self, group: Group, places: Sequence[Place], *, drained: bool) -> bool:
        """A search shares the event loop, so the cluster may have changed meanwhile."""
        are_pending = {place.pod.uid for place in places} <= {pod.uid for pod in group.pending}
        return are_pending and self._planner(group).holds(places, drained=drained)

    def _awaited_and_free(self, group: Group) -> Sequence[Place]:
        """The places that it has preempted for, once it can take them. A new search might not find them again."""
        places = _without_victims(group) if group.is_awaiting else []
        have_passed = all(group.has_passed(place.pod, place.node) for place in places)
        return places if places and have_passed and self._holds_now(group, places, drained=False) else ()

    def _still_awaits(self, group: Group) -> bool:
        places = _without_victims(group)
        nodes = [(self._cache[place.node], place.pod) for place in places]
        is_unknown = any(
            node.has_leaving_pods and not node.drained().judge_managers(pod).certain for node, pod in nodes
        )
        return is_unknown or self._planner(group).holds(places, drained=True)

    async def _may_evict(self, group: Group, places: Sequence[Place]) -> bool:
        if not (delay := max(group.may_evict_at - self._clock.now(), self._evictor.delay)):
            pods = {place.node: place.pod for place in places}
            checks = await asyncio.gather(*(self._evictor.is_current(pod, node) for node, pod in pods.items()))
            if all(checks) and all(self._cache[node].is_reported or not self._cache[node].usage for node in pods):
                return True
        group.retry_at = self._clock.now() + (delay or _RETRY)
        return False

    async def _members(self, group: Group, pod: PodInfo, *, with_victims: bool) -> tuple[list[Member], int]:
        """Raises InputError, with the reason to show, if it is too soon to plan."""
        needed, pending = self.needed(group, pod), group.pending
        if len(pending) < needed:
            raise InputError(f"it needs {counted(needed, 'pod')} at once, and not so many are waiting to be scheduled")
        term = uniting_term(pending)
        known = [each for each in pending if kind_of(each) in group.candidates or follows(each, term)]
        if len(known) < needed:
            raise InputError("some of its pods have no node by the scheduler's other rules, or have not been tried yet")
        of_kind: dict[Hashable, Member] = {}
        for each in known:
            if (kind := kind_of(each)) in of_kind:
                continue
            if follows(each, term):
                nodes = self._cache.nodes.items
                of_kind[kind] = Member(each, [name for name in nodes if with_victims or self._may_suit(each, name)])
            else:
                of_kind[kind] = group.preemptor(each) if with_victims else await self._member(group, each, len(known))
        return [of_kind[kind_of(each)]._replace(pod=each) for each in known], needed

    async def _member(self, group: Group, pod: PodInfo, members: int) -> Member:
        """With no more nodes than the group can use, the fullest first."""
        nodes = group.passed_nodes(pod)
        reserved = [name for name in nodes if name in self._cache.reserved]  # the room may be the group's own
        if pod.may_pin:
            enough = len(nodes) if _minds_domains(group.pending) else 2 * members + _SPARE_NODES
            answers, _ = await self._answers.scan(pod, nodes, enough)
            group.needs_plan |= NOT_JUDGED in answers.values()
            fits = {name: each.fit for name, each in answers.items() if not each.refusal}
            nodes = sorted(fits, key=lambda name: (not fits[name].is_aligned, fits[name].leftover or 0))
        planned = {place.node for place in group.places.values()}
        return Member(pod, sorted(dict.fromkeys([*nodes, *reserved]), key=lambda name: name not in planned))

    async def _finish(self, search: Search) -> Sequence[Place]:
        return await TimeSlices(self._clock).finish(search) or ()


def _without_victims(group: Group) -> list[Place]:
    return [place._replace(victims=()) for place in group.places.values()]


def _minds_domains(pods: Sequence[PodInfo]) -> bool:
    """Whether it matters in which racks or zones the nodes are, so that the first few may not do."""
    keys = {term.key for pod in pods for term in pod.repelled_pods}
    return bool(keys - {HOSTNAME} or uniting_term(pods) or any(pod.has_required_spread for pod in pods))
