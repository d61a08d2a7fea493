"""Reads the state files, and keeps the last good copy of each.

The kubelet replaces a file whenever its content changes. One that is damaged or removed by something else therefore
still stands for what it last held.
"""

from dataclasses import dataclass
from pathlib import Path

from nrt_operator.errors import InputError
from nrt_operator.kubelet.state import PARSERS
from nrt_operator.model.kubelet import CPU_STATE, DEVICE_STATE, MEMORY_STATE, StateFile
from nrt_operator.settings.agent import AgentSettings
from nrt_operator.settings.files import MEBIBYTE, read_file

MAX_STATE_BYTES = 16 * MEBIBYTE


@dataclass(frozen=True)
class Unread:
    message: str
    absent: bool
    """There is no such file, as where only `pod-resources/` is mounted."""


def state_paths(settings: AgentSettings) -> dict[str, Path]:
    return {
        CPU_STATE: settings.kubelet_dir / CPU_STATE,
        MEMORY_STATE: settings.kubelet_dir / MEMORY_STATE,
        DEVICE_STATE: settings.device_plugins_path / DEVICE_STATE,
    }


class StateFiles:
    def __init__(self, settings: AgentSettings) -> None:
        self._settings = settings
        self._bytes: dict[str, bytes] = {}
        self.files: dict[str, StateFile] = {}
        self.unread: dict[str, Unread] = {}

    def refresh(self) -> set[str]:
        """Returns the names of the files that changed."""
        self.unread = {}
        return {name for name, path in state_paths(self._settings).items() if self._refresh(name, path)}

    def forget_unread(self) -> None:
        """A restarted kubelet may have started from empty state."""
        for name in self.unread:
            self.files.pop(name, None)
            self._bytes.pop(name, None)

    def _refresh(self, name: str, path: Path) -> bool:
        try:
            data = read_file(path, MAX_STATE_BYTES)
        except InputError as error:
            absent = isinstance(error.__cause__, FileNotFoundError)
            mend = "mount the kubelet's whole directory" if absent else "run as uid 0, with a label that may read it"
            self.unread[name] = Unread(f"{error}; {mend}", absent)
            return False
        if data == self._bytes.get(name):
            return False
        try:
            self.files[name] = PARSERS[name](data)
        except InputError as error:
            message = f"{path} is damaged: {error}; the kubelet writes it anew at its next allocation"
            self.unread[name] = Unread(message, absent=False)
            return False
        self._bytes[name] = data
        return True
