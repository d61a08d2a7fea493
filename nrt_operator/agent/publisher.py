"""Writes the draft to the live object when they differ, at a limited rate."""

import logging

from nrt_operator.accounting.differences import attribute_differences, available_figures, figure_differences
from nrt_operator.agent.heartbeat import Heartbeat
from nrt_operator.agent.informers import NodeInformers
from nrt_operator.agent.metrics import AgentMetrics
from nrt_operator.agent.observer import NotYetError
from nrt_operator.agent.triggers import Wakeup
from nrt_operator.agent.writer_conflict import WriterConflict, is_overwritten
from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.topologies import changes, write_topology
from nrt_operator.errors import InputError, NrtError
from nrt_operator.model.node import Node
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.nrt.attributes import KUBELET_DOWN
from nrt_operator.nrt.topology import Topology, is_ours, last_writer
from nrt_operator.service.clock import Clock
from nrt_operator.service.pacing import TokenBucket
from nrt_operator.service.watches import Watches

log = logging.getLogger(__name__)

# A pod's binding changes the attributes, and its admission the figures moments later: one write serves both.
_ATTRIBUTE_GRACE = 0.06
# A newer agent takes the Lease just after its first write.
_SUCCESSOR_GRACE = 0.3


class Publisher:
    """Writes the object. It gives way to a newer agent, and backs off from another publisher that overwrites it."""

    def __init__(
        self,
        cluster: Cluster,
        informers: NodeInformers,
        watches: Watches,
        heartbeat: Heartbeat,
        metrics: AgentMetrics,
        clock: Clock,
    ) -> None:
        self._watches, self._clock = watches, clock
        self._cluster, self._informers, self._heartbeat, self._metrics = cluster, informers, heartbeat, metrics
        # In a burst the extender binds a node's next pod only after a write has counted the one before.
        self._figure_writes = TokenBucket(burst=20, interval=0.1, clock=clock)
        self._attribute_writes = TokenBucket(burst=5, interval=0.5, clock=clock)
        self._conflict = WriterConflict(clock)
        self._last_up_to_date: Json | None = None
        """What the object held when it was last up to date."""
        self._waiting: Wakeup | None = None
        """What first called for a write that has not been made yet."""
        self._successor_check_at: float | None = None

    async def publish(self, draft: Topology, node: Node, wakeup: Wakeup) -> float | None:
        """Writes the draft if needed. Returns None once the object is up to date, else the seconds until a retry."""
        live, wanted = self._informers.live_object, draft.to_wire(self._informers.objects.kind.version)
        wanted["metadata"]["ownerReferences"] = [node.owner_reference]
        wanted["metadata"].setdefault("annotations", {})[names.LEASE_NAMESPACE_ANNOTATION] = self._heartbeat.namespace
        patch = changes(live, wanted) if live else wanted
        if not patch:
            self._last_up_to_date, self._waiting = wanted, None
            return None
        if (
            live
            and self._last_up_to_date
            and changes(live, self._last_up_to_date)
            and is_overwritten(live, self._last_up_to_date, wanted)
        ):
            self._note_overwrite(live)
        await self._yield_to_other_writers()
        self._waiting = self._waiting or wakeup
        attributes_alone = bool(self._last_up_to_date and live and _figures(live) == _figures(wanted))
        bucket = self._attribute_writes if attributes_alone else self._figure_writes
        grace = self._waiting.since + _ATTRIBUTE_GRACE - self._clock.now() if attributes_alone else 0
        if (delay := max(bucket.wait(), grace)) > 0:
            return delay
        bucket.spend()
        if not await self._write(live, wanted):
            return 0
        self._published(live, draft, self._waiting, wakeup, attributes_alone)
        self._last_up_to_date, self._waiting = wanted, None
        # The watch is muted during a write, so a change that came just after it has woken nobody.
        return None if self._informers.live_object == self._informers.written else 0

    async def mark_kubelet(self, *, down: bool) -> None:
        """Sets or removes `kubeletDown` in our live object, and changes nothing else. Call it again at each retry."""
        live = self._informers.live_object
        if not live or not is_ours(live) or self._heartbeat.successor or self._conflict.pause:
            return
        wanted = _marked(live, self._informers.objects.kind.version, down)
        if wanted is None or self._figure_writes.wait():
            return
        self._figure_writes.spend()
        self._last_up_to_date = None  # else this write would count as another's
        if await self._write(live, wanted):
            log.info("published that the kubelet is %s", "down" if down else "back")

    def _note_overwrite(self, live: Json) -> None:
        self._last_up_to_date = None
        self._metrics.overwrites.inc()
        writer = last_writer(live) or "an unknown client"
        if writer == names.AGENT_MANAGER:
            self._successor_check_at = self._clock.now() + _SUCCESSOR_GRACE
        self._conflict.overwritten_by(writer)
        if not self._conflict.pause:
            log.warning("the object was changed by %s", writer)

    async def _yield_to_other_writers(self) -> None:
        if self._successor_check_at is not None:
            if self._clock.now() < self._successor_check_at:
                raise NotYetError("another agent has written the object")
            await self._heartbeat.read_lease()
            self._successor_check_at = None
        if successor := self._heartbeat.successor:
            raise NrtError(f"a newer agent, {successor}, publishes for this node; standing by until it stops")
        if self._conflict.pause:
            raise NrtError(
                f"another publisher, {self._conflict.writer}, keeps overwriting the object, so this one backs off",
                "stop one of the two on this node, or run this one with --no-publish",
            )

    async def _write(self, live: Json | None, wanted: Json) -> bool:
        informers = self._informers
        informers.writing = True
        try:
            informers.written = await write_topology(self._cluster, informers.objects.kind, live, wanted)
            informers.objects.apply(informers.written)
        except ApiError as error:
            # Our copy is behind, or the write landed and its answer was lost.
            self._watches.request_relist(informers.objects)
            lost_race = error.status == 409 or (error.status == 404 and live is not None)
            self._metrics.writes.labels("conflict" if lost_race else "error").inc()
            if lost_race:
                return False
            self._last_up_to_date = None
            raise
        finally:
            informers.writing = False
        self._metrics.writes.labels("written").inc()
        return True

    def _published(self, old: Json | None, new: Topology, first: Wakeup, last: Wakeup, attributes_alone: bool) -> None:
        if not attributes_alone:
            self._metrics.publish_delay.observe(self._clock.now() - first.since)
        causes, changed = list(dict.fromkeys(first.causes + last.causes)), _describe(old, new)
        fields = {"causes": causes, "changes": changed}
        log.info("published %s (cause: %s)", ", ".join(changed), ", ".join(causes), extra={"fields": fields})


def _marked(live: Json, version: str, down: bool) -> Json | None:
    """The live object with `kubeletDown` set or removed. None if it says so already, or if nobody can read it."""
    try:
        topology = Topology.from_wire(live, "")
    except InputError:
        return None
    if bool(KUBELET_DOWN.get(topology.attributes)) == down:
        return None
    attributes = {name: value for name, value in topology.attributes.items() if name != KUBELET_DOWN.name}
    attributes |= KUBELET_DOWN.entry(True) if down else {}
    wanted = topology.model_copy(update={"attributes": attributes}).to_wire(version)
    wanted["metadata"]["ownerReferences"] = live["metadata"].get("ownerReferences")
    return wanted | {"zones": live["zones"]}


def _figures(body: Json) -> list[object]:
    return [body.get("topologyPolicies"), *(zone.get("resources") for zone in body.get("zones", ()))]


def _describe(old: Json | None, new: Topology) -> list[str]:
    if old is None:
        return [f"a new object with {available_figures(new)}"]
    try:
        before = Topology.from_wire(old, "")
    except InputError:
        return [f"{available_figures(new)} over an unreadable object"]
    return figure_differences(before, new) or attribute_differences(before, new) or ["its owner, zones or annotations"]
