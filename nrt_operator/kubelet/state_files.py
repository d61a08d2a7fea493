"""Reads the state files, and keeps the last good copy of each.

The kubelet replaces a file whenever its content changes. One that is damaged or removed by something else therefore
still stands for what it last held.
"""

from collections.abc import Callable
from pathlib import Path

from nrt_operator.errors import InputError
from nrt_operator.kubelet.files import kubelet_files
from nrt_operator.kubelet.state import PARSERS
from nrt_operator.model.kubelet import CPU_STATE, DEVICE_STATE, MEMORY_STATE, StateFile, Unread
from nrt_operator.settings.agent import AgentSettings
from nrt_operator.settings.files import MEBIBYTE, read_file

MAX_STATE_BYTES = 16 * MEBIBYTE


def state_paths(settings: AgentSettings) -> dict[str, Path]:
    return {
        CPU_STATE: settings.kubelet_dir / CPU_STATE,
        MEMORY_STATE: settings.kubelet_dir / MEMORY_STATE,
        DEVICE_STATE: settings.device_plugins_path / DEVICE_STATE,
    }


class StateFiles:
    """The three state files, parsed, by name."""

    def __init__(self, settings: AgentSettings) -> None:
        self._paths, self._source = state_paths(settings), kubelet_files(settings.kubelet_files)
        self.raw: dict[str, bytes] = {}
        """The content of each of `files`."""
        self.files: dict[str, StateFile] = {}
        self.unread: dict[str, Unread] = {}

    def refresh(self) -> set[str]:
        """Returns the names of the files that changed."""
        self.unread = {}
        with self._source.opener(list(self._paths.values())) as opener:
            return {name for name, path in self._paths.items() if self._refresh(name, path, opener)}

    def forget_unread(self) -> None:
        """A restarted kubelet may have started from empty state."""
        for name in self.unread:
            self.files.pop(name, None)
            self.raw.pop(name, None)

    def _refresh(self, name: str, path: Path, opener: Callable[[str, int], int]) -> bool:
        try:
            data = read_file(path, MAX_STATE_BYTES, opener)
        except InputError as error:
            absent = isinstance(error.__cause__, FileNotFoundError)
            fix = "mount the kubelet's whole directory" if absent else "run as uid 0, with a label that may read it"
            self.unread[name] = Unread(str(error), fix, absent)
            return False
        if data == self.raw.get(name):
            return False
        try:
            self.files[name] = PARSERS[name](data)
        except InputError as error:
            fix = "the kubelet writes it anew at its next allocation"
            self.unread[name] = Unread(f"{path} is damaged: {error}", fix, absent=False)
            return False
        self.raw[name] = data
        return True
