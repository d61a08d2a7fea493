"""Gathers the accounting's inputs, and withholds them while they cannot be trusted."""

from collections.abc import Sequence
from dataclasses import replace

from nrt_operator.accounting.consistency import disputed_pods, still_starting
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.without_socket import without_socket
from nrt_operator.agent.freshness import Freshness
from nrt_operator.agent.informers import NodeInformers
from nrt_operator.agent.kubelet_settings import KubeletSettings
from nrt_operator.cluster.client import Cluster
from nrt_operator.errors import NrtError
from nrt_operator.kubelet.podresources import NoAnswerError
from nrt_operator.kubelet.reader import KubeletReader
from nrt_operator.machine.reader import MachineReader
from nrt_operator.model.kubelet import DEVICE_STATE, DeviceZones, KubeletView
from nrt_operator.model.machine import Machine
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.service.health import Health
from nrt_operator.service.watches import Watches
from nrt_operator.settings.agent import AgentSettings

_UNANSWERED_WHEN_DOWN = 2


class NotYetError(NrtError):
    """The last object is kept for a moment, though nothing is wrong."""


class Observer:
    """Reads sysfs, the kubelet and the informers into one `Inputs`. `Freshness` tells it what to read again."""

    def __init__(
        self,
        settings: AgentSettings,
        cluster: Cluster,
        informers: NodeInformers,
        watches: Watches,
        health: Health,
        freshness: Freshness,
    ) -> None:
        self._informers, self._watches, self._health, self._freshness = informers, watches, health, freshness
        self._pod_resources = settings.pod_resources
        self._machine_reader = MachineReader(settings.sysfs_root, settings.proc_root)
        self._kubelet = KubeletReader(settings)
        self._kubelet_settings = KubeletSettings(settings, cluster, health)
        self._machine: Machine | None = None
        self._once_listed: set[PodName] = set()
        self._unanswered = 0
        self._has_connected = self._is_restarting = False

    @property
    def kubelet_is_down(self) -> bool:
        """Whether it has left two readings in a row unanswered, or has restarted and cannot be believed yet."""
        return self._unanswered >= _UNANSWERED_WHEN_DOWN or self._is_restarting

    async def observe(self, earlier_devices: DeviceZones, *, at_rest: bool, urgent: bool = False) -> Inputs:
        """Takes one reading of the node, or raises `NotYetError` if it must not be published.

        An `urgent` reading is the first after a change.
        """
        unanswered, self._unanswered = self._unanswered, 0
        try:
            inputs = await self._observe(earlier_devices, at_rest, urgent)
        except NoAnswerError:
            self._unanswered = unanswered + 1
            raise
        self._is_restarting = False
        return inputs

    async def _observe(self, earlier_devices: DeviceZones, at_rest: bool, urgent: bool) -> Inputs:
        freshness = self._freshness
        await self._notice_restart()
        if not freshness.kubelet_has_answered:
            await self._kubelet.ping()
            freshness.kubelet_answered()
        starting = freshness.kubelet_is_starting
        config = await self._kubelet_settings.current(self._informers.node, starting=starting)
        if config is None:
            raise NotYetError("the kubelet has just started: it does not serve /configz yet")
        # Pods first: one that the API shows as admitted is then surely in what the kubelet says.
        node, pods, departed = self._informers.node, tuple(self._informers.pods.items.values()), freshness.just_departed
        machine = self._read_machine(at_rest)
        freshness.reading_began()
        await self._read_kubelet(at_rest, urgent)
        view = self._kubelet.view(config)
        view = replace(view, listed={pod: held for pod, held in view.listed.items() if pod not in departed})
        inputs = Inputs(machine, view, node, pods, earlier_devices, self._ended(pods, view))
        # The answers may be a new kubelet's first, which are empty.
        if not self._kubelet.keeps_its_socket and await self._notice_restart():
            raise NotYetError("the kubelet has just started")
        if not self._pod_resources:
            inputs = without_socket(inputs)
        self._report_state_files()
        if freshness.relist_is_due(disputed := disputed_pods(inputs)):  # the watch on pods may have gone silent
            self._watches.request_relist(self._informers.pods, [str(pod) for pod in disputed])
            raise NotYetError("the API server and the kubelet disagree on which pods run")
        if starting and (reason := still_starting(inputs)):
            raise NotYetError(f"the kubelet has just started: {reason}")
        freshness.kubelet_started()
        if freshness.reading_is_too_old():
            raise NotYetError("the reading took too long to be trusted")
        return inputs

    def lost_files(self, inputs: Inputs) -> list[str]:
        """The state files that exist but have never been read."""
        unread = self._kubelet.unread.items()
        return [name for name, file in unread if not file.absent and name not in inputs.kubelet.files]

    async def close(self) -> None:
        await self._kubelet.close()

    async def _notice_restart(self) -> bool:
        if restarted := await self._kubelet.reconnect():
            self._is_restarting, self._has_connected = self._has_connected, True
            self._freshness.kubelet_restarted()
            self._once_listed.clear()
            self._kubelet_settings.forget()
        return restarted

    def _ended(self, pods: Sequence[Pod], view: KubeletView) -> frozenset[PodName]:
        """The terminating pods that this kubelet process once listed, and lists no more."""
        self._once_listed = {pod.key for pod in pods if pod.key in view.listed or pod.key in self._once_listed}
        return frozenset(pod.key for pod in pods if pod.terminating) & (self._once_listed - view.listed.keys())

    def _read_machine(self, at_rest: bool) -> Machine:
        if self._machine is None or self._freshness.machine_is_due(at_rest=at_rest):
            self._machine = self._machine_reader.read()
            self._freshness.machine_read()
        return self._machine

    async def _read_kubelet(self, at_rest: bool, urgent: bool) -> None:
        kubelet, freshness = self._kubelet, self._freshness
        changed = kubelet.read_files()
        if changed or kubelet.unread or freshness.list_is_due(at_rest=at_rest) or not kubelet.is_listening():
            # Until both calls have succeeded. The device manager also writes its file when a device's health changes.
            freshness.expire_answers(allocatable=DEVICE_STATE in changed)
            if freshness.allocatable_is_due(urgent=urgent):
                await kubelet.read_allocatable()
                freshness.allocatable_read()
            await kubelet.read_list()
            freshness.list_read(files_changed=bool(changed))
        else:
            await kubelet.close()  # an open channel keeps up to 16 threads waking, which is most of the idle cost

    def _report_state_files(self) -> None:
        unread = self._kubelet.unread.values()
        if broken := [file.message for file in unread if not file.absent]:
            self._health.fail("state files", "; ".join(broken))
        elif unread:
            missing = ", ".join(self._kubelet.unread)
            self._health.warn(
                "state files",
                f"the kubelet's state files are missing ({missing}), so what init containers keep may show as free; "
                "mount the kubelet's whole directory, and check --kubelet-dir and --device-plugins-dir",
            )
        else:
            self._health.clear("state files")
