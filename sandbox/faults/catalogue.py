"""The faults. Each starts its cause, yields while the cause lasts, and has ended it when it returns."""

import random
import resource
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from signal import SIGCONT, SIGKILL, SIGSTOP
from typing import Literal, NamedTuple

import psutil

from sandbox import NIC, NODES, TOPOLOGIES, Process, wait_until
from sandbox.faults.stage import Stage, replace_file
from sandbox.proxy import Mode
from sandbox.witness import CPU_STATE, DEVICE_STATE, MEMORY_STATE

Cause = Callable[[Stage, random.Random], Iterator[None]]
LOCAL, API = 5.0, 90.0
"""Seconds within which the object must be up to date again."""
_TOKEN_CACHE = 11


class Fault(NamedTuple):
    cause: Cause
    bound: float


def _frozen(which: Callable[[Stage], Process], stage: Stage, _: random.Random) -> Iterator[None]:
    which(stage).signal(SIGSTOP)
    yield
    which(stage).signal(SIGCONT)


def _agent_killed(stage: Stage, _: random.Random) -> Iterator[None]:
    stage.agent.kill()
    yield
    stage.start_agent()


def _controller_killed(stage: Stage, _: random.Random) -> Iterator[None]:
    stage.controller.kill()
    yield
    stage.start_controller()


def _kill_kubelet(stage: Stage) -> None:
    """Not between two paired writes of a state file, after which a kubelet refuses to start."""
    while True:
        stage.node.kubelet.signal(SIGSTOP)
        time.sleep(0.1)
        if time.monotonic() - stage.witness.moments[-1].time > 0.3:
            return stage.node.stop_kubelet(SIGKILL)
        stage.node.kubelet.signal(SIGCONT)
        time.sleep(0.25)


def _kubelet_killed(stage: Stage, _: random.Random) -> Iterator[None]:
    _kill_kubelet(stage)
    yield
    stage.node.start_kubelet()


def _api_server_killed(stage: Stage, _: random.Random) -> Iterator[None]:
    start = time.monotonic()
    stage.cluster.stop_api_server()
    yield
    stage.cluster.start_api_server()
    stage.api_outages.append((start, time.monotonic()))


def _api_server_frozen(stage: Stage, rng: random.Random) -> Iterator[None]:
    start = time.monotonic()
    yield from _frozen(lambda stage: stage.cluster.api_server, stage, rng)
    stage.api_outages.append((start, time.monotonic()))


def _through_proxy(mode: Mode, stage: Stage, _: random.Random) -> Iterator[None]:
    stage.proxy.set_mode(mode)
    yield
    stage.proxy.set_mode("pass")


def _cut_off_for_long(stage: Stage, rng: random.Random) -> Iterator[None]:
    """For longer than any of the controller's delays."""
    for _ in _through_proxy("drop", stage, rng):
        time.sleep(32)
        yield


def _compacted(stage: Stage, rng: random.Random) -> Iterator[None]:
    """The API server's own cache would hide a compaction, so it is restarted too."""
    stage.proxy.set_mode("drop")
    yield
    stage.cluster.etcdctl("compact", stage.cluster.api.get(f"{NODES}?limit=1")["metadata"]["resourceVersion"])
    list(_api_server_killed(stage, rng))
    stage.proxy.set_mode("pass")


def _etcd_restored(stage: Stage, rng: random.Random) -> Iterator[None]:
    """Resource versions go back, and so does the object."""
    stage.churn.paused = True
    time.sleep(3)
    stage.cluster.back_up_etcd()
    for healthy in (False, True):
        stage.node.set_health(NIC, [device.id for device in stage.node.devices[NIC]][-1:], healthy)
    yield
    start = time.monotonic()
    stage.cluster.restore_etcd()
    stage.api_outages.append((start, time.monotonic()))
    list(_kubelet_killed(stage, rng))  # as Kubernetes asks after a restore


def _port_flooded(stage: Stage, _: random.Random) -> Iterator[None]:
    """More clients send half a request than the agent has descriptors."""
    psutil.Process(stage.agent.pid).rlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as clients:
        for _client in range(1100):
            client = clients.enter_context(stage.cluster.open_socket())
            with suppress(OSError):
                client.connect(("127.0.0.1", stage.agent_port))
                client.send(b"GET /metrics HTTP/1.1\r\n")
        yield


def _names_reused(stage: Stage, rng: random.Random) -> Iterator[None]:
    """Pods are deleted by force and made again under their names. Then the agent and the kubelet restart."""
    stage.churn.make_again()
    list(_agent_killed(stage, rng))
    time.sleep(rng.uniform(0, 2))
    list(_kubelet_killed(stage, rng))
    for _ in range(5):
        yield


def _token_rotated(stage: Stage, _: random.Random) -> Iterator[None]:
    stage.rotate_token()
    yield
    time.sleep(_TOKEN_CACHE)  # for so long the API server goes on trusting the old one


def _socket_taken(replaced: bool, stage: Stage, _: random.Random) -> Iterator[None]:
    path = stage.node.kubelet_dir / "pod-resources/kubelet.sock"
    away = path.rename(path.with_name("away"))
    with socket.socket(socket.AF_UNIX) as deaf:
        if replaced:
            deaf.bind(str(path))
        yield
    away.replace(path)


def _state_file(harm: Literal["replaced", "removed", "cut"], stage: Stage, rng: random.Random) -> Iterator[None]:
    """The cause ends when the kubelet next writes the file, as it does for a new pod."""
    name = rng.choice([CPU_STATE, MEMORY_STATE, DEVICE_STATE])
    path = stage.node.kubelet_dir / name
    if harm == "replaced":
        replace_file(path, b"not the kubelet's\n")
    elif harm == "removed":
        path.unlink()
    else:
        with path.open("r+") as file:
            file.truncate(rng.randrange(path.stat().st_size))
    yield

    def whole() -> bool:
        with suppress(OSError, ValueError):
            return bool(stage.node.state(name))
        return False

    wait_until(whole, f"the kubelet to write {name} anew", 60)


def _inotify_exhausted(stage: Stage, _: random.Random) -> Iterator[None]:
    """The limit only meets an agent that starts under it."""
    stage.cluster.limit_inotify(0)
    stage.agent.stop()
    stage.start_agent()
    stage.agent.wait_for_log("inotify limit is reached")
    yield
    stage.cluster.limit_inotify(2**31 - 1)


def _crd_deleted(stage: Stage, _: random.Random) -> Iterator[None]:
    api = stage.cluster.api
    stage.deleted_on_purpose.add(api.get(f"{TOPOLOGIES}/{stage.node.name}")["metadata"]["uid"])
    stage.cluster.kubectl("delete", "crd", "noderesourcetopologies.topology.node.k8s.io")
    yield
    stage.cluster.install_crds()


def _node_deleted(stage: Stage, _: random.Random) -> Iterator[None]:
    stage.cluster.api.delete(f"{NODES}/{stage.node.name}")
    yield
    _kill_kubelet(stage)
    stage.node.start_kubelet()


def _policy_changed(stage: Stage, rng: random.Random) -> Iterator[None]:
    policy: Literal["single-numa-node", "restricted"] = (
        "single-numa-node" if "restricted" in stage.policy else "restricted"
    )
    scope: Literal["container", "pod"] = "pod" if rng.random() < 0.5 else "container"
    stage.policy = policy, scope
    _kill_kubelet(stage)
    yield
    stage.node.start_kubelet(topology_policy=policy, scope=scope)


def _clock_jumped(stage: Stage, rng: random.Random) -> Iterator[None]:
    replace_file(stage.clock_file, f"{rng.choice('+-')}{rng.choice([90, 3600, 6 * 3600])}".encode())
    yield


FAULTS = {
    "agent killed": Fault(_agent_killed, LOCAL),
    "agent stopped": Fault(partial(_frozen, lambda stage: stage.agent), LOCAL),
    "controller killed": Fault(_controller_killed, LOCAL),
    "controller stopped": Fault(partial(_frozen, lambda stage: stage.controller), LOCAL),
    "kubelet killed": Fault(_kubelet_killed, LOCAL),
    "kubelet stopped": Fault(partial(_frozen, lambda stage: stage.node.kubelet), LOCAL),
    "API server killed": Fault(_api_server_killed, API),
    "API server stopped": Fault(_api_server_frozen, API),
    "API server away for long": Fault(_cut_off_for_long, API),
    "etcd compacted": Fault(_compacted, API),
    "etcd restored": Fault(_etcd_restored, API),
    "HTTP port flooded": Fault(_port_flooded, LOCAL),
    "names reused": Fault(_names_reused, LOCAL),
    "429 with Retry-After": Fault(partial(_through_proxy, "429"), API),
    "500": Fault(partial(_through_proxy, "500"), API),
    "silent connections": Fault(partial(_through_proxy, "silent"), API),
    "token rotated": Fault(_token_rotated, LOCAL),
    "socket removed": Fault(partial(_socket_taken, False), LOCAL),
    "socket replaced": Fault(partial(_socket_taken, True), LOCAL),
    "state file replaced": Fault(partial(_state_file, "replaced"), LOCAL),
    "state file removed": Fault(partial(_state_file, "removed"), LOCAL),
    "state file cut short": Fault(partial(_state_file, "cut"), LOCAL),
    "inotify limit": Fault(_inotify_exhausted, LOCAL),
    "CRD deleted": Fault(_crd_deleted, LOCAL),
    "Node deleted": Fault(_node_deleted, LOCAL),
    "policy changed": Fault(_policy_changed, LOCAL),
    "clock jumped": Fault(_clock_jumped, LOCAL),
}
