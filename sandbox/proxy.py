"""A proxy on the loopback in front of the API server, which can be made to fail as networks and servers do."""

import json
import select
import socket
import ssl
import threading
from collections import Counter
from contextlib import closing, suppress
from typing import Literal, Self

from sandbox.cluster import Cluster

Mode = Literal["pass", "drop", "silent", "429", "500"]
_CHUNK = 1 << 16


class Proxy:
    """Its clients speak plain HTTP to `url`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._port = cluster, cluster.free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.seen: Counter[str] = Counter()
        """How often it answered in each mode, and how often the server said 401 or 410."""
        self._mode: Mode = "pass"
        self._era = 0
        self._silenced: set[int] = set()

    def __enter__(self) -> Self:
        self._listener = self._cluster.open_socket()
        self._listener.bind(("127.0.0.1", self._port))
        self._listener.listen()
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._silenced.clear()
        self.set_mode("drop")
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def set_mode(self, mode: Mode) -> None:
        """Ends the open connections; those that have gone silent stay so for good, as behind a lost NAT entry."""
        if mode == "silent":
            self._silenced |= {self._era, self._era + 1}
        self._mode = mode
        self._era += 1

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client, self._mode, self._era), daemon=True).start()

    def _serve(self, client: socket.socket, mode: Mode, era: int) -> None:
        with client, suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if mode == "pass":
                self._relay(client, era)
            elif mode in ("429", "500") and client.recv(_CHUNK):
                self.seen[mode] += 1
                body = json.dumps({"kind": "Status", "code": int(mode), "message": "the proxy fails on purpose"})
                head = f"HTTP/1.1 {mode} Fault\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n"
                wait = "Retry-After: 2\r\n" if mode == "429" else ""
                client.sendall(f"{head}{wait}Connection: close\r\n\r\n{body}".encode())
            self.seen["silent"] += era in self._silenced
            while era in self._silenced and client.recv(_CHUNK):
                pass

    def _relay(self, client: socket.socket, era: int) -> None:
        with closing(self._cluster.api.connect()) as connection:
            server = connection.sock
            while era == self._era:
                for source in select.select([client, server], [], [], 0.05)[0]:
                    data = _read(source)
                    if data == b"" or era != self._era:
                        return
                    if data:
                        self.seen.update(code for code in ("401", "410") if f'"code":{code}'.encode() in data)
                        (server if source is client else client).sendall(data)


def _read(source: socket.socket) -> bytes | None:
    """None where TLS had only something of its own to say."""
    source.setblocking(False)
    try:
        return source.recv(_CHUNK)
    except ssl.SSLWantReadError:
        return None
    finally:
        source.setblocking(True)
