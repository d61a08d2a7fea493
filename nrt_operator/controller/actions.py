"""Every write of the controller but its Lease's. Each is made only by the leader, and none in a dry run."""

import asyncio
import logging
from collections.abc import Callable

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.events import Event, post_event
from nrt_operator.cluster.informer import Informer
from nrt_operator.cluster.kinds import NODES
from nrt_operator.cluster.leases import micro_time
from nrt_operator.controller.metrics import ControllerMetrics
from nrt_operator.controller.records import Flag, ObjectRecord
from nrt_operator.errors import NrtError
from nrt_operator.model.schema import Json
from nrt_operator.nrt import names
from nrt_operator.service.health import Health
from nrt_operator.service.pacing import TokenBucket

log = logging.getLogger(__name__)


class Actions:
    """Makes the controller's writes, at a bounded rate."""

    def __init__(
        self,
        cluster: Cluster,
        health: Health,
        metrics: ControllerMetrics,
        objects: Informer[ObjectRecord],
        leading: Callable[[], bool],
        *,
        dry_run: bool,
    ) -> None:
        self._cluster, self._health, self._metrics, self._objects = cluster, health, metrics, objects
        self._leading, self._dry_run = leading, dry_run
        self._writes = TokenBucket(burst=100, interval=0.05)
        self._told: dict[str, set[str]] = {}
        self._announced: dict[str, str | None] = {}
        """The problem of each object's last Event: a publisher that wipes the label must not cause another."""

    def forget(self, name: str) -> None:
        self._told.pop(name, None)
        self._announced.pop(name, None)

    async def set_flag(self, record: ObjectRecord, flag: Flag) -> None:
        if not flag.problem:
            self._announced.pop(record.name, None)
        # The API server refuses an object with too much in its annotations, but the label and the Event need none.
        fits = len((flag.reasons or "").encode()) <= record.room_for_reasons
        stored = flag if fits else flag._replace(reasons=None)
        if stored == record.flag:
            return
        verb = f"label {record.name} {flag.problem}" if flag.problem else f"clear the label of {record.name}"
        if not await self._may(record.name, verb):
            return
        metadata = {
            "resourceVersion": record.version,
            "labels": {names.PROBLEM_LABEL: flag.problem},
            "annotations": {names.REASONS_ANNOTATION: stored.reasons},
        }
        await self._patch(record, metadata)
        if not flag.problem:
            log.info("%s is valid again", record.name)
        elif flag.problem not in (record.flag.problem, self._announced.get(record.name)):
            self._announced[record.name] = flag.problem
            log.warning("%s is %s: %s", record.name, flag.problem, flag.reasons)
            await self._post(record, flag)

    async def delete(self, record: ObjectRecord, reason: str, why: str) -> None:
        """The preconditions spare an object that was made anew, adopted or published again in the meantime."""
        if await self._may(record.name, f"delete {record.name}: {why}"):
            preconditions = {"uid": record.uid, "resourceVersion": record.version}
            await self._cluster.delete(self._objects.kind.path(record.name), preconditions)
            self._objects.discard(record.name, record)
            self._metrics.collected.labels(reason).inc()
            log.info("deleted %s: %s", record.name, why)

    async def lift_taint(self, record: ObjectRecord, key: str) -> None:
        if not await self._may(record.name, f"lift the taint {key} from {record.name}"):
            return
        node = await self._cluster.get(NODES.path(record.name))
        if node is None or node["metadata"]["uid"] != record.owner_uid:
            return
        taints = node["spec"].get("taints", [])
        kept = [taint for taint in taints if taint["key"] != key]
        if kept != taints:
            # The list is replaced whole, so without the version a taint added just now would be lost.
            patch = {"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": kept}}
            await self._cluster.patch(NODES.path(record.name), patch)
            self._metrics.taints_lifted.inc()
            log.info("lifted the taint %s from %s", key, record.name)

    async def wake_scheduler(self, record: ObjectRecord) -> None:
        if await self._may(record.name, f"wake the scheduler through {record.name}"):
            await self._patch(record, {"annotations": {names.WAKE_ANNOTATION: micro_time()}})
            self._metrics.wakeups.inc()
            log.debug("woke the scheduler through %s", record.name)

    async def _may(self, name: str, action: str) -> bool:
        if self._dry_run:
            if action not in (told := self._told.setdefault(name, set())):
                told.add(action)
                log.info("dry run: would %s", action)
            return False
        await asyncio.sleep(self._writes.wait())
        self._writes.spend()
        return self._leading()

    async def _patch(self, record: ObjectRecord, metadata: Json) -> None:
        self._objects.apply(await self._cluster.patch(self._objects.kind.path(record.name), {"metadata": metadata}))

    async def _post(self, record: ObjectRecord, flag: Flag) -> None:
        about = {"apiVersion": self._objects.kind.api_version, "kind": names.KIND, "name": record.name}
        event = Event(about | {"uid": record.uid}, str(flag.problem).capitalize(), str(flag.reasons), record.version)
        try:
            await post_event(self._cluster, event, {"component": names.CONTROLLER_MANAGER})
        except NrtError as error:
            self._metrics.errors.inc()
            self._health.warn("Events", f"an Event was not posted: {error}")
        else:
            self._health.clear("Events")
