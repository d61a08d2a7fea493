"""The extender's copy of the cluster: each node's object and pods, with the bindings that the watch has yet to show."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from nrt_operator.cluster.informer import Informer
from nrt_operator.cluster.kinds import PODS, topologies
from nrt_operator.extender.node_view import NodeView, view_of
from nrt_operator.extender.records import NO_OBJECT, ObjectRecord, PodRecord, object_record, pod_record
from nrt_operator.nrt import names
from nrt_operator.nrt.counted_pods import pod_hash
from nrt_operator.service.clock import Clock

_PER_PAGE = 200


@dataclass(slots=True)
class NodeEntry:
    """The pods of one node, by UID."""

    pods: dict[str, PodRecord] = field(default_factory=dict)
    """Those that are bound there, in the order in which we learned of them."""
    queued: dict[str, PodRecord] = field(default_factory=dict)
    nominated: dict[str, PodRecord] = field(default_factory=dict)
    uncounted_since: dict[str, float] = field(default_factory=dict)
    ended_at: dict[str, float] = field(default_factory=dict)
    """By the pod's hash, until the object drops the pod or is overdue."""
    view: NodeView | None = None


class Cache:
    """Joins the informers by node. An object is overdue when it has trailed the node's pods for `patience` seconds.

    `on_node` is called with a node whose verdicts may have changed, and `on_pod` with a pod's old and new state.
    """

    def __init__(
        self,
        patience: float,
        clock: Clock,
        on_node: Callable[[str], None],
        on_pod: Callable[[PodRecord | None, PodRecord | None], None],
    ) -> None:
        self._patience, self._clock, self._on_node, self._on_pod = patience, clock, on_node, on_pod
        self.objects = Informer(topologies(names.VERSIONS[0]), object_record, lambda name, *_: self.changed(name))
        self.pods = Informer(PODS, pod_record, self._pod_changed)
        self.objects.page_size = self.pods.page_size = _PER_PAGE
        self._nodes: dict[str, NodeEntry] = {}
        self._trailing: set[str] = set()
        self._events: dict[str, asyncio.Event] = {}
        self.assumed: dict[str, tuple[PodRecord, float]] = {}
        """By UID, the pods that we have bound and the informer does not show as bound, each with when that was."""
        self.with_nominated: set[str] = set()

    def record(self, name: str) -> ObjectRecord:
        return self.objects.items.get(name, NO_OBJECT)

    def view(self, name: str) -> NodeView | None:
        """None if the node's object cannot be used."""
        if (record := self.record(name)).state is None:
            return None
        entry = self._entry(name)
        if entry.view is None:
            now = self._clock.now()
            entry.ended_at = {key: at for key, at in entry.ended_at.items() if now < at + self._patience}
            entry.view = view = view_of(
                record, entry.pods.values(), [*entry.queued.values()], entry.ended_at.keys(), time.time()
            )
            assert view
            entry.uncounted_since = {pod.uid: entry.uncounted_since.get(pod.uid, now) for pod in view.uncounted}
            if view.uncounted or view.departed:
                self._trailing.add(name)
        return entry.view

    def is_overdue(self, name: str) -> bool:
        """Whether a pod in the node's latest view has been uncounted for too long."""
        since = self._entry(name).uncounted_since.values()
        return any(self._clock.now() >= at + self._patience for at in since)

    def nominated(self, name: str, pod: PodRecord) -> list[PodRecord]:
        """The pods that have preempted others on the node, and whose room this pod must leave free."""
        others = self._nodes[name].nominated.values() if name in self.with_nominated else ()
        return [other for other in others if other.priority >= pod.priority and other.uid != pod.uid]

    def look_again(self) -> None:
        """Renews the views that time alone can change."""
        trailing, self._trailing = self._trailing, set()
        for name in trailing:
            self.changed(name)
            self.view(name)

    def next_change(self, name: str) -> asyncio.Event:
        return self._events.setdefault(name, asyncio.Event())

    def changed(self, name: str) -> None:
        if entry := self._nodes.get(name):
            entry.view = None
            (self.with_nominated.add if entry.nominated else self.with_nominated.discard)(name)
            if not (entry.pods or entry.queued or entry.nominated or name in self.objects.items):
                del self._nodes[name]
        if event := self._events.pop(name, None):
            event.set()
        self._on_node(name)

    def enqueue(self, name: str, pod: PodRecord) -> None:
        self._entry(name).queued[pod.uid] = pod
        self.changed(name)

    def dequeue(self, name: str, pod: PodRecord) -> None:
        if self._entry(name).queued.pop(pod.uid, None):
            self.changed(name)

    def assume(self, name: str, pod: PodRecord) -> None:
        """Counts the pod on the node from now on, since its binding may land at any moment."""
        self.forget(pod.uid)
        entry = self._entry(name)
        if pod.uid not in entry.pods:
            entry.pods[pod.uid] = bound = pod._replace(node=name)
            self.assumed[pod.uid] = bound, self._clock.now()
        entry.queued.pop(pod.uid, None)
        self.changed(name)

    def forget(self, uid: str) -> None:
        """Takes back `assume`."""
        if assumed := self.assumed.pop(uid, None):
            name = str(assumed[0].node)
            del self._nodes[name].pods[uid]
            self.changed(name)

    def _entry(self, name: str) -> NodeEntry:
        return self._nodes.get(name) or self._nodes.setdefault(name, NodeEntry())

    def _pod_changed(self, _key: str, old: PodRecord | None, new: PodRecord | None) -> None:
        if old and new and old.uid != new.uid:
            self._pod_changed(_key, old, None)
            old = None
        pod = new or old
        assert pod
        self._on_pod(old, new)
        if new is None or new.node:
            self.forget(pod.uid)
        if old and old.shape and old.nominated_node:
            self._entry(old.nominated_node).nominated.pop(old.uid, None)
            self.changed(old.nominated_node)
        if new and new.shape and new.nominated_node:
            self._entry(new.nominated_node).nominated[new.uid] = new
            self.changed(new.nominated_node)
        if pod.node:
            self._bound_pod_changed(pod.node, pod, was_live=bool(old and not old.finished), is_gone=new is None)

    def _bound_pod_changed(self, name: str, pod: PodRecord, *, was_live: bool, is_gone: bool) -> None:
        entry = self._entry(name)
        if is_gone:
            entry.pods.pop(pod.uid, None)
        else:
            entry.pods[pod.uid] = pod
        if pod.shape and was_live and (is_gone or pod.finished) and self.record(name).state:
            entry.ended_at[pod_hash(pod.uid)] = self._clock.now()
            self._trailing.add(name)
        if pod.shape or self.record(name).counted_pods is None:  # a fingerprint covers all pods
            self.changed(name)
