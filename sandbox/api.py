"""A small JSON client of the API server."""

import http.client
import json
import select
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from sandbox.errors import ApiError

Json = dict[str, Any]
NODES = "/api/v1/nodes"
TOPOLOGIES = "/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies"
TOPOLOGIES_V1ALPHA1 = "/apis/topology.node.k8s.io/v1alpha1/noderesourcetopologies"
AWAY = (OSError, http.client.HTTPException)
"""What a call raises while the API server is down."""
_LONGEST_IDLE = 30.0
"""The server hangs up after 90 s, which could otherwise fall in the middle of a call."""


def _hung_up(connection: http.client.HTTPConnection) -> bool:
    poller = select.poll()
    poller.register(connection.sock, select.POLLIN)
    return bool(poller.poll(0))


class Api:
    """Takes URL paths, keeps connections alive, and is safe to share among threads. A refusal raises ApiError."""

    def __init__(self, connect: Callable[[], socket.socket], authority: bytes, token: str) -> None:
        self._connect = connect
        self._tls = ssl.create_default_context(cadata=authority.decode())
        self._token = token
        self._idle: deque[tuple[http.client.HTTPConnection, float]] = deque()

    def get(self, path: str) -> Json:
        return self._json("GET", path)

    def find(self, path: str) -> Json | None:
        """As `get`, with None for 404."""
        return self._json_if_found("GET", path)

    def items(self, path: str) -> list[Json]:
        return list(self.get(path)["items"])

    def create(self, collection: str, body: Json) -> Json:
        return self._json("POST", collection, body)

    def replace(self, path: str, body: Json) -> Json:
        return self._json("PUT", path, body)

    def patch(self, path: str, body: Json | list[Json]) -> Json:
        """A merge patch, or a JSON patch if `body` is a list."""
        kind = "json" if isinstance(body, list) else "merge"
        return self._json("PATCH", path, body, f"application/{kind}-patch+json")

    def delete(self, path: str) -> Json | None:
        """Deletes an object or a collection; None if it was not there."""
        return self._json_if_found("DELETE", path)

    def request(self, method: str, path: str, body: Any = None, content_type: str = "application/json") -> str:
        connection = self._take_connection()
        try:
            response = self.send(connection, method, path, body, content_type)
            text = response.read().decode()
        except BaseException:
            connection.close()
            raise
        if not response.will_close:
            self._idle.append((connection, time.monotonic()))
        if response.status >= 400:
            raise ApiError(f"{method} {path}", response.status, text)
        return text

    def connect(self) -> http.client.HTTPConnection:
        """A connection of the caller's own, as a watch needs."""
        plain = self._connect()
        connection = http.client.HTTPConnection(*plain.getpeername())
        connection.auto_open = False  # it would dial the caller's own network
        connection.sock = self._tls.wrap_socket(plain, server_hostname=connection.host)
        return connection

    def send(
        self,
        connection: http.client.HTTPConnection,
        method: str,
        path: str,
        body: Any = None,
        content_type: str = "application/json",
    ) -> http.client.HTTPResponse:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": content_type, "User-Agent": "sandbox"}
        connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
        return connection.getresponse()

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()

    def _take_connection(self) -> http.client.HTTPConnection:
        while True:
            try:
                connection, since = self._idle.pop()
            except IndexError:
                return self.connect()
            if time.monotonic() - since < _LONGEST_IDLE and not _hung_up(connection):
                return connection
            connection.close()

    def _json(self, method: str, path: str, body: Any = None, content_type: str = "application/json") -> Json:
        return dict(json.loads(self.request(method, path, body, content_type)))

    def _json_if_found(self, method: str, path: str) -> Json | None:
        try:
            return self._json(method, path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None
