"""Fills a cluster straight through etcd, which takes a tenth of the time that the API server would."""

import json
import socket
from base64 import b64encode
from collections.abc import Iterable
from contextlib import closing
from http.client import HTTPConnection

from sandbox import Cluster
from sandbox.control_plane import ETCD_PORT


def put_all(cluster: Cluster, entries: Iterable[tuple[str, str]]) -> None:
    """Each entry is a key and an object as JSON."""
    with closing(HTTPConnection("127.0.0.1")) as etcd:
        etcd.sock = connect(cluster, ETCD_PORT)
        for key, value in entries:
            put = {"key": b64encode(key.encode()).decode(), "value": b64encode(value.encode()).decode()}
            etcd.request("POST", "/v3/kv/put", json.dumps(put).encode())
            if b"revision" not in (answer := etcd.getresponse().read()):
                raise SystemExit(f"etcd refuses {key}: {answer.decode()}")


def connect(cluster: Cluster, port: int) -> socket.socket:
    """A connection to a port in the cluster's network."""
    connection = cluster.open_socket()
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.connect(("127.0.0.1", port))
    return connection
