"""Plain JSON calls through the kubernetes client. Its generated API classes would cost over 20 MiB."""

import asyncio
import json
import random
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

import aiohttp
from kubernetes.aio.client import ApiClient

from nrt_operator import __version__
from nrt_operator.cluster.credentials import load_credentials
from nrt_operator.cluster.errors import ApiError, no_answer, refusal
from nrt_operator.errors import NrtError
from nrt_operator.model.schema import Json

USER_AGENT = f"nrt-operator/{__version__}"
PAGE_SIZE = 500
_TIME_TO_SEND = 0.002
_WATCH_SECONDS = (45, 60)
_LARGEST_OBJECT = 3 * 2**20
METADATA_ONLY = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"
"""An Accept header; format it with `List` for a collection, else with nothing."""

Query = Mapping[str, str | int | None]


class Cluster:
    """Every call raises `ApiError` when it fails. Writes are made as the field manager given to `connect`."""

    def __init__(self, kubeconfig: Path | None, context: str | None, manager: str | None, timeout: float) -> None:
        self._kubeconfig, self._context = kubeconfig, context
        self._manager = manager
        self._timeout = timeout
        self._api: Any = None
        self._retired_pool: aiohttp.ClientSession | None = None
        self.context_namespace = "default"

    @classmethod
    @asynccontextmanager
    async def connect(
        cls, kubeconfig: Path | None, *, context: str | None = None, manager: str | None = None, timeout: float = 10
    ) -> AsyncIterator[Self]:
        cluster = cls(kubeconfig, context, manager, timeout)
        configuration, cluster.context_namespace = await load_credentials(kubeconfig, context)
        try:
            cluster._api = ApiClient(configuration)
        except OSError as error:
            raise NrtError(f"cannot load the certificates for {configuration.host}: {error}") from None
        try:
            yield cluster
        finally:
            await cluster._retire(None)
            await cluster._api.close()

    @property
    def server(self) -> str:
        return str(self._api.configuration.host)

    async def headers(self) -> dict[str, str]:
        """With the current token: a pod's is read again each minute."""
        token = await self._api.configuration.get_api_key_with_prefix("BearerToken")
        return {"User-Agent": USER_AGENT} | ({"Authorization": token.strip()} if token else {})

    async def renew_token(self) -> None:
        """After a 401, since the token may have been rotated."""
        fresh, _ = await load_credentials(self._kubeconfig, self._context)
        self._api.configuration.api_key = fresh.api_key
        self._api.configuration.refresh_api_key_hook = fresh.refresh_api_key_hook

    def open_session(self, middleware: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        """A session of the caller's own, for streams. Its requests pass the middleware, then gain the credentials."""

        async def sign(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
            request.headers.update(await self.headers())
            request.server_hostname = self._api.configuration.tls_server_name
            return await send(request)

        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._api.rest_client.ssl_context),
            middlewares=(middleware, sign),
            proxy=self._api.configuration.proxy,
            trust_env=True,
        )

    def kubelet_tls(self, ca: Path | None) -> ssl.SSLContext:
        """Our client certificate, for a kubelet. Its own is usually self-signed, so it is checked only given a CA."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            if ca:
                context.load_verify_locations(ca)
            else:
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        except OSError as error:
            raise NrtError(f"--kubelet-ca: cannot load {ca}: {error.strerror}") from None
        if self._api.configuration.cert_file:
            context.load_cert_chain(self._api.configuration.cert_file, self._api.configuration.key_file)
        return context

    async def request(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        *,
        large: bool = False,
    ) -> Json:
        """A `large` answer may take any time, as long as it keeps coming."""
        limit = self._timeout
        timeout = aiohttp.ClientTimeout(connect=limit, sock_read=limit) if large else aiohttp.ClientTimeout(total=limit)
        parameters = urlencode({name: value for name, value in (query or {}).items() if value})
        url = f"{self.server}{path}?{parameters}" if parameters else f"{self.server}{path}"
        sent = {"Accept": "application/json", **await self.headers(), **(headers or {})}
        pool = self._api.rest_client.pool_manager
        try:
            response = await self._api.call_api(method, url, sent, body, _request_timeout=timeout)
            data = await response.read()
        except (aiohttp.ClientError, TimeoutError, OSError) as error:
            if isinstance(error, TimeoutError) and pool and pool is self._api.rest_client.pool_manager:
                # Its idle connections have likely gone silent too, and each would cost another timeout.
                self._api.rest_client.pool_manager = None
                await self._retire(pool)
            raise no_answer(self.server, error) from None
        if response.status == 401:
            await self.renew_token()
        if response.status >= 300:
            raise refusal(response.status, data, response.headers)
        try:
            return dict(json.loads(data))
        except (ValueError, TypeError):
            raise ApiError(f"{self.server} does not answer like an API server; check the kubeconfig") from None

    async def _retire(self, pool: aiohttp.ClientSession | None) -> None:
        """A pool may still carry other calls, so it is closed only when the next one follows it."""
        earlier, self._retired_pool = self._retired_pool, pool
        if earlier:
            await earlier.close()

    async def get(self, path: str) -> Json | None:
        """None if there is no such object."""
        try:
            return await self.request("GET", path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def pages(
        self,
        path: str,
        *,
        fields: str | None = None,
        labels: str | None = None,
        metadata_only: bool = False,
        ahead: bool = False,
        cached: bool = False,
        size: int = PAGE_SIZE,
    ) -> AsyncIterator[Json]:
        """A collection, one page at a time so that a large one is never in memory whole.

        With `ahead` the server works on the next page while the caller works on this one.
        With `cached` it answers in one page if its cache is ready, and pages through etcd if not.
        """
        query: dict[str, str | int | None] = {"fieldSelector": fields, "labelSelector": labels, "limit": size}
        query["resourceVersion"] = "0" if cached else None
        headers = {"Accept": METADATA_ONLY.format("List")} if metadata_only else {}
        coming: asyncio.Task[Json] | None = None
        try:
            while True:
                page = await (coming or self.request("GET", path, query, headers=headers, large=cached))
                page["items"] = page.get("items") or []
                query |= {"continue": page["metadata"].get("continue"), "resourceVersion": None}
                if ahead and query["continue"]:
                    coming = asyncio.create_task(self.request("GET", path, query, headers=headers))
                    await asyncio.sleep(_TIME_TO_SEND)
                yield page
                if not query["continue"]:
                    return
        finally:
            if coming:
                coming.cancel()

    async def items(
        self, path: str, *, fields: str | None = None, labels: str | None = None, metadata_only: bool = False
    ) -> list[Json]:
        """A whole collection."""
        pages = self.pages(path, fields=fields, labels=labels, metadata_only=metadata_only)
        return [item async for page in pages for item in page["items"]]

    async def cached_items(self, path: str) -> list[Json]:
        """A whole collection from the server's cache, as schedulers read it. From etcd it takes four times as long."""
        return [item async for page in self.pages(path, cached=True) for item in page["items"]]

    async def current_version(self, path: str) -> int:
        """The resource version that a consistent list of the collection would have now."""
        page = await self.request("GET", path, {"limit": 1}, headers={"Accept": METADATA_ONLY.format("List")})
        return int(page["metadata"]["resourceVersion"])

    async def watch(
        self,
        path: str,
        version: str,
        *,
        fields: str | None = None,
        metadata_only: bool = False,
        on_open: Callable[[], None] = lambda: None,
    ) -> AsyncGenerator[Json, None]:
        """The events after `version`, until the server ends the stream. Status 410 means that it is too old.

        The server is asked to end it within a minute, so a stream that stays silent for longer is known to be dead.
        """
        seconds = random.randint(*_WATCH_SECONDS)
        query = {"watch": 1, "resourceVersion": version, "allowWatchBookmarks": 1, "timeoutSeconds": seconds}
        url = f"{self.server}{path}?{urlencode(query | ({'fieldSelector': fields} if fields else {}))}"
        timeout = aiohttp.ClientTimeout(connect=self._timeout, sock_read=seconds + self._timeout)
        headers = {"Accept": METADATA_ONLY.format("")} if metadata_only else {}
        try:
            async with (
                self.open_session(lambda request, send: send(request)) as session,
                session.get(url, headers=headers, timeout=timeout, read_bufsize=_LARGEST_OBJECT) as response,
            ):
                if response.status >= 300:
                    raise refusal(response.status, await response.read(), response.headers)
                on_open()
                async for line in response.content:
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        raise refusal(event["object"].get("code", 500), json.dumps(event["object"]).encode(), {})
                    yield event
        except (aiohttp.ClientError, TimeoutError, OSError, ValueError) as error:
            raise no_answer(self.server, error) from None

    async def create(self, path: str, body: Json) -> Json:
        return await self.request("POST", path, {"fieldManager": self._manager}, body)

    async def replace(self, path: str, body: Json) -> Json:
        return await self.request("PUT", path, {"fieldManager": self._manager}, body)

    async def patch(self, path: str, body: Json) -> Json:
        """A JSON merge patch. With `metadata.resourceVersion` in it, a changed object gives 409."""
        headers = {"Content-Type": "application/merge-patch+json"}
        return await self.request("PATCH", path, {"fieldManager": self._manager}, body, headers)

    async def delete(self, path: str, preconditions: Mapping[str, str]) -> None:
        await self.request("DELETE", path, body={"preconditions": preconditions})
