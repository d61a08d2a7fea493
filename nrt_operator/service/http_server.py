"""An HTTP server that slow or many clients cannot exhaust. aiohttp's own takes any number of connections."""

import asyncio
import logging
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from nrt_operator.errors import NrtError

log = logging.getLogger(__name__)

Handler = Callable[[web.BaseRequest, bytes], Awaitable[web.StreamResponse]]
"""Answers a request, given its whole body."""

_HANDSHAKE = 2.0
"""The cap on connections applies only after it."""
_BACKLOG = 64
"""asyncio accepts this many at a time, and a few such batches hold descriptors before the cap applies to them."""


@dataclass(frozen=True)
class HttpLimits:
    """The limits for the clients of one port."""

    body_bytes: int = 0
    connections: int = 256
    request_seconds: float = 10
    """The time that a client has to send a whole request. The handler's own time is not limited."""
    idle_seconds: float = 120
    """The idle time between requests. Go's clients drop a connection after 90 s, so never use one that we close."""


class _Connections:
    """The open connections. One too many closes the one that has kept us waiting longest, so probes get through."""

    def __init__(self, limits: HttpLimits) -> None:
        self._limits = limits
        self._waiting: dict[asyncio.Transport, asyncio.TimerHandle] = {}
        self._idle: set[asyncio.Transport] = set()
        self._busy: set[asyncio.Transport] = set()

    def opened(self, transport: asyncio.Transport) -> None:
        self._wait(transport, self._limits.request_seconds)
        if len(self._waiting) + len(self._busy) > self._limits.connections:
            self._drop(next(iter(self._waiting)))

    def received(self, transport: asyncio.Transport) -> None:
        if transport in self._idle:
            self._wait(transport, self._limits.request_seconds)

    def answering(self, transport: asyncio.Transport) -> None:
        self.closed(transport)
        self._busy.add(transport)

    def answered(self, transport: asyncio.Transport) -> None:
        if transport in self._busy:
            self._wait(transport, self._limits.idle_seconds)
            self._idle.add(transport)

    def closed(self, transport: asyncio.Transport) -> None:
        if timer := self._waiting.pop(transport, None):
            timer.cancel()
        self._idle.discard(transport)
        self._busy.discard(transport)

    def _wait(self, transport: asyncio.Transport, seconds: float) -> None:
        self.closed(transport)
        self._waiting[transport] = asyncio.get_running_loop().call_later(seconds, self._drop, transport)

    def _drop(self, transport: asyncio.Transport) -> None:
        self.closed(transport)
        transport.abort()


class _CountedProtocol(asyncio.Protocol):
    """Passes a connection on to aiohttp's protocol, and tells `_Connections` what happens to it."""

    def __init__(self, http: asyncio.Protocol, connections: _Connections) -> None:
        self._http, self._connections = http, connections

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport
        self._http.connection_made(transport)
        self._connections.opened(transport)

    def data_received(self, data: bytes) -> None:
        self._connections.received(self._transport)
        self._http.data_received(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._connections.closed(self._transport)
        self._http.connection_lost(error)

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()


async def _read_body(request: web.BaseRequest, limit: int) -> bytes | None:
    """The request's body, or None if it is over the limit."""
    if (request.content_length or 0) > limit:
        return None
    body = bytearray()
    async for chunk in request.content.iter_any():
        body += chunk
        if len(body) > limit:
            return None
    return bytes(body)


@asynccontextmanager
async def serve(
    handler: Handler, address: str | None, port: int, limits: HttpLimits, *, fix: str, tls: ssl.SSLContext | None = None
) -> AsyncIterator[int]:
    """Serves for the length of the block, and gives the port. `fix` is the advice if it cannot listen there.

    A handler runs to its end even if its client leaves.
    """
    connections = _Connections(limits)

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        body = await _read_body(request, limits.body_bytes)
        if body is None:
            return web.Response(status=413, text=f"this port takes bodies of at most {limits.body_bytes:,} bytes\n")
        if (transport := request.transport) is None:
            return web.Response(status=408)
        connections.answering(transport)
        try:
            return await handler(request, body)
        except web.HTTPException:
            raise
        except Exception:
            log.exception("cannot answer a request for %s", request.path)
            return web.Response(status=500, text="internal error; see the log\n")
        finally:
            connections.answered(transport)

    # aiohttp would log a traceback for each malformed or broken-off request.
    silent = logging.Logger(__name__, logging.CRITICAL)
    http = web.Server(handle, access_log=None, logger=silent, auto_decompress=False)
    runner = web.ServerRunner(http, shutdown_timeout=1)
    await runner.setup()
    try:
        listener = await asyncio.get_running_loop().create_server(
            lambda: _CountedProtocol(http(), connections),
            address,
            port,
            backlog=_BACKLOG,
            ssl=tls,
            ssl_handshake_timeout=_HANDSHAKE if tls else None,
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise NrtError(f"cannot listen on port {port}: {cause}", fix) from None
    try:
        yield listener.sockets[0].getsockname()[1]
    finally:
        listener.close()
        await runner.cleanup()
