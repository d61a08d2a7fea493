"""Plain JSON calls to the API server, by path. The kubernetes library's generated classes would cost over 20 MiB."""

import asyncio
import base64
import json
import random
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

import aiohttp

from nrt_operator import __version__
from nrt_operator.cluster.credentials import NO_IMPERSONATION
from nrt_operator.cluster.direct import DirectEndpoint
from nrt_operator.cluster.endpoint import Endpoint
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
    """A connection to the API server. Every call raises `ApiError` when it fails.

    Writes are made as the field manager `manager`. A call that gets a 429 is made again up to `retries` times.
    """

    def __init__(self, endpoint: Endpoint, manager: str | None, timeout: float, retries: int = 0) -> None:
        self._endpoint, self._manager, self._timeout, self._retries = endpoint, manager, timeout, retries
        self.server, self.url, self.context_namespace = endpoint.server, endpoint.url, endpoint.namespace
        self._session = self.open_session()
        self._retired: aiohttp.ClientSession | None = None

    @classmethod
    @asynccontextmanager
    async def connect(
        cls, kubeconfig: Path | None, *, context: str | None = None, manager: str | None = None, timeout: float = 10
    ) -> AsyncIterator[Self]:
        """Connects with the built-in client."""
        async with aclosing(
            cls(await DirectEndpoint.load(kubeconfig, context, NO_IMPERSONATION), manager, timeout)
        ) as cluster:
            yield cluster

    async def aclose(self) -> None:
        await asyncio.gather(*(session.close() for session in (self._session, self._retired) if session))

    async def headers(self) -> dict[str, str]:
        """The headers that identify us to a kubelet, which knows nothing of impersonation."""
        return {"User-Agent": USER_AGENT} | {
            name: value for name, value in await self._endpoint.headers() if name == "Authorization"
        }

    async def service_account(self) -> str | None:
        """The ServiceAccount of our token as `namespace/name`, or None for other credentials."""
        with suppress(ValueError, LookupError, TypeError):
            claims = (await self.headers())["Authorization"].split(".")[1]
            match str(json.loads(base64.urlsafe_b64decode(f"{claims}=="))["sub"]).split(":"):
                case ["system", "serviceaccount", namespace, name]:
                    return f"{namespace}/{name}"
        return None

    async def renew_token(self) -> None:
        """Reads the credentials again after a 401, since the token or the certificate may have been rotated."""
        await self._endpoint.renew()
        await self._replace_session(self._session)

    def open_session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        """A session of the caller's own. Its requests pass the middlewares, then gain the credentials."""

        async def sign(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
            request.headers["User-Agent"] = USER_AGENT
            request.headers.update(await self._endpoint.headers())
            request.server_hostname = self._endpoint.tls_server_name
            return await send(request)

        # Without `trust_env`, which would also send the passwords in ~/.netrc.
        return aiohttp.ClientSession(
            connector=self._endpoint.connector(), middlewares=(*middlewares, sign), proxy=self._endpoint.proxy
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
        self._endpoint.load_certificate(context)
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
        """Makes one call and returns its JSON. A `large` answer may take any time, as long as it keeps coming."""
        limit = self._timeout
        timeout = aiohttp.ClientTimeout(connect=limit, sock_read=limit) if large else aiohttp.ClientTimeout(total=limit)
        parameters = urlencode({name: value for name, value in (query or {}).items() if value})
        url = f"{self.url}{path}?{parameters}" if parameters else f"{self.url}{path}"
        options = {"json": body, "headers": {"Accept": "application/json", **(headers or {})}, "timeout": timeout}
        for _ in range(self._retries):
            try:
                return await self._send(method, url, options)
            except ApiError as error:
                if error.status != 429:
                    raise
                await asyncio.sleep(error.retry_after or 1)
        return await self._send(method, url, options)

    async def _send(self, method: str, url: str, options: dict[str, Any]) -> Json:
        session = self._session
        try:
            async with session.request(method, url, allow_redirects=False, **options) as response:
                data = await response.read()
        except (aiohttp.ClientError, TimeoutError, OSError) as error:
            if isinstance(error, TimeoutError):  # its idle connections have likely gone silent too
                await self._replace_session(session)
            raise no_answer(self.server, error) from None
        if response.status >= 300:
            raise await self._refusal(response.status, data, response.headers)
        try:
            return dict(json.loads(data))
        except (ValueError, TypeError):
            raise ApiError(f"{self.server} does not answer like an API server", fix="check the kubeconfig") from None

    async def _refusal(self, status: int, body: bytes, headers: Mapping[str, str]) -> ApiError:
        if status == 401:
            await self.renew_token()
        return await self._endpoint.explain(status, body) or refusal(status, body, headers)

    async def _replace_session(self, session: aiohttp.ClientSession) -> None:
        """Opens a new session. The old one may still carry calls, so it is closed only at the next replacement."""
        if session is self._session:
            earlier, self._retired, self._session = self._retired, session, self.open_session()
            if earlier:
                await earlier.close()

    async def get(self, path: str) -> Json | None:
        """The object at a path, or None if there is none."""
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
        url = f"{self.url}{path}?{urlencode(query | ({'fieldSelector': fields} if fields else {}))}"
        timeout = aiohttp.ClientTimeout(connect=self._timeout, sock_read=seconds + self._timeout)
        headers = {"Accept": METADATA_ONLY.format("")} if metadata_only else {}
        try:
            async with (
                self.open_session() as session,
                session.get(url, headers=headers, timeout=timeout, read_bufsize=_LARGEST_OBJECT) as response,
            ):
                if response.status >= 300:
                    raise await self._refusal(response.status, await response.read(), response.headers)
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

    async def merge_by_key(self, path: str, body: Json) -> Json:
        """A strategic merge patch. It changes one entry of a list, such as a condition, and leaves the others."""
        headers = {"Content-Type": "application/strategic-merge-patch+json"}
        return await self.request("PATCH", path, {"fieldManager": self._manager}, body, headers)

    async def delete(self, path: str, preconditions: Mapping[str, str]) -> None:
        await self.request("DELETE", path, body={"preconditions": preconditions})
