"""Has kubectl carry the requests, so that a kubeconfig means exactly what it means to kubectl.

`kubectl proxy` listens on a Unix socket in a folder that only this user can enter. It does the TLS, the proxies, the
login plugins and the impersonation.
"""

import asyncio
import json
import re
import ssl
import sys
import tempfile
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import aiohttp

from nrt_operator.cluster.endpoint import Endpoint
from nrt_operator.cluster.errors import ApiError
from nrt_operator.errors import NrtError
from nrt_operator.model.schema import Json

_OWN_LOG = re.compile(r"[EIW]\d{4} [\d:.]+ +\d+ \w+\.go:\d+\]")
_WATCHDOG = 'read -r _; kill "$1"; rm -r "$2"'
"""Ends the proxy when its stdin closes, which happens even if this process is killed."""


class KubectlEndpoint(Endpoint):
    """A running `kubectl proxy`."""

    url = "http://localhost"

    def __init__(self, socket: Path, config: Json) -> None:
        self._socket = socket
        self.server = config["clusters"][0]["cluster"]["server"]
        self.namespace = config["contexts"][0]["context"].get("namespace") or "default"
        self.may_prompt = any("exec" in each["user"] for each in config.get("users") or ())

    def connector(self) -> aiohttp.BaseConnector:
        return aiohttp.UnixConnector(str(self._socket))

    async def headers(self) -> list[tuple[str, str]]:
        return []

    async def renew(self) -> None:
        """kubectl renews its credentials by itself."""

    def load_certificate(self, context: ssl.SSLContext) -> None:
        """kubectl holds the certificate."""

    async def explain(self, status: int, body: bytes) -> ApiError | None:
        """For a request that it could not send, kubectl answers 500 in plain text. The API server answers in JSON."""
        if status != 500 or body.startswith(b"{"):
            return None
        cause = body[:500].decode(errors="replace").strip()
        if "getting credentials" in cause:
            return ApiError(f"kubectl cannot log in: {cause}", fix="log in, and try again")
        if "tls:" in cause or "x509:" in cause:
            return ApiError(
                f"the TLS handshake with the API server at {self.server} fails: {cause}", fix="check its CA"
            )
        fix = "check that it runs and that the network allows it"
        return ApiError(f"cannot reach the API server at {self.server}: {cause}", fix=fix)


async def _relay(log: asyncio.StreamReader) -> None:
    """Passes on what a login plugin prints, such as its prompt. kubectl's own errors come with its answers too."""
    while data := await log.read(2**16):
        for line in data.decode(errors="replace").splitlines(keepends=True):
            if not _OWN_LOG.match(line):
                print(line, end="", file=sys.stderr, flush=True)


@asynccontextmanager
async def through_kubectl(kubectl: str, flags: Sequence[str]) -> AsyncIterator[KubectlEndpoint]:
    """Runs the proxy for the length of the block. `flags` are kubectl's connection flags."""
    async with AsyncExitStack() as stack:
        socket = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nrt-")), "api")
        # By default the proxy refuses paths such as that of a pod named `exec`.
        options = f"--unix-socket={socket}", "--append-server-path", "--reject-paths=^$"
        proxy = await asyncio.create_subprocess_exec(kubectl, "proxy", *flags, *options, stdout=PIPE, stderr=PIPE)
        stack.push_async_callback(_end, proxy)
        watchdog = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _WATCHDOG, "sh", str(proxy.pid), socket.parent),
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
        )
        stack.push_async_callback(_end, watchdog)
        endpoint = await _endpoint(kubectl, flags, socket)
        assert proxy.stdout and proxy.stderr
        if not await proxy.stdout.readline():  # it prints one line once it listens
            raise _refusal(await proxy.stderr.read())
        stack.callback(asyncio.create_task(_relay(proxy.stderr)).cancel)
        yield endpoint


async def _end(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    with suppress(TimeoutError):  # a login plugin that still runs keeps the pipes open
        await asyncio.wait_for(process.wait(), 1)


async def _endpoint(kubectl: str, flags: Sequence[str], socket: Path) -> KubectlEndpoint:
    view = await asyncio.create_subprocess_exec(
        *(kubectl, "config", "view", "--minify", "--output=json", *flags),
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=PIPE,
    )
    output, errors = await view.communicate()
    try:
        return KubectlEndpoint(socket, json.loads(output))
    except (ValueError, LookupError, TypeError):
        raise _refusal(errors) from None


def _refusal(log: bytes) -> NrtError:
    cause = " ".join(log.decode(errors="replace").split()).removeprefix("error: ")
    return NrtError(f"kubectl cannot use the kubeconfig: {cause}", "check --kubeconfig and --context")
