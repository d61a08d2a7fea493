"""Gathers the accounting's inputs, and withholds them while they cannot be believed."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

from nrt_operator.accounting.consistency import arriving_pods, disputed_pods, still_starting
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.without_socket import without_socket
from nrt_operator.agent.informers import NodeInformers
from nrt_operator.agent.kubelet_settings import KubeletSettings
from nrt_operator.cluster.client import Cluster
from nrt_operator.errors import NrtError
from nrt_operator.kubelet.reader import KubeletReader
from nrt_operator.machine.reader import MachineReader
from nrt_operator.model.kubelet import DeviceZones, KubeletView
from nrt_operator.model.machine import Machine
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.service.health import Health
from nrt_operator.settings.agent import AgentSettings

LONGEST_HOLD = 10.0
_MACHINE_LIFETIME = 5.0
_LONGEST_DISPUTE = 1.0
_OLDEST_READING = 0.9


class NotYetError(NrtError):
    """The last object is held for a moment; nothing is wrong."""


class Observer:
    def __init__(self, settings: AgentSettings, cluster: Cluster, informers: NodeInformers, health: Health) -> None:
        self._informers, self._health = informers, health
        self._pod_resources = settings.pod_resources
        self._machine_reader = MachineReader(settings.sysfs_root, settings.proc_root)
        self._kubelet = KubeletReader(settings)
        self._kubelet_settings = KubeletSettings(settings, cluster, health)
        self._machine: Machine | None = None
        self._machine_read_at = 0.0
        self._connected_at = 0.0
        self._answered = self._settled = False
        self._disputed: frozenset[PodName] = frozenset()
        self._relist_at = math.inf
        self._was_slow = False
        self._once_listed: set[PodName] = set()

    async def observe(self, earlier_devices: DeviceZones, *, urgent: bool) -> Inputs:
        await self._notice_restart()
        if not self._answered:  # the hold counts from the first answer, not from a dead kubelet's socket
            await self._kubelet.ping()
            self._answered, self._connected_at = True, time.monotonic()
        starting = not self._settled and time.monotonic() < self._connected_at + LONGEST_HOLD
        config = await self._kubelet_settings.current(self._informers.node, starting=starting)
        if config is None:
            raise NotYetError("the kubelet has just started: it does not serve /configz yet")
        # Pods first: one that the API shows as admitted is then surely in what the kubelet says.
        node, pods = self._informers.node, tuple(self._informers.pods.items.values())
        departed, arriving = self._informers.just_departed, arriving_pods(pods, self._kubelet.listed)
        machine = self._read_machine(urgent, admitting=bool(arriving))
        read_at = time.monotonic()
        view = await self._kubelet.read(config, at_rest=not urgent, arriving=arriving)
        if not departed.isdisjoint(view.listed):
            view = replace(view, listed={pod: held for pod, held in view.listed.items() if pod not in departed})
        inputs = Inputs(machine, view, node, pods, earlier_devices, self._ended(pods, view))
        if await self._notice_restart():  # the answers may be a new kubelet's first, which are empty
            raise NotYetError("the kubelet has just started")
        if not self._pod_resources:
            inputs = without_socket(inputs)
        self._report_state_files()
        self._settle_disputes(inputs)
        if starting and (reason := still_starting(inputs)):
            raise NotYetError(f"the kubelet has just started: {reason}")
        self._settled = True
        # A frozen process may have slept through much. Two slow readings in a row are only a slow kubelet.
        self._was_slow = not self._was_slow and time.monotonic() - read_at > _OLDEST_READING
        if self._was_slow:
            raise NotYetError("the reading took too long to be trusted")
        return inputs

    def lost_files(self, inputs: Inputs) -> list[str]:
        """State files that are there, and have never been read."""
        unread = self._kubelet.unread.items()
        return [name for name, file in unread if not file.absent and name not in inputs.kubelet.files]

    async def close(self) -> None:
        await self._kubelet.close()

    async def _notice_restart(self) -> bool:
        if restarted := await self._kubelet.reconnect():
            self._answered = self._settled = False
            self._once_listed.clear()
            self._kubelet_settings.forget()
        return restarted

    def _ended(self, pods: Sequence[Pod], view: KubeletView) -> frozenset[PodName]:
        """Only a pod that this kubelet process has listed can be known to be gone from its list."""
        self._once_listed = {pod.key for pod in pods if pod.key in view.listed or pod.key in self._once_listed}
        return frozenset(pod.key for pod in pods if pod.terminating) & (self._once_listed - view.listed.keys())

    def _read_machine(self, urgent: bool, *, admitting: bool) -> Machine:
        """sysfs sends no events, so it is read at the timer's pace and kept off the path of a pod's admission."""
        now = time.monotonic()
        lifetime = _MACHINE_LIFETIME * (2 if admitting else 1) if urgent else 0
        if self._machine is None or now >= self._machine_read_at + lifetime:
            self._machine, self._machine_read_at = self._machine_reader.read(), now
        return self._machine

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

    def _settle_disputes(self, inputs: Inputs) -> None:
        """A lasting disagreement with the kubelet may mean that the pod watch has gone silent: list once."""
        disputed, now = disputed_pods(inputs), time.monotonic()
        if not disputed:
            self._relist_at = math.inf
        elif not disputed <= self._disputed:
            self._relist_at = min(self._relist_at, now + _LONGEST_DISPUTE)
        self._disputed = disputed
        if now >= self._relist_at:
            self._relist_at = math.inf
            self._informers.pods.doubt([str(pod) for pod in disputed])
            raise NotYetError("the API server and the kubelet disagree on which pods run")
