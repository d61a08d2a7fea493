"""The agent's one loop: read the node as it is now, and make the object say so."""

from functools import partial
from typing import Any, NoReturn

from nrt_operator.accounting.attributes import any_awaits_admission
from nrt_operator.accounting.differences import counts_same_pods
from nrt_operator.accounting.draft import draft_topology
from nrt_operator.accounting.exclusions import exclusion_warnings
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import Ledger, build_ledger
from nrt_operator.agent.comparison import Comparison
from nrt_operator.agent.events import EventQueue
from nrt_operator.agent.extensions import Extension, switched_on
from nrt_operator.agent.freshness import Freshness
from nrt_operator.agent.heartbeat import Heartbeat
from nrt_operator.agent.informers import NodeInformers
from nrt_operator.agent.metrics import AgentMetrics
from nrt_operator.agent.observer import NotYetError, Observer
from nrt_operator.agent.publisher import Publisher
from nrt_operator.agent.rejections import Rejections
from nrt_operator.agent.triggers import TIMER, Triggers, Wakeup
from nrt_operator.cluster.client import Cluster
from nrt_operator.cluster.credentials import pod_namespace
from nrt_operator.cluster.discovery import served_topologies
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.events import Event
from nrt_operator.cluster.informer import Informer
from nrt_operator.errors import NrtError
from nrt_operator.integrations.base import Host
from nrt_operator.kubelet.changes import KubeletChanges
from nrt_operator.kubelet.podresources import KubeletError
from nrt_operator.model.kubelet import DeviceZones
from nrt_operator.model.pod import Pod
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import Topology
from nrt_operator.service.clock import REAL_CLOCK, Clock
from nrt_operator.service.health import Health
from nrt_operator.service.pacing import Backoff
from nrt_operator.service.process import Shutdown
from nrt_operator.service.watches import Watches
from nrt_operator.settings.agent import AgentSettings

_TOPIC = "publishing"
_POLL_WITHOUT_INOTIFY = 0.5
_RETRY_WHEN_NOT_YET = 0.1


class Agent:
    """Keeps one node's object up to date: at each wake-up it reads the node, drafts the object and publishes it."""

    def __init__(
        self, settings: AgentSettings, cluster: Cluster, health: Health, shutdown: Shutdown, clock: Clock = REAL_CLOCK
    ) -> None:
        self._clock, self._freshness = clock, Freshness(clock)
        self._settings, self._cluster, self._health = settings, cluster, health
        self._triggers = triggers = Triggers(clock)
        self.metrics = metrics = AgentMetrics()
        self._rejections = Rejections(metrics)
        self._informers = informers = NodeInformers(settings.node_name, triggers.mark, self._pod_changed)
        self.watches = Watches(cluster, health, shutdown, self._prepare_watches, lambda: triggers.mark("watches"))
        self.events = EventQueue(cluster, health, settings.node_name)
        namespace = settings.namespace or pod_namespace()
        self.heartbeat = Heartbeat(cluster, health, namespace, settings.node_name, settings.heartbeat, clock)
        self._changes = KubeletChanges(settings, triggers.mark)
        self._observer = Observer(settings, cluster, informers, self.watches, health, self._freshness)
        self._output = (
            Comparison(informers, metrics)
            if settings.no_publish
            else Publisher(cluster, informers, self.watches, self.heartbeat, metrics, clock)
        )
        host = partial(Host, settings, cluster, metrics.registry, triggers.mark, self._post)
        self.extensions = [Extension(*on, host, health, shutdown) for on in switched_on(settings).items()]
        self._drafted: tuple[Inputs, Ledger, Topology] | None = None
        self._last_wakeup: Wakeup | None = None
        self._devices: DeviceZones = {}
        self._inherited = not settings.no_publish
        """Whether the live object is still an earlier agent's, which may have read state files that are now lost."""
        self._local_retries = Backoff(0.1, 2)
        self._api_retries = Backoff(0.2, 8)
        self._api_paused_until = 0.0
        self._next_discovery = 0.0

    async def run(self) -> NoReturn:
        self._health.wait(_TOPIC, "the first reading is not done")
        try:
            while True:
                wakeup = await self._triggers.next(self._watch_kubelet())
                self._health.beat()
                if (delay := await self._attempt(wakeup)) is not None:
                    self._triggers.again_in(delay)
        finally:
            self._changes.close()
            await self._observer.close()

    def _watch_kubelet(self) -> float:
        """Renews the watches on the kubelet's directories, and returns how long the loop may sleep."""
        period = min(self._settings.resync, self._settings.heartbeat)  # each renewal of the Lease needs a reading
        try:
            self._changes.watch()
        except NrtError as error:
            self._health.warn("inotify", error)
            return min(_POLL_WITHOUT_INOTIFY, period)
        self._health.clear("inotify")
        return period

    async def _attempt(self, wakeup: Wakeup) -> float | None:
        """Reconciles once and handles every failure. Returns the seconds after which to try again, or None."""
        if (pause := self._api_paused_until - self._clock.now()) > 0:
            return pause
        delay: float | None = None
        try:
            if self.watches.live:  # else `Watches` has said why, and will wake us
                return await self._reconcile(wakeup)
        except NotYetError as reason:
            self._health.wait(_TOPIC, str(reason))
            delay = _RETRY_WHEN_NOT_YET
        except ApiError as error:
            self._health.fail(_TOPIC, error)
            delay = max(self._api_retries.delay(), error.retry_after)
            self._api_paused_until = self._clock.now() + delay
        except NrtError as error:
            if isinstance(error, KubeletError):
                self.metrics.kubelet_errors.labels(error.call, error.code).inc()
            self._health.fail(_TOPIC, error)
            delay = self._local_retries.delay()
        self.heartbeat.confirm(None)
        return delay

    async def _reconcile(self, wakeup: Wakeup) -> float | None:
        await self._follow_crd_upgrade()
        await self.watches.refresh()
        rejected = self._rejections.unreported
        at_rest, is_new, self._last_wakeup = wakeup.causes == (TIMER,), wakeup != self._last_wakeup, wakeup
        try:
            inputs = await self._observer.observe(self._devices, at_rest=at_rest, urgent=is_new and not at_rest)
        except NrtError:
            if self._observer.kubelet_is_down:
                await self._output.mark_kubelet(down=True)
            raise
        draft = self._draft(inputs)
        lost = self._observer.lost_files(inputs) if self._inherited else ()
        live = self._informers.live_object
        # The admission of a new pod is about to write the files anew.
        if lost and live and (counts_same_pods(live, draft) or any_awaits_admission(inputs)):
            await self._output.mark_kubelet(down=False)
            raise NrtError(f"keeping the last object until {', '.join(lost)} can be read or the node's pods change")
        self._inherited = False
        assert inputs.node
        delay = await self._output.publish(draft, inputs.node, wakeup)
        for event in self._rejections.events(rejected, draft):
            self._post(event)
        if delay is None:
            self.heartbeat.confirm(None if self._settings.no_publish else inputs.node)
            self._health.clear(_TOPIC)
            self._local_retries.reset()
            self._api_retries.reset()
        return delay

    def _draft(self, inputs: Inputs) -> Topology:
        if self._drafted is None or self._drafted[0] != inputs:
            ledger = build_ledger(inputs)
            self._devices = ledger.device_zones
            self._check_exclusions(inputs)
            self._drafted = inputs, ledger, draft_topology(inputs, ledger, self._settings)
        inputs, ledger, draft = self._drafted
        for extension in self.extensions:
            draft = extension.extend(inputs, ledger, self._informers.live_object, draft)
        self.metrics.draft, self.metrics.inputs = draft, inputs
        return draft

    def _check_exclusions(self, inputs: Inputs) -> None:
        if warnings := exclusion_warnings(self._settings.excluded_resources, inputs):
            self._health.warn("exclude list", ". ".join(warnings))
        else:
            self._health.clear("exclude list")

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self._freshness.pod_changed(old, new)
        self._rejections.pod_changed(old, new)

    def _post(self, event: Event) -> None:
        if not self._settings.no_publish:
            self.events.post(event)

    async def _prepare_watches(self) -> list[Informer[Any]]:
        self._informers.objects.switch_to(await served_topologies(self._cluster, self._settings.api_version))
        self._next_discovery = self._clock.now() + self._settings.heartbeat
        return [self._informers.pods, self._informers.nodes, self._informers.objects]

    async def _follow_crd_upgrade(self) -> None:
        kind = self._informers.objects.kind
        settled = self._settings.api_version != "auto" or kind.version == names.VERSIONS[0]
        if not settled and self._clock.now() > self._next_discovery:
            self._next_discovery = self._clock.now() + self._settings.heartbeat
            if await served_topologies(self._cluster) != kind:
                self.watches.restart()
