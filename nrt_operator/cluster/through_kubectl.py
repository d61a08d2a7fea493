"""Has kubectl carry the requests, so that a kubeconfig means exactly what it means to kubectl.

`kubectl proxy` does the TLS, the proxies, the login plugins and the impersonation.
"""

import asyncio
import json
import ssl
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import aiohttp

from nrt_operator.cluster.endpoint import Endpoint
from nrt_operator.cluster.errors import ApiError
from nrt_operator.cluster.kubectl_proxy import KubectlProxy, ended, kubectl_proxy, start_failure
from nrt_operator.model.schema import Json

_TIME_TO_EXIT = 0.5
"""A process's connections close before its exit is reported."""


class KubectlEndpoint(Endpoint):
    """A running `kubectl proxy`."""

    url = "http://localhost"

    def __init__(self, proxy: KubectlProxy, config: Json) -> None:
        self._kubectl = proxy
        self.server = config["clusters"][0]["cluster"]["server"]
        self.namespace = config["contexts"][0]["context"].get("namespace") or "default"
        self.may_prompt = any("exec" in each["user"] for each in config.get("users") or ())

    def connector(self) -> aiohttp.BaseConnector:
        return aiohttp.UnixConnector(str(self._kubectl.socket))

    @asynccontextmanager
    async def carrying(self) -> AsyncIterator[None]:
        """Starts the proxy again if it has ended, and names it as the cause if it ends during the call."""
        process = await self._kubectl.running()
        try:
            yield
        except ApiError as error:
            if not error.status:
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), _TIME_TO_EXIT)
                if process.returncode is not None:
                    raise ended(process.returncode) from None
            raise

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


@asynccontextmanager
async def through_kubectl(kubectl: str, flags: Sequence[str]) -> AsyncIterator[KubectlEndpoint]:
    """Runs the proxy for the length of the block. `flags` are kubectl's connection flags."""
    config = await _chosen_config(kubectl, flags)
    # A proxy that is started again must reach the same cluster, even after `kubectl config use-context`.
    async with kubectl_proxy(kubectl, [*flags, f"--context={config['contexts'][0]['name']}"]) as proxy:
        yield KubectlEndpoint(proxy, config)


async def _chosen_config(kubectl: str, flags: Sequence[str]) -> Json:
    """The kubeconfig, cut down to the context in use."""
    view = await asyncio.create_subprocess_exec(
        *(kubectl, "config", "view", "--minify", "--output=json", *flags),
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=PIPE,
    )
    output, errors = await view.communicate()
    with suppress(ValueError):
        match json.loads(output):
            case {"clusters": [{"cluster": {"server": _}}], "contexts": [{"name": _, "context": {}}]} as config:
                return dict(config)
    raise start_failure(errors)
