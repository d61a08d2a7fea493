"""A real kubelet on made-up hardware."""

import json
import socket
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from signal import SIGTERM
from typing import Unpack

import yaml

from sandbox import cache
from sandbox.api import NODES, TOPOLOGIES_V1ALPHA1, Json
from sandbox.control_plane import ControlPlane
from sandbox.hardware import Device, Devices, Hardware
from sandbox.kubelet_config import STATE_FILES, KubeletSettings, kubelet_config
from sandbox.namespace import Namespace
from sandbox.place import Place
from sandbox.process import Process
from sandbox.topology import quantity
from sandbox.waiting import wait_until


class Node(Place):
    """Made by `Cluster.add_node`. Inside, `sysfs` is /sys and `kubelet_dir` is /var/lib/kubelet."""

    kubelet: Process

    def __init__(
        self,
        cluster: ControlPlane,
        name: str,
        address: str,
        folder: Path,
        hardware: Hardware,
        on_remove: Callable[["Node"], None],
    ) -> None:
        self.cluster = cluster
        self.name = name
        self.address = address
        self.hardware = hardware
        self.folder = folder
        self.sysfs = folder / "sys"
        self.kubelet_dir = folder / "kubelet"
        self.notify_file = folder / "notify"
        """Touched whenever a container starts or ends, as an OCI hook would do."""
        self.devices: Devices = {}
        self._settings: KubeletSettings = {}
        self._config: Json = {}
        self._on_remove = on_remove
        self._manifests = folder / "manifests"
        self._kubeconfig = cluster.kubeconfig_for_user(f"system:node:{name}", ["system:nodes"])

    def boot(self, parent: Namespace, devices: Devices, static_pods: Sequence[Json], settings: KubeletSettings) -> None:
        self.hardware.write(self.folder)
        self.kubelet_dir.mkdir()
        self.notify_file.touch()
        self._manifests.mkdir()
        for pod in static_pods:
            (self._manifests / f"{pod['metadata']['name']}.json").write_text(json.dumps(pod))
        self._write_devices(devices)
        self._namespace = parent.for_node(self.folder, self.name, self.address)
        arguments = cache.descriptors(), self.folder / "devices.json", self.notify_file
        self._stand_ins = self._namespace.spawn_inside("stand_ins", *arguments)
        self._stand_ins.wait_for_log("serving")
        self.start_kubelet(**settings)

    def start_kubelet(self, *, wait: bool = True, **settings: Unpack[KubeletSettings]) -> None:
        """Settings not given stay as they were. Waits until the Node is Ready and the devices are registered."""
        self._settings = self._settings | settings
        self._write_config()
        earlier_lines = len(self._stand_ins.log.splitlines())
        self.spawn_kubelet()
        if wait:
            self._wait_until_ready(earlier_lines)

    def spawn_kubelet(self) -> None:
        """Starts the kubelet on its files as they are, and does not wait."""
        self.kubelet = self._namespace.spawn_inside(
            "confine",
            "kubelet",
            "--config=/var/lib/kubelet/config.yaml",
            f"--kubeconfig={self._kubeconfig}",
            f"--hostname-override={self.name}",
            f"--node-ip={self.address}",
            "--v=2",
            *self._settings.get("flags", ()),
            name="kubelet",
        )

    def stop_kubelet(self, signal: int = SIGTERM) -> None:
        self.kubelet.stop(signal)

    def restart_kubelet(self, *, wait: bool = True, **settings: Unpack[KubeletSettings]) -> None:
        """A manager whose settings change loses its state file, as the kubelet demands."""
        self.stop_kubelet()
        self.start_kubelet(wait=wait, **settings)

    def set_devices(self, resource: str, devices: Sequence[Device] | None, *, wait: bool = True) -> None:
        """Starts or changes a resource's device plugin, or with None ends it. Waits until the Node shows that."""
        others = {name: offered for name, offered in self.devices.items() if name != resource}
        self._write_devices(others if devices is None else {**others, resource: devices})
        if wait:
            healthy = sum(device.healthy for device in devices or ())
            wait_until(lambda: self._status_shows({resource: healthy}), f"{self.name} to show {healthy} {resource}")

    def set_health(self, resource: str, ids: Collection[str], healthy: bool, *, wait: bool = True) -> None:
        changed = [replace(d, healthy=healthy) if d.id in ids else d for d in self.devices[resource]]
        self.set_devices(resource, changed, wait=wait)

    def held_devices(self, resource: str) -> set[str]:
        """The ids in the device manager's checkpoint, which may still name pods that have ended."""
        checkpoint = self.state("device-plugins/kubelet_internal_checkpoint")["Data"]
        entries = [e for e in checkpoint["PodDeviceEntries"] or () if e["ResourceName"] == resource]
        return {device for entry in entries for ids in entry["DeviceIDs"].values() for device in ids}

    def state(self, name: str) -> Json:
        """A state file, such as `memory_manager_state`."""
        return dict(json.loads((self.kubelet_dir / name).read_bytes()))

    def start_dra_driver(self, driver: str) -> Process:
        """It prepares the devices that a claim's allocation names. ResourceSlices are the caller's to create."""
        process = self._namespace.spawn_inside("dra_driver", cache.descriptors(), driver)
        process.wait_for_log("accepted by the kubelet")
        return process

    def power_off(self) -> None:
        """Kills all that runs on the node, and leaves its objects in the API."""
        if hasattr(self, "_namespace"):
            self._namespace.close()

    def remove(self) -> None:
        """Powers off, then deletes the Node with its pods, Leases, ResourceSlices and NodeResourceTopology."""
        self.power_off()
        api, on_this_node = self.cluster.api, f"fieldSelector=spec.nodeName={self.name}"
        for namespace in {pod["metadata"]["namespace"] for pod in api.items(f"/api/v1/pods?{on_this_node}")}:
            api.delete(f"/api/v1/namespaces/{namespace}/pods?{on_this_node}&gracePeriodSeconds=0")
        for lease in (item["metadata"] for item in api.items("/apis/coordination.k8s.io/v1/leases")):
            if any((owner["kind"], owner["name"]) == ("Node", self.name) for owner in lease.get("ownerReferences", ())):
                api.delete(f"/apis/coordination.k8s.io/v1/namespaces/{lease['namespace']}/leases/{lease['name']}")
        api.delete(f"/apis/resource.k8s.io/v1/resourceslices?{on_this_node}")
        api.delete(f"{TOPOLOGIES_V1ALPHA1}/{self.name}")
        api.delete(f"{NODES}/{self.name}")
        self._on_remove(self)

    def _write_config(self) -> None:
        config = kubelet_config(self._settings, self.hardware, self.address, self._manifests, self.cluster.ca_file)
        for state_file, fields in STATE_FILES.items():
            if any(config.get(field) != self._config.get(field) for field in fields):
                (self.kubelet_dir / state_file).unlink(missing_ok=True)
        self._config = config
        (self.kubelet_dir / "config.yaml").write_text(yaml.safe_dump(config))

    def _write_devices(self, devices: Devices) -> None:
        self.devices = devices
        draft = self.folder / "devices.draft"
        draft.write_text(json.dumps(dict(devices), default=asdict))
        draft.replace(self.folder / "devices.json")

    def _wait_until_ready(self, earlier_lines: int) -> None:
        healthy = {resource: sum(device.healthy for device in devices) for resource, devices in self.devices.items()}
        # After a restart the Node's status is left over from before. The device checkpoint is no witness either:
        # when plugins register together, the kubelet may write an older list last.
        offers = {f"offered {resource}" for resource in healthy}
        self.kubelet.wait_until(self._kubelet_listens, "listen")
        self.kubelet.wait_until(lambda: offers <= set(self._stand_ins.log.splitlines()[earlier_lines:]), "get devices")
        self.kubelet.wait_until(lambda: self._status_shows(healthy), f"report {self.name} Ready, with its devices")

    def _kubelet_listens(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.kubelet_dir / "pod-resources/kubelet.sock")) == 0

    def _status_shows(self, healthy: dict[str, int]) -> bool:
        status = (self.cluster.api.find(f"{NODES}/{self.name}") or {}).get("status", {})
        ready = any((c["type"], c["status"]) == ("Ready", "True") for c in status.get("conditions", ()))
        return ready and all(quantity(status["allocatable"].get(name, 0)) == n for name, n in healthy.items())
