"""A record of every version of every NodeResourceTopology."""

import contextlib
import json
import socket
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

from sandbox.api import AWAY, TOPOLOGIES, Json
from sandbox.control_plane import ControlPlane
from sandbox.node import Node
from sandbox.topology import Amounts, amounts
from sandbox.waiting import wait_until


class Version(NamedTuple):
    arrived: float
    """By `time.monotonic`."""
    event: str
    """ADDED, MODIFIED or DELETED."""
    topology: Json


class Recorder:
    """Watches for the length of a `with` block, through restarts of the API server and absences of the CRD."""

    def __init__(
        self, cluster: ControlPlane, collection: str = TOPOLOGIES, on_version: Callable[[Version], None] | None = None
    ) -> None:
        self._api, self._on_version = cluster.api, on_version
        self._collection = collection
        self._history: dict[str, list[Version]] = {}
        self._resume_at = ""
        self._socket: socket.socket | None = None
        self._watching = threading.Event()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._watching.wait(30)
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        while self._thread.is_alive():
            if self._socket:
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # beneath TLS, which the thread is using
            self._thread.join(0.05)

    def versions(self, node: Node | str, since: float = 0) -> list[Version]:
        return [version for version in self._versions_of(node) if version.arrived >= since]

    def latest(self, node: Node | str) -> Json | None:
        """None while the node has no object."""
        versions = self._versions_of(node)
        return versions[-1].topology if versions and versions[-1].event != "DELETED" else None

    def amounts(self, node: Node | str, resource: str, field: str = "available") -> Amounts | None:
        latest = self.latest(node)
        return amounts(latest, resource, field) if latest else None

    def wait_for_object(self, node: Node | str, timeout: float = 60) -> Json:
        return wait_until(lambda: self.latest(node), "the node's NodeResourceTopology", timeout)

    def wait_for(
        self,
        node: Node | str,
        resource: str,
        expected: Sequence[float | None],
        field: str = "available",
        timeout: float = 30,
    ) -> None:
        wait_until(
            lambda: self.amounts(node, resource, field) == list(expected),
            lambda: f"{field} {resource} to be {list(expected)}; it is {self.amounts(node, resource, field)}",
            timeout,
        )

    def _versions_of(self, node: Node | str) -> list[Version]:
        return self._history.get(node if isinstance(node, str) else node.name, [])

    def _follow(self) -> None:
        while not self._closed.is_set():
            with contextlib.suppress(*AWAY, json.JSONDecodeError):
                self._watch()
            self._watching.set()
            self._closed.wait(0.05)

    def _watch(self) -> None:
        with contextlib.closing(self._api.connect()) as connection:
            self._socket = connection.sock
            connection.sock.settimeout(None)
            # 0 starts from the server's cache. With bookmarks it would ask for a streamed list, which our etcd lacks.
            start = f"{self._resume_at}&allowWatchBookmarks=1" if self._resume_at else "0"
            response = self._api.send(connection, "GET", f"{self._collection}?watch=1&resourceVersion={start}")
            self._watching.set()
            if response.status == 200:
                for line in response:
                    self._note(time.monotonic(), json.loads(line))

    def _note(self, arrived: float, event: Json) -> None:
        if event["type"] == "ERROR":
            self._resume_at = ""
            return
        metadata = event["object"]["metadata"]
        self._resume_at = max(self._resume_at or "0", metadata["resourceVersion"], key=int)
        if event["type"] == "BOOKMARK":
            return
        versions = self._history.setdefault(metadata["name"], [])
        if not versions or versions[-1].topology["metadata"]["resourceVersion"] != metadata["resourceVersion"]:
            versions.append(Version(arrived, event["type"], event["object"]))
            if self._on_version:
                self._on_version(versions[-1])
