"""The controller's two loops. Watches and sweeps only mark names; a replica that stands by just keeps its informers."""

import asyncio
import logging
import time
from typing import NoReturn

from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.credentials import pod_namespace
from nrt_operator.cluster.errors import ApiError
from nrt_operator.controller.actions import Actions
from nrt_operator.controller.informers import ClusterInformers
from nrt_operator.controller.metrics import ClusterCounts, ControllerMetrics
from nrt_operator.controller.reconcile import Reconciler
from nrt_operator.controller.records import NodeRecord, ObjectRecord, WaitingPod
from nrt_operator.controller.wakeup import WakeSchedule, wake_target
from nrt_operator.errors import NrtError
from nrt_operator.service.clock import REAL_CLOCK
from nrt_operator.service.election import Election
from nrt_operator.service.health import Health
from nrt_operator.service.pacing import Backoff
from nrt_operator.service.work_queue import WorkQueue
from nrt_operator.settings.controller import ControllerSettings

log = logging.getLogger(__name__)

_LONGEST_SLEEP = 10.0
_WRITE_FOR = 1.0
"""A long queue of writes must not hold up the sweeps, which alone tell that agents are back."""


class Controller:
    """Flags invalid and stale objects, deletes orphans, lifts startup taints, and wakes the upstream scheduler."""

    def __init__(self, settings: ControllerSettings, cluster: Cluster, health: Health) -> None:
        self._settings, self._health = settings, health
        self.namespace = settings.namespace or pod_namespace()
        self._work, self._wake = asyncio.Event(), asyncio.Event()
        self._queue, self._schedule = WorkQueue(), WakeSchedule()
        self._informers = informers = ClusterInformers(
            settings, cluster, health, self._work.set, self._on_object, self._on_node, self._on_pod
        )
        self.reflectors = informers.reflectors
        # A dry run that took the Lease would put the real controller out of work.
        self.election = None if settings.dry_run else Election(cluster, health, self.namespace, self._work.set)
        self.metrics = ControllerMetrics(self._leading, self._counts)
        self._actions = Actions(
            cluster, health, self.metrics, informers.objects, self._leading, dry_run=settings.dry_run
        )
        self._reconciler = Reconciler(settings, self.namespace, cluster, informers, self._actions)
        self._acting = False
        self._sweep_due = self._swept_at = 0.0
        self._relist_due = time.monotonic() + settings.stale_after
        self._sweep_retries = Backoff(0.5, 15)

    def _leading(self) -> bool:
        return self.election is None or self.election.leading

    def _counts(self) -> ClusterCounts | None:
        if not (self._acting and self._leading()):
            return None
        return ClusterCounts(
            objects=self._reconciler.states(),
            nodes_without_object=len(self._informers.nodes.items.keys() - self._informers.objects.items.keys()),
            agent_outage=self._reconciler.leases.outage,
            waiting_pods=len(self._informers.pods.items),
            swept_at=self._swept_at,
        )

    def _mark(self, name: str) -> None:
        if self._acting:
            self._queue.add(name)
            self._work.set()

    def _on_object(self, name: str, old: ObjectRecord | None, new: ObjectRecord | None) -> None:
        self._reconciler.object_changed(name, old, new)
        self._mark(name)
        waiting = self._informers.pods.items
        if self._acting and waiting and new and (old is None or old.content != new.content):
            self._schedule.published(old, new, waiting.values(), time.monotonic())
            self._wake.set()

    def _on_node(self, name: str, _old: NodeRecord | None, _new: NodeRecord | None) -> None:
        self._reconciler.node_changed(name)
        self._mark(name)

    def _on_pod(self, _key: str, _old: WaitingPod | None, new: WaitingPod | None) -> None:
        if new:
            self._schedule.restart(time.monotonic())
            self._wake.set()
        else:
            self._schedule.pod_left()
            if not self._informers.pods.items:
                self._schedule.stop()

    async def run(self) -> NoReturn:
        self._health.wait("lists", "the cluster has not been read yet")
        retries = Backoff(0.5, 15)
        while True:
            self._health.beat()
            self._work.clear()
            try:
                due = await self._pass() if self._informers.live else float("inf")
            except NrtError as error:
                self.metrics.errors.inc()
                self._health.fail("lists", error)
                await asyncio.sleep(max(retries.delay(), getattr(error, "retry_after", 0)))
            else:
                retries.reset()
                await REAL_CLOCK.wait_for(self._work, min(due - time.monotonic(), _LONGEST_SLEEP))

    async def _pass(self) -> float:
        """Returns when the next is due."""
        if self._acting and time.monotonic() >= self._relist_due:  # for whatever a watch has lost in silence
            self._relist_due = time.monotonic() + self._settings.stale_after
            for reflector in self.reflectors:
                reflector.request_relist()
        self._health.clear("lists")
        if not self._leading():
            self._acting = False
            self._health.clear("sweep")
            return float("inf")
        if not self._acting:
            await self._take_over()
        elif time.monotonic() >= self._sweep_due:
            await self._sweep()
        await self._work_through_queue()
        return min(self._sweep_due, self._queue.next_due)

    async def _take_over(self) -> None:
        await self._sweep()
        self._acting = True
        if self._informers.pods.items:
            self._schedule.restart(time.monotonic())
            self._wake.set()
        states = self._reconciler.states()
        counts = states.total(), len(self._informers.nodes.items), states["invalid"], states["stale"]
        log.info("first pass: %d objects, %d Nodes; %d invalid, %d stale", *counts)

    async def _sweep(self) -> None:
        leases, started = self._reconciler.leases, time.monotonic()
        try:
            await self._reconciler.sweep()
        except NrtError as error:  # the rules that need no Lease go on
            self.metrics.errors.inc()
            self._health.fail("sweep", error)
            self._sweep_due = time.monotonic() + max(self._sweep_retries.delay(), getattr(error, "retry_after", 0))
        else:
            self._health.clear("sweep")
            self._sweep_retries.reset()
            self._sweep_due, self._swept_at = started + leases.interval, time.time()
        if leases.outage:
            self._health.warn(
                "agents",
                "most agents are silent, so no object is deleted for staleness; "
                f"check that they run and keep their Leases in the namespace {self.namespace}",
            )
        else:
            self._health.clear("agents")
        if unseen := self._reconciler.leases_elsewhere:
            self._health.warn(
                "Lease namespace",
                f"some agents, such as that of {min(unseen)}, keep no Lease in the namespace {self.namespace}, so this "
                "controller does not judge their objects' staleness; give it and the agents the same --namespace",
            )
        else:
            self._health.clear("Lease namespace")
        for name in self._informers.objects.items:
            self._queue.add(name)

    async def _work_through_queue(self) -> None:
        until = time.monotonic() + _WRITE_FOR
        self._queue.add_those_due()
        while time.monotonic() < until and self._informers.live and (name := self._queue.take()):
            try:
                again = await self._reconcile(name)
            except NrtError as error:
                self.metrics.errors.inc()
                self._health.warn("writes", f"{name}: {error}")
                self._queue.failed(name)
                if isinstance(error, ApiError) and error.status in (0, 429):  # the next would fare no better
                    await asyncio.sleep(error.retry_after or 1)
            else:
                self._queue.succeeded(name)
                if again is not None:
                    self._queue.add_at(name, again)
        if not self._queue.failing:
            self._health.clear("writes")

    async def _reconcile(self, name: str) -> float | None:
        try:
            return await self._reconciler.reconcile(name)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            return time.monotonic() + 1  # by then the watch has brought what changed

    async def wake_scheduler(self) -> NoReturn:
        schedule = self._schedule
        while True:
            self._wake.clear()
            if schedule.due is None or time.monotonic() < schedule.due:
                await REAL_CLOCK.wait_for(
                    self._wake, schedule.due - time.monotonic() if schedule.due else _LONGEST_SLEEP
                )
                continue
            needed = self._acting and schedule.needs_write(time.monotonic())
            schedule.advance(time.monotonic())
            if needed and (target := wake_target(self._informers.objects.items.values())):
                try:
                    await self._actions.wake_scheduler(target)
                except NrtError as error:
                    self.metrics.errors.inc()
                    self._health.warn("wake-up", f"the scheduler was not woken: {error}")
                else:
                    self._health.clear("wake-up")
