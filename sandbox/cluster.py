"""A control plane with nodes."""

from collections.abc import Sequence
from ipaddress import IPv4Address
from typing import Unpack

from sandbox.api import Json
from sandbox.control_plane import ControlPlane
from sandbox.errors import SandboxError
from sandbox.hardware import Devices, Hardware
from sandbox.kubelet_config import KubeletSettings
from sandbox.node import Node

NODE_NETWORK = IPv4Address("198.18.0.1")  # set aside for tests by RFC 2544; a kubelet refuses a loopback address


class Cluster(ControlPlane):
    """A control plane to which nodes with real kubelets can be added. It runs for the length of a `with` block."""

    def __init__(self, kubernetes: str | None = None, api_server_flags: Sequence[str] = ()) -> None:
        super().__init__(kubernetes, api_server_flags)
        self.nodes: dict[str, Node] = {}

    def __exit__(self, *_: object) -> None:
        for node in self.nodes.values():
            node.power_off()
        super().__exit__()

    def add_node(
        self,
        name: str,
        hardware: Hardware | None = None,
        *,
        devices: Devices | None = None,
        static_pods: Sequence[Json] = (),
        **settings: Unpack[KubeletSettings],
    ) -> Node:
        """Returns once the Node is Ready and shows its devices."""
        if name in self.nodes:
            raise SandboxError(f"There is a node {name} already: remove it first")
        serial, hardware = next(self._serial), hardware or Hardware()
        address, folder = str(NODE_NETWORK + serial), self.folder / f"node{serial}"
        node = self.nodes[name] = Node(self, name, address, folder, hardware, on_remove=self._forget)
        try:
            node.boot(
                self._namespace, hardware.default_devices() if devices is None else devices, static_pods, settings
            )
        except Exception:
            node.remove()
            raise
        return node

    def _forget(self, node: Node) -> None:
        if self.nodes.get(node.name) is node:
            del self.nodes[node.name]
