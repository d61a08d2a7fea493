"""One device plugin for each resource in a node's `devices.json`."""

import itertools
import json
import os
import queue
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import grpc

from .rpc import Fields, Wire

FOLDER = Path("/var/lib/kubelet/device-plugins")
KUBELET_SOCKET = FOLDER / "kubelet.sock"
POLL_SECONDS = 0.05
_serial = itertools.count()


def _advertise(device: Fields) -> Fields:
    zones = [{"id": zone} for zone in device["zones"]]
    health = "Healthy" if device["healthy"] else "Unhealthy"
    return {"id": device["id"], "health": health, "topology": {"zones": zones} if zones else None}


class Plugin:
    """Serves one registration with one kubelet."""

    def __init__(self, wire: Wire, resource: str) -> None:
        self.socket = FOLDER / f"plugin-{next(_serial)}.sock"
        self._resource = resource
        self._offered: list[Fields] | None = None
        self._updates: queue.SimpleQueue[list[Fields] | None] = queue.SimpleQueue()
        self._server = wire.serve(self.socket, self, "v1beta1.DevicePlugin")
        request = {"version": "v1beta1", "endpoint": self.socket.name, "resource": resource}
        try:
            wire.call(KUBELET_SOCKET, "v1beta1.Registration", "Register", request)
        except grpc.RpcError:
            self.stop()

    def offer(self, devices: list[Fields]) -> None:
        if devices != self._offered:
            self._offered = devices
            self._updates.put(devices)

    def stop(self) -> None:
        self._updates.put(None)
        self._server.stop(0).wait()
        self.socket.unlink(missing_ok=True)

    def get_device_plugin_options(self, *_: Any) -> Fields:
        return {}

    def list_and_watch(self, *_: Any) -> Iterator[Fields]:
        while (devices := self._updates.get()) is not None:
            yield {"devices": [_advertise(device) for device in devices]}
            os.write(1, f"offered {self._resource}\n".encode())  # in one piece, whatever other plugins print

    def allocate(self, request: Any, _: Any) -> Fields:
        # The kubelet takes an empty answer in its checkpoint for a missing one.
        return {"containers": [{"env": {"DEVICES": ",".join(wanted.ids)}} for wanted in request.containers]}


def keep_registered(wire: Wire, devices_file: Path) -> NoReturn:
    """A starting kubelet deletes the plugins' sockets, which is their sign to register again."""
    plugins: dict[str, Plugin] = {}
    while True:
        wanted = json.loads(devices_file.read_bytes())
        for resource in list(plugins):
            if resource not in wanted or not plugins[resource].socket.exists():
                plugins.pop(resource).stop()
        if KUBELET_SOCKET.exists():
            plugins |= {resource: Plugin(wire, resource) for resource in wanted if resource not in plugins}
        for resource, plugin in plugins.items():
            plugin.offer(wanted[resource])
        time.sleep(POLL_SECONDS)
