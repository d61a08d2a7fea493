"""The `kubectl proxy` process, which listens on a Unix socket in a folder that only this user can enter."""

import asyncio
import os
import re
import sys
import tempfile
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from pathlib import Path

from nrt_operator.cluster.errors import ApiError

_OWN_LOG = re.compile(r"[EIW]\d{4} [\d:.]+ +\d+ \w+\.go:\d+\]")
_WATCHDOG = """trap '' HUP INT TERM; pid=; while read -r line; do pid=$line; done; kill $pid; rm -r "$1" """
"""Reads the ID of each proxy, and cleans up when its stdin closes, which happens even if this process is killed."""
_LONGEST_TMPDIR = 103 - len("/nrt-12345678/api")
"""A socket's path may have 103 bytes on macOS, and 107 on Linux."""
_SET_TMPDIR = "set TMPDIR to a short path where you may create a socket"


class KubectlProxy:
    """Starts one process after another on the same socket."""

    def __init__(self, command: Sequence[str], socket: Path, watchdog: Process) -> None:
        self.socket, self._command, self._watchdog = socket, command, watchdog
        self._process: Process | None = None
        self._cleanup, self._starting = AsyncExitStack(), asyncio.Lock()

    async def running(self) -> Process:
        """The process, which is started if there is none or the last one has ended."""
        async with self._starting:
            if self._process is None or self._process.returncode is not None:
                await self.aclose()
                self._process = await self._start()
            return self._process

    async def aclose(self) -> None:
        self._process = None
        await self._cleanup.aclose()

    async def _start(self) -> Process:
        # By default the proxy refuses paths such as that of a pod named `exec`.
        options = f"--unix-socket={self.socket}", "--append-server-path", "--reject-paths=^$"
        try:
            process = await asyncio.create_subprocess_exec(*self._command, *options, stdout=PIPE, stderr=PIPE)
        except OSError as error:
            raise ApiError(f"cannot run {self._command[0]}: {error.strerror}", fix="repair or remove it") from None
        self._guard(str(process.pid))
        self._cleanup.callback(self._guard, "")  # another process may get that ID
        self._cleanup.push_async_callback(_end, process)
        assert process.stdout and process.stderr
        if not await process.stdout.readline():  # it prints one line once it listens
            log = await process.stderr.read()
            raise start_failure(log) if log else ended(await process.wait())
        self._cleanup.callback(asyncio.create_task(_relay(process.stderr)).cancel)
        return process

    def _guard(self, pid: str) -> None:
        assert self._watchdog.stdin
        self._watchdog.stdin.write(f"{pid}\n".encode())


@asynccontextmanager
async def kubectl_proxy(kubectl: str, flags: Sequence[str]) -> AsyncIterator[KubectlProxy]:
    """Runs the proxy for the length of the block. Neither it nor its folder outlives this process."""
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(_private_folder())
        watchdog = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _WATCHDOG, "sh", folder),
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
            start_new_session=True,  # out of reach of a signal to our process group
        )
        stack.push_async_callback(_end, watchdog)
        proxy = KubectlProxy((kubectl, "proxy", *flags), Path(folder, "api"), watchdog)
        await stack.enter_async_context(aclosing(proxy))
        await proxy.running()
        yield proxy


def start_failure(log: bytes) -> ApiError:
    """The error for a kubectl that has exited at once, from what it printed."""
    cause = " ".join(log.decode(errors="replace").split()).removeprefix("error: ")
    if "listen unix" in cause:
        return ApiError(f"kubectl proxy cannot open its socket: {cause}", fix=_SET_TMPDIR)
    return ApiError(f"kubectl cannot use the kubeconfig: {cause}", fix="check --kubeconfig and --context")


def ended(status: int) -> ApiError:
    how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
    return ApiError(f"kubectl proxy, which carries the requests on this machine, {how}")


def _private_folder() -> tempfile.TemporaryDirectory[str]:
    try:
        is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TMPDIR
        return tempfile.TemporaryDirectory(prefix="nrt-", dir=None if is_short else "/tmp")
    except OSError as error:
        raise ApiError(f"cannot make a folder for the socket of kubectl proxy: {error}", fix=_SET_TMPDIR) from None


async def _relay(log: asyncio.StreamReader) -> None:
    """Passes on what a login plugin prints, such as its prompt. kubectl's own errors come with its answers too."""
    while data := await log.read(2**16):
        for line in data.decode(errors="replace").splitlines(keepends=True):
            if not _OWN_LOG.match(line):
                print(line, end="", file=sys.stderr, flush=True)


async def _end(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    with suppress(TimeoutError):  # a login plugin that still runs keeps the pipes open
        await asyncio.wait_for(process.wait(), 1)
