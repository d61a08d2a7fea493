"""How the kubelet's files are reached: directly, or through the file server in the pod's second container.

This module and the server use the standard library alone, which keeps that container small.
"""

import ctypes
import json
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nrt_operator.errors import InputError, NrtError

MAX_MESSAGE_BYTES = 2**17
MAX_OPENED = 3
"""How many files one request may name."""
TIMEOUT = 3.0


class LocalFiles:
    """The files as this process sees them."""

    def open(self, path: str | Path, flags: int) -> int:
        return os.open(path, flags)

    @contextmanager
    def opener(self, paths: Sequence[Path]) -> Iterator[Callable[[str, int], int]]:
        """Stands for `open` while each of these files is read once."""
        yield self.open

    def watch(self, inotify: int, directory: Path, events: int) -> None:
        """Adds the directory to an inotify instance, which may be another process's."""
        if ctypes.CDLL(None, use_errno=True).inotify_add_watch(inotify, os.fsencode(directory), events) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def config_paths(self, main: Path, drop_in_dir: Path | None) -> list[Path]:
        """The config file, then its drop-ins. Some distributions have drop-ins alone."""
        try:
            directory = drop_in_dir or (main if main.is_dir() else Path(f"{main}.d"))
            if drop_in_dir and not directory.is_dir():
                raise InputError(f"--kubelet-config-dir: {directory} is not a directory")
            drop_ins = sorted(path for path in directory.rglob("*.conf") if path.is_file())
            return drop_ins if drop_ins and not main.is_file() else [main, *drop_ins]
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None


class ServedFiles(LocalFiles):
    """The files as the server sees them. It opens each anew on request, and hands over the descriptor."""

    def __init__(self, server: Path) -> None:
        self._server = server

    def open(self, path: str | Path, flags: int) -> int:
        return self._ask({"open": str(path)})[1][0]

    @contextmanager
    def opener(self, paths: Sequence[Path]) -> Iterator[Callable[[str, int], int]]:
        """Asks for all in one request, since each request waits for the other process to be given a CPU."""
        reply, descriptors = self._ask({"open": list(map(str, paths))})
        opened = dict(zip(reply["opened"], descriptors, strict=False))

        def take(path: str, flags: int) -> int:
            _raise_failure(reply["failed"].get(path, {}))
            return opened.pop(path)

        try:
            yield take
        finally:
            for descriptor in opened.values():
                os.close(descriptor)

    def watch(self, inotify: int, directory: Path, events: int) -> None:
        self._ask({"watch": str(directory), "events": events}, [inotify])

    def config_paths(self, main: Path, drop_in_dir: Path | None) -> list[Path]:
        return [Path(path) for path in self._ask({"config": True})[0]["paths"]]

    def _ask(self, request: dict[str, object], descriptors: Sequence[int] = ()) -> tuple[dict[str, Any], list[int]]:
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
                connection.settimeout(TIMEOUT)
                connection.connect(str(self._server))
                socket.send_fds(connection, [json.dumps(request).encode()], descriptors)
                data, received, _, _ = socket.recv_fds(connection, MAX_MESSAGE_BYTES, MAX_OPENED)
            reply = json.loads(data)
        except (OSError, ValueError):
            raise NrtError(
                f"the server of the kubelet's files does not answer on {self._server}",
                "see the log of the container kubelet-files in this pod",
            ) from None
        _raise_failure(reply)
        return reply, received


def _raise_failure(reply: dict[str, Any]) -> None:
    if "errno" in reply:
        raise OSError(reply["errno"], os.strerror(reply["errno"]))
    if "error" in reply:
        raise InputError(reply["error"])


def kubelet_files(server: Path | None) -> LocalFiles:
    return ServedFiles(server) if server else LocalFiles()
