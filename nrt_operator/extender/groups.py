"""Holds a group's pods back until there is room for enough of them, and then lets them go.

The scheduler sends the members one by one. A group is planned once each kind of member has come through `filter` or
`preempt`, which tells us the nodes that the scheduler's own rules allow it.
"""

import asyncio
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn

from nrt_operator.errors import InputError
from nrt_operator.extender.answers import Answer
from nrt_operator.extender.cache import Cache
from nrt_operator.extender.evictor import Evictor
from nrt_operator.extender.group import Group
from nrt_operator.extender.group_planning import GroupPlanning
from nrt_operator.extender.node_sets import NodeIndex
from nrt_operator.extender.proposals import Victims
from nrt_operator.extender.requeue import Requeuer
from nrt_operator.nrt import names
from nrt_operator.scheduling.groups import nodes_beside
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.service.clock import Clock

_BETWEEN_PASSES = 0.3
_BETWEEN_TRIES = 2.0


class Groups:
    """Unless it `may_evict`, no group preempts."""

    def __init__(
        self,
        cache: Cache,
        planning: GroupPlanning,
        requeuer: Requeuer,
        evictor: Evictor,
        clock: Clock,
        *,
        may_evict: bool,
    ) -> None:
        self._cache, self._planning, self._requeuer = cache, planning, requeuer
        self._evictor, self._clock, self._may_evict = evictor, clock, may_evict
        self._groups: dict[str, Group] = {}
        self._waiting: dict[str, Group] = {}
        """Those of which we have held a member back, until they have started."""
        self._index = NodeIndex()
        self._has_work = asyncio.Event()

    def pod_changed(self, old: PodInfo | None, new: PodInfo | None) -> None:
        if new and new.membership:
            self._group_of(new).members[new.uid] = new
        if _stage(old) == _stage(new):
            return
        if old and old.membership and (group := self._groups.get(old.membership.group)):
            group.member_changed(old, new)
            if not (group.members or group.name in self._waiting):
                del self._groups[group.name]
        for membership in {pod.membership for pod in (old, new) if pod and pod.membership}:
            self.changed(membership.group)

    def changed(self, name: str | None) -> None:
        """Call with a group whose pods or size have changed, or with None when a node has."""
        for group in self._waiting.values() if name is None else filter(None, [self._waiting.get(name)]):
            group.needs_plan = group.needs_victims = True
            self._has_work.set()

    def governs(self, pod: PodInfo) -> bool:
        """Whether it is a member that may not be placed by itself."""
        if pod.membership is None:
            return False
        group = self._groups.get(pod.membership.group) or Group(
            pod.membership.group, self._cache, self._index, self._clock
        )
        with suppress(InputError):
            return pod.uid in group.places or self._planning.needed(group, pod) > 1
        return True

    def is_at_strength(self, pod: PodInfo) -> bool:
        """False if its group has fewer pods than its size, so that replacements for them might never start."""
        if pod.membership and (group := self._groups.get(pod.membership.group)):
            with suppress(InputError):
                return self._planning.needed(group, pod) <= 0
            return False
        return True

    def holds_back(self, pod: PodInfo) -> bool:
        return self.governs(pod) and not self._hold(pod).releases(pod)

    def awaited_node(self, pod: PodInfo) -> str | None:
        place = self._group_of(pod).places.get(pod.uid)
        return place and place.node

    async def allowed_nodes(self, pod: PodInfo, nodes: Sequence[str]) -> list[str] | Answer:
        """For `filter`: the nodes that the member may go to, or why it waits."""
        group = self._hold(pod)
        async with group.planning:
            is_news = group.note_passed(pod, nodes)
            is_amiss = group.releases(pod) and group.places[pod.uid].node not in nodes
            is_amiss = is_amiss and not await self._planning.move(group, pod, nodes)
            if is_amiss and pod.has_required_spread and group.releases(pod):  # other members may have to go first
                answer = self._refuse(group, pod)
                self._requeuer.retry_in(pod.uid, _BETWEEN_TRIES)
                return answer
            if is_amiss or (not group.is_starting and (is_news or group.needs_plan)):
                await self._place(group, pod)
                group.needs_victims = True
                self._has_work.set()
        if group.releases(pod):
            group.let_through.add(pod.uid)
            return nodes_beside(pod, nodes, group.places, self._cache)
        return self._refuse(group, pod)

    def proposed(self, pod: PodInfo, victims: Victims) -> None:
        """For `preempt`, which names no victim for one member."""
        if (group := self._hold(pod)).note_proposed(pod, victims):
            self.changed(group.name)
        if not group.releases(pod):
            self._requeuer.refused(pod, (), needs_full_search=False)

    def resume(self) -> None:
        """Gives its room back to each group that an earlier leader had begun to bind, or had preempted for."""
        for group in list(self._groups.values()):
            pending = group.pending
            has_begun = group.bound or any(pod.nominated_node for pod in pending)
            if pending and has_begun and not group.places and not self.is_at_strength(pending[0]):
                with suppress(InputError):
                    self._planning.restore(group, pending[0])
            for pod in filter(self.governs, pending):
                self._hold(pod)
                self._requeuer.refused(pod, (), needs_full_search=False)
                self._requeuer.retry_in(pod.uid, 0)

    def lacking_room(self) -> Iterator[tuple[PodInfo, Callable[[], list[str]]]]:
        """As many members as each group needs that waits for room alone, each with a way to get its nodes."""
        for group in self._waiting.values():
            if group.lacks_room and not group.places:
                for pod in group.pending[: group.lacks_room]:
                    yield pod, partial(group.passed_nodes, pod)

    def drop_all(self) -> None:
        for group in list(self._waiting.values()):
            self._let_go(group)

    def expire(self) -> None:
        for group in list(self._waiting.values()):
            if group.expire():
                self.changed(group.name)

    async def run(self) -> NoReturn:
        """Plans again for the groups that wait, the most urgent first."""
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            started = self._clock.now()
            due = [group for group in self._waiting.values() if group.needs_plan or group.needs_victims]
            for group in sorted(due, key=lambda group: -max((pod.priority for pod in group.pending), default=0)):
                await self._look_again(group)
                if group.needs_plan and not group.is_starting and group.name in self._waiting:
                    self._has_work.set()
            await self._clock.sleep(max(_BETWEEN_PASSES, 2 * (self._clock.now() - started)))

    async def _look_again(self, group: Group) -> None:
        if group.is_starting or group.name not in self._waiting:
            return
        if not (governed := [pod for pod in group.pending if self.governs(pod)]):
            for pod in group.pending:  # it has started, so the rest are placed one by one
                self._requeuer.retry_in(pod.uid, 0)
            self._let_go(group)
            return
        pod, needs_victims, group.needs_victims = governed[0], group.needs_victims, False
        async with group.planning:
            if group.needs_plan and not group.is_starting:
                await self._place(group, pod)
        may_preempt = self._may_evict and pod.may_preempt and self._cache.has_pods_below(pod.priority)
        if needs_victims and may_preempt and not group.places:
            await self._planning.preempt(group, pod)
        for each in governed:
            if each.nominated_node and each.nominated_node != self.awaited_node(each):  # it would hold room
                await self._evictor.clear_nomination(each)

    async def _place(self, group: Group, pod: PodInfo) -> None:
        earlier, released = group.reason, {*group.places} if group.is_starting else set()
        await self._planning.place(group, pod)
        if group.is_starting:
            woken = group.places.keys() - released
        else:  # each renewal of a pod's reason is a write, so a mere change of its figures causes none
            has_changed = earlier and re.sub(r"[\d,]", "", earlier) != re.sub(r"[\d,]", "", group.reason)
            woken = {each.uid for each in group.pending if has_changed}
        for uid in woken:
            self._requeuer.retry_in(uid, 0)

    def _refuse(self, group: Group, pod: PodInfo) -> Answer:
        group.let_through.discard(pod.uid)
        self._requeuer.refused(pod, (), needs_full_search=False)
        return Answer(f"{names.GROUP_WAITS} {group.name.partition('/')[2]}: {group.reason}")

    def _group_of(self, pod: PodInfo) -> Group:
        assert pod.membership
        if (name := pod.membership.group) not in self._groups:
            self._groups[name] = Group(name, self._cache, self._index, self._clock)
        return self._groups[name]

    def _hold(self, pod: PodInfo) -> Group:
        group = self._group_of(pod)
        self._waiting[group.name] = group
        return group

    def _let_go(self, group: Group) -> None:
        del self._waiting[group.name]
        group.forget()
        if not group.members:
            del self._groups[group.name]
        if not self._waiting:  # the names of nodes that have left would keep their bits
            self._index.clear()


def _stage(pod: PodInfo | None) -> Hashable:
    """A change of anything else makes no difference to its group."""
    return pod and (pod.membership, pod.node, pod.terminating, pod.is_gated, pod.finished)
