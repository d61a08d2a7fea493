"""The owner's end of a set of namespaces: it asks their pid 1 (`inside/init.py`) for processes and sockets.

A request is one JSON message with descriptors attached: a fresh socket for the answers, then the standard streams.
"""

import contextlib
import errno
import http.client
import json
import os
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from sandbox.cache import cache_folder
from sandbox.errors import NamespacesForbidden, SandboxError
from sandbox.process import Process

Word = str | int | Path
Environment = Mapping[str, str]
PACKAGE = Path(__file__).resolve().parent
CREDENTIALS = struct.Struct("3i")


class Page(NamedTuple):
    status: int
    text: str


def _pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def _inside(program: str, *arguments: Word) -> list[str]:
    return [sys.executable, "-m", f"inside.{program}", *map(str, arguments)]


def _init_command(role: str, folder: Path, layout: Mapping[str, Any]) -> list[str]:
    cache_folder().mkdir(parents=True, exist_ok=True)
    needed = [PACKAGE.parent, cache_folder(), *map(Path, (sys.prefix, sys.base_prefix, tempfile.gettempdir()))]
    return _inside("init", role, folder, json.dumps({**layout, "needed": [str(path) for path in needed]}))


class Namespace:
    def __init__(self, control: socket.socket, init: subprocess.Popen[bytes] | Process, folder: Path) -> None:
        self.env: dict[str, str] = {}
        self.processes: list[Process] = []
        self._control = control
        self._init = init
        self._folder = folder

    @classmethod
    def for_cluster(cls, folder: Path, api_port: int) -> "Namespace":
        """New user, network, mount and pid namespaces. `folder` is removed when they end."""
        ours, theirs = _pair()
        with theirs:
            command = _init_command("cluster", folder, {"api_port": api_port})
            # In a session of its own, Ctrl-C reaches only the owner, which then closes it.
            init = subprocess.Popen(
                command, cwd=PACKAGE, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, start_new_session=True
            )
        return cls(ours, init, folder)._await_ready()

    def for_node(self, folder: Path, name: str, address: str) -> "Namespace":
        """New mount and pid namespaces within these, on the same network."""
        ours, theirs = _pair()
        with theirs:
            command = _init_command("node", folder, {"name": name, "address": address})
            init = self.spawn(command, name=f"init-{folder.name}", cwd=PACKAGE, stdin=theirs.fileno())
        self.processes.remove(init)
        node = Namespace(ours, init, folder)
        node.env = self.env
        return node._await_ready()

    def close(self) -> None:
        """Returns once every process inside has ended."""
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        self._control.close()
        self._init.wait(60)
        for process in self.processes:
            process.wait()

    def spawn(
        self,
        command: Sequence[Word],
        env: Environment | None = None,
        *,
        name: str | None = None,
        cwd: Path | None = None,
        stdin: int | None = None,
    ) -> Process:
        name = name or Path(str(command[0])).name
        log, log_file = tempfile.mkstemp(".log", f"{name}-", self._folder)
        with os.fdopen(log, "wb"), Path(os.devnull).open("rb") as nothing:
            pid, channel = self._start(command, env, cwd, [nothing.fileno() if stdin is None else stdin, log, log])
        self.processes.append(process := Process(name, pid, Path(log_file), channel))
        return process

    def spawn_inside(self, program: str, *arguments: Word, name: str = "", stdin: int | None = None) -> Process:
        """Starts one of the programs in `inside/`."""
        return self.spawn(_inside(program, *arguments), name=name or program, cwd=PACKAGE, stdin=stdin)

    def run(
        self, command: Sequence[Word], env: Environment | None, stdin: str, timeout: float
    ) -> subprocess.CompletedProcess[str]:
        with contextlib.ExitStack() as stack:
            streams: list[IO[str]] = [
                stack.enter_context(tempfile.NamedTemporaryFile("w+", dir=self._folder)) for _ in range(3)
            ]
            Path(streams[0].name).write_text(stdin)
            pid, channel = self._start(command, env, None, [stream.fileno() for stream in streams])
            process = Process(str(command[0]), pid, Path(streams[2].name), channel)
            stack.callback(process.kill)
            returncode = process.wait(timeout)
            stdout, stderr = (Path(stream.name).read_text() for stream in streams[1:])
        return subprocess.CompletedProcess([str(word) for word in command], returncode, stdout, stderr)

    def open_socket(self) -> socket.socket:
        """A TCP socket that belongs to the network inside, whoever uses it."""
        with self._request({}, []) as channel:
            _, descriptors, _, _ = socket.recv_fds(channel, 16, 1)
        if not descriptors:
            raise ConnectionError("the sandbox has ended")
        os.set_inheritable(descriptors[0], False)
        return socket.socket(fileno=descriptors[0])

    def connect(self, port: int, timeout: float | None) -> socket.socket:
        inner = self.open_socket()
        try:
            inner.settimeout(timeout)
            inner.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            inner.connect(("127.0.0.1", port))
        except OSError:
            inner.close()
            raise
        return inner

    def http_get(self, port: int, path: str) -> Page:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            try:
                connection.sock = self.connect(port, timeout=10)
            except ConnectionRefusedError:
                return Page(0, "")
            connection.request("GET", path)
            response = connection.getresponse()
            return Page(response.status, response.read().decode())

    def _await_ready(self) -> "Namespace":
        answer = json.loads(self._control.recv(4096) or '{"error": "its first process ended"}')
        if "error" not in answer:
            return self
        self.close()
        # Under AppArmor's restriction the unshare succeeds, and the id map or the first mount is what fails.
        if answer.get("errno") in (errno.EPERM, errno.EACCES, errno.ENOSPC, errno.EUSERS):
            raise NamespacesForbidden(answer["error"])
        raise SandboxError(f"Cannot set up the sandbox, which needs Linux 5.12 or newer: {answer['error']}")

    def _start(
        self, command: Sequence[Word], env: Environment | None, cwd: Path | None, streams: list[int]
    ) -> tuple[int, socket.socket]:
        words = [str(word) for word in command]
        request = {"command": words, "env": {**self.env, **(env or {})}, "cwd": str(cwd or self._folder)}
        channel = self._request(request, streams)
        message, ancillary, _, _ = channel.recvmsg(4096, socket.CMSG_SPACE(CREDENTIALS.size))
        if error := json.loads(message or '{"error": "the sandbox has ended"}').get("error"):
            channel.close()
            raise SandboxError(f"Cannot start {words[0]}: {error}")
        return CREDENTIALS.unpack(ancillary[0][2])[0], channel

    def _request(self, request: Mapping[str, Any], descriptors: list[int]) -> socket.socket:
        ours, theirs = _pair()
        with theirs:
            ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, bool(descriptors))
            socket.send_fds(self._control, [json.dumps(request).encode()], [theirs.fileno(), *descriptors])
        return ours
