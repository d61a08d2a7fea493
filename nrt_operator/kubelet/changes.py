"""Tells when the kubelet writes a state file or makes a new socket."""

import asyncio
import errno
from collections.abc import Callable

from inotify_simple import INotify, flags

from nrt_operator.errors import NrtError
from nrt_operator.kubelet.files import kubelet_files
from nrt_operator.model.kubelet import CPU_STATE, DEVICE_STATE, MEMORY_STATE
from nrt_operator.settings.agent import AgentSettings

# Files are replaced by rename, so it is their directories that are watched.
_EVENTS = flags.MOVED_TO | flags.MOVED_FROM | flags.CREATE | flags.DELETE | flags.CLOSE_WRITE | flags.ATTRIB
# Nothing is read from the DRA manager's file, but it is the only one written when a pod ends.
_NAMES = frozenset({CPU_STATE, MEMORY_STATE, DEVICE_STATE, "dra_manager_state", "pod-resources", "device-plugins"})


class KubeletChanges:
    """Calls `on_change` with the name of each file that the kubelet has changed."""

    def __init__(self, settings: AgentSettings, on_change: Callable[[str], None]) -> None:
        self._settings, self._on_change = settings, on_change
        self._inotify: INotify | None = None
        self._complete = False

    def watch(self) -> None:
        """Call before each reading: it picks up directories that have appeared or been replaced."""
        if self._complete:
            return
        settings, files = self._settings, kubelet_files(self._settings.kubelet_files)
        directories = (settings.kubelet_dir, settings.pod_resources_socket.parent, settings.device_plugins_path)
        self._complete = True
        for directory in directories:
            try:
                files.watch(self._open().fileno(), directory, _EVENTS | flags.MOVE_SELF)
            except NrtError:
                self._complete = False
                raise
            except OSError as error:
                self._complete = False
                if error.errno in (errno.EMFILE, errno.ENOSPC):
                    raise NrtError(
                        "the node's inotify limit is reached, so the kubelet is polled",
                        "raise fs.inotify.max_user_instances and fs.inotify.max_user_watches",
                    ) from None

    def close(self) -> None:
        if self._inotify:
            asyncio.get_running_loop().remove_reader(self._inotify.fileno())
            self._inotify.close()

    def _open(self) -> INotify:
        if self._inotify is None:
            self._inotify = INotify(nonblocking=True)
            asyncio.get_running_loop().add_reader(self._inotify.fileno(), self._drain, self._inotify)
        return self._inotify

    def _drain(self, inotify: INotify) -> None:
        for event in inotify.read(timeout=0):
            if event.mask & (flags.IGNORED | flags.MOVE_SELF | flags.Q_OVERFLOW | flags.ISDIR):
                self._complete = False
                self._on_change("kubelet directory")
            elif event.name in _NAMES or event.name.endswith(".sock"):
                self._on_change(event.name)
