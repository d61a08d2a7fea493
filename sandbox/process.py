"""A handle on a process that runs inside the sandbox."""

import contextlib
import os
import select
import socket
from collections.abc import Callable
from pathlib import Path
from signal import SIGKILL, SIGTERM

from sandbox.errors import SandboxError
from sandbox.waiting import wait_until


class Process:
    def __init__(self, name: str, pid: int, log_file: Path, channel: socket.socket) -> None:
        self.name = name
        self.pid = pid
        """As the host sees it, so good for psutil and /proc."""
        self.log_file = log_file
        self._channel = channel
        self._returncode: int | None = None

    @property
    def log(self) -> str:
        """Standard output and standard error so far."""
        return self.log_file.read_text(errors="replace")

    def tail(self, lines: int = 30) -> str:
        return "\n".join(self.log.splitlines()[-lines:])

    @property
    def returncode(self) -> int | None:
        """None while it runs, and negative if a signal ended it."""
        return self._poll(0)

    def wait_until(self, condition: Callable[[], object], what: str, timeout: float = 90) -> None:
        """Waits for this process to do `what`. Fails at once if it ends first; either failure shows its log."""

        def holds() -> bool:
            returncode = self.returncode
            if condition():
                return True
            if returncode is not None:
                raise SandboxError(f"{self.name} was to {what}, but ended with status {returncode}:\n{self.tail()}")
            return False

        wait_until(holds, lambda: f"{self.name} to {what}:\n{self.tail()}", timeout)

    def wait_for_log(self, text: str, timeout: float = 60) -> None:
        self.wait_until(lambda: text in self.log, f"log {text!r}", timeout)

    def signal(self, number: int) -> None:
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def wait(self, timeout: float = 30) -> int:
        returncode = self._poll(timeout)
        if returncode is None:
            raise TimeoutError(f"{self.name} still runs after {timeout:g} s:\n{self.tail()}")
        return returncode

    def stop(self, number: int = SIGTERM, timeout: float = 30) -> int:
        self.signal(number)
        return self.wait(timeout)

    def kill(self) -> int:
        return self.stop(SIGKILL)

    def _poll(self, timeout: float) -> int | None:
        if self._returncode is None:
            poller = select.poll()
            poller.register(self._channel, select.POLLIN)
            if poller.poll(timeout * 1000):
                with self._channel:
                    # Silence means that pid 1 has gone, and the kernel has killed the rest.
                    self._returncode = int(self._channel.recv(16) or -SIGKILL)
        return self._returncode
