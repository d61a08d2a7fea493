"""All that the accounting knows of a node at one moment."""

from dataclasses import dataclass, field

from nrt_operator.model.kubelet import DeviceZones, KubeletView
from nrt_operator.model.machine import Machine
from nrt_operator.model.node import Node
from nrt_operator.model.pod import Pod, PodName


@dataclass(frozen=True)
class Inputs:
    machine: Machine
    kubelet: KubeletView
    node: Node | None = None
    """None, with no pods, where there is no cluster to ask."""
    pods: tuple[Pod, ...] = ()
    """The node's pods as the API showed them before the kubelet was read."""
    earlier_devices: DeviceZones = field(default_factory=dict)
    """From the last ledger: the kubelet stops naming a device that turns unhealthy."""
    ended: frozenset[PodName] = frozenset()
    """Deleted pods that the kubelet is done with, though the API does not show that yet."""

    @property
    def pod_level_managers(self) -> bool:
        return self.kubelet.config.pod_level_managers(self.node.kubelet_minor if self.node else None)
