"""Where the API server is, and how a request gets there and proves who sends it."""

import ssl
from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager, nullcontext

import aiohttp

from nrt_operator.cluster.errors import ApiError


class Endpoint(ABC):
    """One way to reach a cluster."""

    server: str
    """The API server's address, for messages."""
    url: str
    """What the path of each request is appended to."""
    namespace = "default"
    """The namespace of the kubeconfig's context."""
    may_prompt = False
    """Whether the first request may have to wait for the user to log in."""
    proxy: str | None = None
    tls_server_name: str | None = None

    @abstractmethod
    def connector(self) -> aiohttp.BaseConnector:
        """A new pool of connections."""

    @abstractmethod
    async def headers(self) -> list[tuple[str, str]]:
        """The headers that say who is calling."""

    @abstractmethod
    async def renew(self) -> None:
        """Reads the credentials again, because the API server has refused them."""

    @abstractmethod
    def load_certificate(self, context: ssl.SSLContext) -> None:
        """Gives the context our client certificate, if we hold one."""

    def carrying(self) -> AbstractAsyncContextManager[None]:
        """Surrounds one call, for an endpoint that can itself fail."""
        return nullcontext()

    async def explain(self, status: int, body: bytes) -> ApiError | None:
        """The real cause, if an answer with this status came from something on the way and not from the server."""
        return None
