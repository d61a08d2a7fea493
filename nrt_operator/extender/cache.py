"""The extender's copy of the cluster: each node's object and pods, and the room that is reserved there.

docs/architecture.md has a drawing of a pod's states.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nrt_operator.cluster.informer import Informer
from nrt_operator.cluster.kinds import NODES, PODS, topologies
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.node_report import NO_REPORT, read_report
from nrt_operator.scheduling.node_selection import NodeTraits, traits_of
from nrt_operator.scheduling.pod_info import PodInfo, pod_info
from nrt_operator.scheduling.reservation import Cause, Reservation, nomination_of
from nrt_operator.scheduling.zone_bounds import ZoneSupply
from nrt_operator.service.clock import Clock

LONGEST_WATCH_LAG = 30.0
"""A pod that the cache has not shown for so long after the scheduler sent it has been deleted."""
_PER_PAGE = 200
_LONGEST_EVICTION = 15.0
_USUAL_AGENT_DELAY = 0.5
"""An agent that works has published the end of a pod by then."""


class Assumed(NamedTuple):
    """A pod whose Binding or eviction is on its way, and not shown by the watch yet."""

    pod: PodInfo
    since: float


@dataclass(slots=True)
class _Entry:
    pods: dict[str, PodInfo] = field(default_factory=dict)
    """By UID, those that are bound or assumed there, in the order in which we learned of them."""
    unreported_since: dict[str, float] = field(default_factory=dict)
    node: NodeInfo | None = None
    """Without its reservations. None until it is needed."""
    supply: ZoneSupply | None = None


def _traits(body: Json) -> NodeTraits:
    return traits_of(body, body["metadata"]["name"])


class Cache(Mapping[str, NodeInfo]):
    """Gives the `NodeInfo` for any name, and iterates over the nodes that have an object.

    `on_node` is called with a node whose object, labels or pods have changed, and `on_release` with one that has lost a
    reservation or a pod. `on_pod` gets a pod's old and new state.
    A node is overdue when its object has not counted a bound pod for `patience` seconds.
    """

    def __init__(
        self,
        patience: float,
        clock: Clock,
        on_node: Callable[[str], None],
        on_release: Callable[[str], None],
        on_pod: Callable[[PodInfo | None, PodInfo | None], None],
    ) -> None:
        self._patience, self._clock, self._on_node, self._on_pod = patience, clock, on_node, on_pod
        self._on_release = on_release
        self.nodes = Informer(NODES, _traits, lambda name, *_: self._rebuild(name))
        self.objects = Informer(topologies(names.VERSIONS[0]), read_report, lambda name, *_: self._rebuild(name))
        self.pods = Informer(PODS, pod_info, self._pod_changed)
        self.objects.page_size = self.pods.page_size = _PER_PAGE
        self.assumed: dict[str, Assumed] = {}
        """By UID, the oldest first."""
        self.reserved: dict[str, dict[tuple[str, Cause], Reservation]] = {}
        """By node, and then by the pod's UID and the cause."""
        self._bindings = self._repelling_bindings = 0
        self._entries: dict[str, _Entry] = {}
        self._with_unreported: set[str] = set()
        self._freed_at: dict[str, float] = {}
        self._priorities: Counter[int] = Counter()
        """Of the bound pods."""
        self._about_to_leave: dict[str, Assumed] = {}
        """By UID, the victims that the watch does not show as terminating yet."""
        self._events: dict[str, asyncio.Event] = {}

    def __getitem__(self, name: str) -> NodeInfo:
        """The node as a newcomer will find it."""
        return self._with_reservations(name, set(Cause))

    def __iter__(self) -> Iterator[str]:
        return iter(self.objects.items)

    def __len__(self) -> int:
        return len(self.objects.items)

    def at_binding(self, name: str) -> NodeInfo:
        """The node for the pod whose turn it is in `bind`, which goes before the others that wait there."""
        return self._with_reservations(name, set(Cause) - {Cause.BINDING})

    def supply(self, name: str) -> ZoneSupply:
        """An upper bound of the node's room, which is far quicker to check than a verdict."""
        if (entry := self._entries.get(name)) and entry.supply:
            return entry.supply
        usage = self._unreserved(name).usage
        supply = ZoneSupply.of(usage.state) if usage else ZoneSupply()
        if entry := self._entries.get(name):
            entry.supply = supply
        return supply

    def unbound(self, pod: PodInfo) -> PodInfo | None:
        """The pod as it is now, unless it has been bound or deleted."""
        current = self.pods.items.get(str(pod.key))
        return current if current and current.uid == pod.uid and not current.node else None

    def bindings_that_concern(self, pod: PodInfo) -> int:
        """How many pods have been bound so far that could turn one of the scheduler's other rules against this one."""
        return self._bindings if pod.has_other_rules else self._repelling_bindings

    def has_starting_group(self, name: str) -> bool:
        """It builds no `NodeInfo` for a node without reservations."""
        return name in self.reserved and self[name].has_starting_group

    def has_pods_below(self, priority: int) -> bool:
        return any(count and each < priority for each, count in self._priorities.items())

    def expect_to_leave(self, victims: Iterable[PodInfo]) -> None:
        """Takes the pods for terminating until the watch has had time to show that."""
        for pod in victims:
            self._about_to_leave[pod.uid] = Assumed(pod, self._clock.now())
            self._rebuild(str(pod.node))

    def just_freed(self) -> dict[str, float]:
        """The nodes on which a pod has just ended, each with the seconds within which its object should show that."""
        left = {name: at + _USUAL_AGENT_DELAY - self._clock.now() for name, at in self._freed_at.items()}
        return {name: seconds for name, seconds in left.items() if seconds > 0}

    def next_change(self, name: str) -> asyncio.Event:
        return self._events.setdefault(name, asyncio.Event())

    def reserve(self, name: str, reservation: Reservation) -> None:
        self.reserved.setdefault(name, {})[reservation.pod.uid, reservation.cause] = reservation

    def release(self, name: str, uid: str, cause: Cause) -> None:
        if self.reserved.get(name, {}).pop((uid, cause), None):
            if not self.reserved[name]:
                del self.reserved[name]
            self._notify(name)
            self._on_release(name)

    def may_have_room(self, name: str) -> None:
        """Has the waiting pods look at the node again."""
        self._on_release(name)

    def assume(self, name: str, pod: PodInfo) -> None:
        """Counts the pod on the node from now on, since its Binding may land at any moment."""
        if (earlier := self.assumed.get(pod.uid)) and earlier.pod.node != name:
            self.forget(pod.uid)
        if pod.uid not in (pods := self._entry(name).pods):
            pods[pod.uid] = bound = pod._replace(node=name)
            self.assumed[pod.uid] = Assumed(bound, self._clock.now())
            self._rebuild(name)

    def forget(self, uid: str) -> None:
        """Takes back `assume`."""
        if assumed := self.assumed.pop(uid, None):
            name = str(assumed.pod.node)
            del self._entries[name].pods[uid]
            self._rebuild(name)

    def expire(self) -> None:
        """Applies what time alone changes."""
        now = self._clock.now()
        self._freed_at = {name: at for name, at in self._freed_at.items() if now < at + _USUAL_AGENT_DELAY}
        for name, reservations in list(self.reserved.items()):
            for each in [each for each in reservations.values() if each.expires <= now]:
                self.release(name, each.pod.uid, each.cause)
        for pod, since in list(self._about_to_leave.values()):
            if now > since + _LONGEST_EVICTION:
                del self._about_to_leave[pod.uid]
                self._rebuild(str(pod.node))
        trailing, self._with_unreported = self._with_unreported, set()
        for name in trailing:
            self._rebuild(name)
            self._unreserved(name)

    def _with_reservations(self, name: str, causes: set[Cause]) -> NodeInfo:
        node = self._unreserved(name)
        if name not in self.reserved:
            return node
        return node.with_reservations(each for each in self.reserved[name].values() if each.cause in causes)

    def _unreserved(self, name: str) -> NodeInfo:
        report = self.objects.items.get(name, NO_REPORT)
        if report is NO_REPORT and name not in self._entries:
            return replace(NodeInfo.reported(name, report, self.nodes.items.get(name)), has_all_pods=True)
        entry = self._entry(name)
        if entry.node is None:
            pods = [
                pod._replace(terminating=True) if uid in self._about_to_leave else pod
                for uid, pod in entry.pods.items()
            ]
            reported = NodeInfo.reported(name, report, self.nodes.items.get(name))
            entry.node = node = reported.with_bound_pods(pods, time.time())
            now = self._clock.now()
            entry.unreported_since = {pod.uid: entry.unreported_since.get(pod.uid, now) for pod in node.unreported}
            if node.unreported:
                self._with_unreported.add(name)
                entry.node = replace(node, is_overdue=now >= min(entry.unreported_since.values()) + self._patience)
        return entry.node

    def _entry(self, name: str) -> _Entry:
        return self._entries.get(name) or self._entries.setdefault(name, _Entry())

    def _rebuild(self, name: str, *, verdicts_stay: bool = False) -> None:
        if entry := self._entries.get(name):
            entry.node = None
            entry.supply = entry.supply if verdicts_stay else None
            if not entry.pods and name not in self.objects.items:
                del self._entries[name]
        if not verdicts_stay:
            self._changed(name)

    def _changed(self, name: str) -> None:
        self._notify(name)
        self._on_node(name)

    def _notify(self, name: str) -> None:
        if event := self._events.pop(name, None):
            event.set()

    def _pod_changed(self, key: str, old: PodInfo | None, new: PodInfo | None) -> None:
        if old and new and old.uid != new.uid:
            self._pod_changed(key, old, None)
            old = None
        pod = new or old
        assert pod
        self._on_pod(old, new)
        if new is None or new.node:
            self.forget(pod.uid)
        if old and old.nominated_node:
            self.release(old.nominated_node, old.uid, Cause.NOMINATION)
        if new and new.nominated_node and (reservation := nomination_of(new)):
            self.reserve(new.nominated_node, reservation)
        self._priorities.subtract([old.priority] if old and old.node else [])
        self._priorities.update([new.priority] if new and new.node else [])
        if new and new.node and not (old and old.node):
            self._bindings += 1
            self._repelling_bindings += bool(new.repelled_pods)
        if pod.node:
            self._bound_pod_changed(pod.node, pod, was_live=bool(old and not old.finished), is_gone=new is None)

    def _bound_pod_changed(self, name: str, pod: PodInfo, *, was_live: bool, is_gone: bool) -> None:
        if is_gone:
            self._entry(name).pods.pop(pod.uid, None)
        else:
            self._entry(name).pods[pod.uid] = pod
        if pod.may_pin and was_live and (is_gone or pod.finished):
            self._freed_at[name] = self._clock.now()
        # Without `countedPods` the fingerprint decides, and that covers all pods.
        has_counted_pods = self.objects.items.get(name, NO_REPORT).counted_pods is not None
        self._rebuild(name, verdicts_stay=has_counted_pods and not pod.may_pin)
        if was_live and (is_gone or pod.finished):
            self._on_release(name)
