"""The pod-resources gRPC API on the kubelet's socket."""

import os
import socket
import weakref
from functools import lru_cache
from pathlib import Path

import grpc

from nrt_operator.errors import NrtError
from nrt_operator.kubelet import podresources_pb2 as wire
from nrt_operator.kubelet.files import ServedFiles
from nrt_operator.model.kubelet import WHOLE_POD, Containers, MemoryBlock, Resources
from nrt_operator.model.pod import PodName

MAX_REPLY_BYTES = 16 * 2**20
_TIMEOUT = 3.0
_OPTIONS = (
    ("grpc.default_authority", "localhost"),
    ("grpc.max_receive_message_length", MAX_REPLY_BYTES),
    ("grpc.use_local_subchannel_pool", 1),  # else a new channel inherits the old one's reconnect back-off
    ("grpc.enable_http_proxy", 0),
)


class KubeletError(NrtError):
    """A failed call of the pod-resources API, with its name and its gRPC code."""

    def __init__(self, cause: str, call: str, code: str, fix: str | None = None) -> None:
        super().__init__(cause, fix)
        self.call = call
        self.code = code


class NoAnswerError(KubeletError):
    """Nothing answers on the socket, so the kubelet is dead or hung."""


class PodResourcesClient:
    """Calls the kubelet's pod-resources API. With `file_server`, the socket is reached through that server."""

    def __init__(self, path: Path, file_server: Path | None = None) -> None:
        self._socket, self._files = path, ServedFiles(file_server) if file_server else None
        self._descriptor: int | None = None
        self._channel: grpc.aio.Channel | None = None
        self._has_seen_socket = False
        self._list_reply = b""
        self._listed: dict[PodName, Containers] = {}

    def identity(self) -> tuple[int, int]:
        """Changes when the kubelet restarts, since each start makes a new socket."""
        try:
            status = self._reach().stat()
        except PermissionError:
            raise self._denied("connect", "PERMISSION_DENIED") from None
        except OSError:
            # A socket that was never there is more likely a wrong path: a dead kubelet leaves its socket behind.
            raise (NoAnswerError if self._has_seen_socket else KubeletError)(
                f"there is no kubelet socket at {self._socket}",
                "connect",
                "NOT_FOUND",
                "start the kubelet, or set --kubelet-dir to its root",
            ) from None
        self._has_seen_socket = True
        return status.st_ino, status.st_mtime_ns

    def _reach(self) -> Path:
        """A path to the present socket. One descriptor is used again, so that an open channel's path stays valid."""
        if self._files is None:
            return self._socket
        fresh = self._files.open(self._socket, os.O_PATH)
        if self._descriptor is None:
            self._descriptor = fresh
            weakref.finalize(self, os.close, fresh)
        else:
            os.dup2(fresh, self._descriptor, inheritable=False)
            os.close(fresh)
        return Path(f"/proc/self/fd/{self._descriptor}")

    @property
    def _address(self) -> str:
        if self._files and self._descriptor is None:
            self.identity()
        return f"/proc/self/fd/{self._descriptor}" if self._files else str(self._socket)

    def is_listening(self) -> bool:
        """A kubelet that has died leaves its socket behind."""
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            return probe.connect_ex(self._address) == 0

    async def list_pods(self) -> dict[PodName, Containers]:
        reply = await self._call("List")
        if reply != self._list_reply:
            self._list_reply, self._listed = reply, decode_list(reply)
        return self._listed

    async def allocatable(self) -> Resources:
        return decode_allocatable(await self._call("GetAllocatableResources"))

    async def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            await channel.close()

    async def _call(self, name: str) -> bytes:
        self._channel = self._channel or grpc.aio.insecure_channel(f"unix:{self._address}", _OPTIONS)
        call: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(
            f"/v1.PodResourcesLister/{name}"
        )
        try:
            return await call(b"", timeout=_TIMEOUT)
        except grpc.aio.AioRpcError as error:
            await self.close()
            raise self._explained(name, error) from None

    def _explained(self, call: str, error: grpc.aio.AioRpcError) -> KubeletError:
        details, code = error.details() or "", error.code().name
        cause, fix = f"the kubelet's {call} failed with {code}: {details}", None
        match error.code():
            case grpc.StatusCode.UNAVAILABLE if "permission denied" in details.lower():
                return self._denied(call, code)
            case grpc.StatusCode.UNAVAILABLE | grpc.StatusCode.DEADLINE_EXCEEDED:
                cause = f"the kubelet does not answer on {self._socket}"
                return NoAnswerError(cause, call, code, "check that it is running")
            case grpc.StatusCode.UNIMPLEMENTED:
                cause, fix = (
                    f"the kubelet does not implement the pod-resources call {call}",
                    "use a kubelet from 1.30 on",
                )
            case grpc.StatusCode.RESOURCE_EXHAUSTED if "larger than max" not in details:
                cause, fix = (
                    f"the kubelet rate-limits {call}",
                    f"look for another client that polls {self._socket} too fast",
                )
        return KubeletError(cause, call, code, fix)

    def _denied(self, call: str, code: str) -> KubeletError:
        fix = "run as uid 0 and, on an SELinux host, with a label that may connect to the kubelet's sockets"
        return KubeletError(f"permission denied on {self._socket}", call, code, fix)


def decode_list(reply: bytes) -> dict[PodName, Containers]:
    return {PodName(pod.namespace, pod.name): _containers(pod) for pod in wire.ListReply.FromString(reply).pods}


def decode_allocatable(reply: bytes) -> Resources:
    return _resources(wire.AllocatableReply.FromString(reply))


def _containers(pod: wire.Pod) -> Containers:
    containers = {container.name: _resources(container) for container in pod.containers}
    if pod.cpu_ids or pod.memory:
        containers[WHOLE_POD] = _resources(wire.Container(cpu_ids=pod.cpu_ids, memory=pod.memory))
    return containers


def _resources(message: wire.Container | wire.AllocatableReply) -> Resources:
    devices: dict[str, dict[str, frozenset[int]]] = {}
    for entry in message.devices:  # a device on several zones may come once for each
        zones = frozenset(_zones(entry.topology))
        if not zones and isinstance(message, wire.AllocatableReply):
            # The kubelet aligns a device whose plugin names the node -1, unlike one that has no topology.
            zones = frozenset(zone.ID for zone in entry.topology.nodes)
        by_id = devices.setdefault(entry.resource_name, {})
        for device in entry.device_ids:
            by_id[device] = zones.union(by_id.get(device, ()))
    memory = sorted([MemoryBlock(block.memory_type, block.size, _zones(block.topology)) for block in message.memory])
    return Resources(frozenset(message.cpu_ids), tuple(memory), devices)


def _zones(topology: wire.Topology) -> tuple[int, ...]:
    return _decoded_zones(topology.SerializeToString())


@lru_cache(maxsize=256)
def _decoded_zones(topology: bytes) -> tuple[int, ...]:
    """Thousands of entries share a few of these."""
    return tuple(sorted(zone.ID for zone in wire.Topology.FromString(topology).nodes if zone.ID >= 0))
