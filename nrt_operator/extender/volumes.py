"""Reserves a pod's room before kube-scheduler ties the pod's volumes or devices to a node.

kube-scheduler does that before it calls `bind`, and a tie can be for good. `filter` does not learn which node is
chosen. So it holds room on all the nodes that it passes, until a claim or `bind` shows the choice a moment later.
"""

import asyncio
from collections.abc import Collection, Iterable
from typing import NamedTuple

from nrt_operator.cluster.informer import Informer
from nrt_operator.cluster.kinds import PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES
from nrt_operator.extender.cache import Cache
from nrt_operator.model.schema import Json
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.reservation import Cause, Reservation
from nrt_operator.scheduling.volumes import Volume, claimed_volume
from nrt_operator.service.clock import Clock

_USUAL_CHOICE = 0.5
"""Other pods wait for this long after `filter`, so that room which will not be used does not turn them away."""
_LONGEST_CHOICE = 15.0
_USUAL_PROVISIONING = 20.0
_AFTER_RESTART = 60.0
"""For a pod whose volumes are ready. It may have been on its way, or may have waited for long."""
_LONGEST_PROVISIONING = 630.0
"""kube-scheduler waits ten minutes for a volume."""


class _Claim(NamedTuple):
    is_bound: bool
    selected_node: str | None
    """Where the scheduler has asked for its volume to be made."""


class _Hold(NamedTuple):
    pod: PodInfo
    nodes: frozenset[str]
    since: float
    is_tied: bool
    """Whether a claim has shown the choice."""
    expires: float


def _claim(body: Json) -> _Claim:
    annotations = body["metadata"].get("annotations") or {}
    is_bound = bool(body["spec"].get("volumeName")) and "pv.kubernetes.io/bind-completed" in annotations
    return _Claim(is_bound, None if is_bound else annotations.get("volume.kubernetes.io/selected-node"))


class VolumeHolds:
    """A standby follows the claims too, so the holds of tied pods outlast a change of leader."""

    def __init__(self, cache: Cache, clock: Clock) -> None:
        self._cache, self._clock = cache, clock
        self.claims = Informer(PERSISTENT_VOLUME_CLAIMS, _claim, lambda key, *_: self._claim_changed(key))
        self.volumes = Informer(PERSISTENT_VOLUMES, claimed_volume, self._volume_changed)
        self._volume_of: dict[str, Volume] = {}
        self._users: dict[str, dict[str, PodInfo]] = {}
        """By claim and then by UID, the unbound pods that pin something."""
        self._holds: dict[str, _Hold] = {}
        self._slow: set[str] = set()
        self._narrowed = asyncio.Event()

    @property
    def has_open_choice(self) -> bool:
        """Whether room is held that will not all be used. A refusal is then no ground for an eviction or a new node."""
        return any(len(hold.nodes) > 1 for hold in self._holds.values())

    def with_volumes(self, pod: PodInfo) -> PodInfo:
        """The pod with the nodes that can use its volumes."""
        volumes = (self._volume_of[key] for key in pod.volume_claims if key in self._volume_of)
        return pod._replace(volume_selections=tuple(each.selection for each in volumes if each.selection))

    def will_be_tied(self, pod: PodInfo) -> bool:
        return pod.has_device_claims or not all(map(self._is_bound, pod.volume_claims))

    async def wait_for_choices(self, pod: PodInfo) -> None:
        """Waits briefly until the nodes of the pods before this one are known."""
        while True:
            opened = [hold.since for uid, hold in self._holds.items() if len(hold.nodes) > 1 and uid != pod.uid]
            if not opened or (seconds := max(opened) + _USUAL_CHOICE - self._clock.now()) <= 0:
                return
            self._narrowed.clear()
            if not await self._clock.wait_for(self._narrowed, seconds):
                return

    def offered(self, pod: PodInfo, nodes: Collection[str]) -> None:
        """Call with the nodes that `filter` passes, before anything can change."""
        hold, will_be_tied = self._holds.get(pod.uid), self.will_be_tied(pod)
        if will_be_tied and len(tie := self._tie(pod, nodes) or ()) == 1 and set(tie) <= set(nodes):
            self._hold(pod, tie, is_tied=True)  # the scheduler waits anew for the volume, and no claim will change
        elif not (hold and hold.is_tied and hold.nodes.issuperset(nodes)):
            self._hold(pod, nodes if will_be_tied else (), is_tied=False)

    def chosen(self, pod: PodInfo, node: str) -> None:
        """Call when the scheduler asks for the binding. The hold lasts through its retries."""
        if pod.uid in self._holds:
            self._hold(pod, [node], is_tied=bool(pod.volume_claims))

    def pod_changed(self, old: PodInfo | None, new: PodInfo | None) -> None:
        for claim in old.volume_claims if old else ():
            assert old
            if self._users.get(claim, {}).pop(old.uid, None) and not self._users[claim]:
                del self._users[claim]
        if new and new.may_pin and not (new.node or new.terminating or new.is_gated):
            for claim in new.volume_claims:
                self._users.setdefault(claim, {})[new.uid] = new
                if old is None and new.uid in self._holds:  # the claim's change may have come first
                    self._claim_changed(claim)
        elif old:
            self._hold(old, (), is_tied=False)

    def restore(self) -> None:
        """After a start, holds the room of the pods that are tied to one node."""
        for pod in {pod.uid: pod for users in self._users.values() for pod in users.values()}.values():
            if len(nodes := self._tie(pod, self._cache) or ()) == 1 and not self._is_outranked(pod, *nodes):
                self._hold(pod, nodes, is_tied=True, seconds=None if self.will_be_tied(pod) else _AFTER_RESTART)

    def outranked_by(self, pod: PodInfo, node: NodeInfo) -> set[str]:
        """The UIDs of the pods of lower priority whose volumes are so slow that this pod may preempt their room."""
        holds = (self._holds.get(each.pod.uid) for each in node.reservations if each.cause == Cause.VOLUMES)
        return {
            hold.pod.uid for hold in holds if hold and hold.pod.uid in self._slow and hold.pod.priority < pod.priority
        }

    def cancel(self, uids: Iterable[str]) -> None:
        for uid in uids:
            self._hold(self._holds[uid].pod, (), is_tied=False)

    def expire(self) -> None:
        for uid, hold in self._holds.items():
            if hold.is_tied and uid not in self._slow and self._clock.now() > hold.since + _USUAL_PROVISIONING:
                self._slow.add(uid)
                for name in hold.nodes:
                    self._cache.may_have_room(name)
        for hold in [hold for hold in self._holds.values() if hold.expires <= self._clock.now()]:
            self._hold(hold.pod, (), is_tied=False)

    def _is_outranked(self, pod: PodInfo, name: str) -> bool:
        """Whether the node's room may be meant for a preemptor of higher priority."""
        node = self._cache[name]
        nominated = (each.pod for each in node.reservations if each.cause >= Cause.PREEMPTION)
        return any(each.priority > pod.priority for each in nominated) or any(each.was_preempted for each in node.pods)

    def _is_bound(self, claim: str) -> bool:
        return claim in self.claims.items and self.claims.items[claim].is_bound

    def _volume_changed(self, _key: str, old: Volume | None, new: Volume | None) -> None:
        if old and self._volume_of.get(old.claim) == old:
            del self._volume_of[old.claim]
        if new:
            self._volume_of[new.claim] = new
            self._claim_changed(new.claim)

    def _claim_changed(self, key: str) -> None:
        for pod in self._users.get(key, {}).values():
            hold = self._holds.get(pod.uid)
            # Of several pods that share a claim, only `filter` knows which one is on its way.
            if hold is None and (self._is_bound(key) or len(self._users[key]) > 1):
                continue
            nodes = self._tie(pod, hold.nodes if hold else self._cache)
            is_settled = all(self._is_bound(claim) or claim in self._volume_of for claim in pod.volume_claims)
            if nodes is None:
                # Its volumes can be used from any node, or the provisioner has given up.
                if hold and not pod.has_device_claims and (is_settled or hold.is_tied):
                    self._hold(pod, (), is_tied=False)
            elif hold or len(nodes) == 1:
                self._hold(pod, nodes, is_tied=True)

    def _tie(self, pod: PodInfo, candidates: Iterable[str]) -> frozenset[str] | None:
        """The nodes to which the pod's volumes confine it, or None if they do not."""
        claims = [self.claims.items[key] for key in pod.volume_claims if key in self.claims.items]
        if selected := next((claim.selected_node for claim in claims if claim.selected_node), None):
            return frozenset([selected])
        volumes = [self._volume_of[key] for key in pod.volume_claims if key in self._volume_of]
        if not (selections := [each.selection for each in volumes if each.selection]):
            return None
        traits = self._cache.nodes.items
        return frozenset(
            name for name in candidates if not any(each.obstacle(name, traits.get(name)) for each in selections)
        )

    def _hold(self, pod: PodInfo, nodes: Collection[str], *, is_tied: bool, seconds: float | None = None) -> None:
        """Replaces the pod's hold. With no nodes, it ends it."""
        old = self._holds.pop(pod.uid, None)
        since = old.since if old and is_tied and len(nodes) > 1 else self._clock.now()
        seconds = seconds or (_LONGEST_PROVISIONING if is_tied and len(nodes) == 1 else _LONGEST_CHOICE)
        new = _Hold(pod, frozenset(nodes), since, is_tied, since + seconds)
        if nodes:
            self._holds[pod.uid] = new
        else:
            self._slow.discard(pod.uid)
        reservation = Reservation(pod, Cause.VOLUMES, new.expires)
        for name in new.nodes:
            self._cache.reserve(name, reservation)
        for name in old.nodes - new.nodes if old else ():
            self._cache.release(name, pod.uid, Cause.VOLUMES)
        if old:
            self._narrowed.set()
