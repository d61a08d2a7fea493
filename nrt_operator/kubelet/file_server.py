"""Serves the few files that the agent needs, so that the agent itself mounts nothing of the kubelet's directory.

A mask over a secret falls off when the host replaces its path. A list of what may be read does not.
"""

import errno
import json
import os
import socket
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from nrt_operator.errors import InputError
from nrt_operator.kubelet.files import MAX_MESSAGE_BYTES, MAX_OPENED, TIMEOUT, LocalFiles


class FileServer:
    """Answers one request on each connection. It keeps nothing, so no answer is older than its request."""

    def __init__(self, kubelet_dir: Path, device_plugins_dir: Path, config: Path, drop_in_dir: Path | None) -> None:
        self._files, self._config = LocalFiles(), (config, drop_in_dir)
        self._socket = kubelet_dir / "pod-resources/kubelet.sock"
        self._directories = {kubelet_dir, device_plugins_dir, self._socket.parent}
        self._state_files = {
            kubelet_dir / "cpu_manager_state",
            kubelet_dir / "memory_manager_state",
            device_plugins_dir / "kubelet_internal_checkpoint",
        }

    def serve(self, listener: socket.socket) -> NoReturn:
        while True:
            connection, _ = listener.accept()
            descriptors: list[int] = []
            with connection, suppress(OSError):  # the client has left
                connection.settimeout(TIMEOUT / 3)
                data, descriptors, _, _ = socket.recv_fds(connection, MAX_MESSAGE_BYTES, 1)
                reply, opened = self._reply(data, descriptors)
                descriptors += opened
                socket.send_fds(connection, [json.dumps(reply).encode()], opened)
            for descriptor in descriptors:
                os.close(descriptor)

    def _reply(self, data: bytes, descriptors: Sequence[int]) -> tuple[dict[str, object], list[int]]:
        try:
            match json.loads(data), descriptors:
                case {"open": str(path)}, _:
                    return {}, [self._open(Path(path))]
                case {"open": [*paths]}, _ if len(paths) <= MAX_OPENED and all(isinstance(each, str) for each in paths):
                    return self._open_all(paths)
                case {"watch": str(path), "events": int(events)}, [inotify] if Path(path) in self._directories:
                    self._files.watch(inotify, Path(path), events & 0xFFF)
                    return {}, []
                case {"config": _}, _:
                    return {"paths": list(map(str, self._files.config_paths(*self._config)))}, []
        except (OSError, InputError, ValueError, RecursionError) as error:
            return _failure(error), []
        return {"errno": errno.EINVAL}, []

    def _open_all(self, paths: Sequence[str]) -> tuple[dict[str, object], list[int]]:
        opened, failed = {}, {}
        for path in dict.fromkeys(paths):
            try:
                opened[path] = self._open(Path(path))
            except (OSError, InputError, ValueError) as error:
                failed[path] = _failure(error)
        return {"opened": list(opened), "failed": failed}, list(opened.values())

    def _open(self, path: Path) -> int:
        is_socket = path == self._socket
        if not (is_socket or path in self._state_files or path in self._files.config_paths(*self._config)):
            raise InputError(f"{path} is none of the files that the container kubelet-files serves")
        descriptor = self._files.open(path, os.O_PATH if is_socket else os.O_RDONLY | os.O_NONBLOCK)
        # The descriptor of a directory would open the way to everything around it.
        if not (stat.S_ISSOCK if is_socket else stat.S_ISREG)(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise InputError(f"{path} is not a {'socket' if is_socket else 'regular file'}")
        return descriptor


def _failure(error: Exception) -> dict[str, object]:
    if isinstance(error, InputError):
        return {"error": str(error)}
    return {"errno": error.errno if isinstance(error, OSError) else errno.EINVAL}
