"""Pid 1 of a cluster or a node: `init cluster FOLDER LAYOUT` or `init node FOLDER LAYOUT`.

Standard input is a socket to the owner, who sends requests on it (see `sandbox.namespace`). When it closes, however
the owner ended, pid 1 exits; the kernel then kills all else in the namespace, and the mounts go with the last process.
"""

import contextlib
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any, NoReturn

from . import layout
from .linux import Clone, unshare

MAX_REQUEST = 1 << 17
NODE_NAMESPACES = Clone.MOUNT | Clone.PID | Clone.UTS
CLUSTER_NAMESPACES = NODE_NAMESPACES | Clone.USER | Clone.NET | Clone.IPC | Clone.CGROUP


def serve(control: socket.socket) -> NoReturn:
    with contextlib.suppress(ConnectionError):
        control.send(b'{"ready": true}')
        while True:
            request, descriptors, _, _ = socket.recv_fds(control, MAX_REQUEST, 4)
            if not request:
                break
            threading.Thread(target=answer, args=(json.loads(request), *descriptors)).start()
    os._exit(0)


def answer(request: dict[str, Any], reply_descriptor: int, *streams: int) -> None:
    with socket.socket(fileno=reply_descriptor) as reply, contextlib.suppress(ConnectionError):
        if "command" in request:
            run(request, reply, streams)
        else:
            with socket.socket() as inner:
                socket.send_fds(reply, [b"{}"], [inner.fileno()])


def run(request: dict[str, Any], reply: socket.socket, streams: tuple[int, ...]) -> None:
    stdin, stdout, stderr = streams
    try:
        child = subprocess.Popen(
            request["command"], env=request["env"], cwd=request["cwd"], stdin=stdin, stdout=stdout, stderr=stderr
        )
    except OSError as error:
        reply.send(json.dumps({"error": str(error)}).encode())
        return
    finally:
        for stream in streams:
            os.close(stream)
    # The kernel translates a pid sent as credentials into the receiver's namespace.
    reply.sendmsg([b"{}"], [(socket.SOL_SOCKET, socket.SCM_CREDENTIALS, struct.pack("3i", child.pid, 0, 0))])
    reply.send(str(child.wait()).encode())


def enter_cluster_namespaces() -> None:
    user, group = os.geteuid(), os.getegid()
    unshare(CLUSTER_NAMESPACES)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {user} 1")
    Path("/proc/self/gid_map").write_text(f"0 {group} 1")


def become_pid_one(remove_afterwards: str | None = None) -> None:
    """Returns in a child, the first process of the new pid namespace. The parent waits outside for its end."""
    if child := os.fork():
        os.waitpid(child, 0)
        if remove_afterwards:
            shutil.rmtree(remove_afterwards, ignore_errors=True)
        os._exit(0)


def main(role: str, folder: str, arguments: str) -> None:
    control = socket.socket(fileno=0)
    try:
        if role == "cluster":
            enter_cluster_namespaces()
            become_pid_one(remove_afterwards=folder)
            layout.arrange_cluster(**json.loads(arguments))
        else:
            unshare(NODE_NAMESPACES)
            become_pid_one()
            layout.arrange_node(folder=folder, **json.loads(arguments))
    except OSError as error:
        control.send(json.dumps({"error": str(error), "errno": error.errno}).encode())
        os._exit(1)
    serve(control)


if __name__ == "__main__":
    main(*sys.argv[1:])
