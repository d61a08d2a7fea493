"""Made-up nodes whose simulated agents publish each pod that is bound there."""

import json
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from benchmarks.etcd import put_all
from nrt_operator.nrt import names
from sandbox import NODES, PODS, TOPOLOGIES, Cluster, Json, Recorder, container, pod, wait_until
from sandbox.made_up_nodes import idle_object
from sandbox.recorder import Version
from sandbox.simulated_node import SimulatedNode

_OBJECTS = f"/registry/{names.GROUP}/{names.PLURAL}"
CPUS = 30
"""The allocatable CPUs of each node, in zones of 14 and 16."""


class Fleet:
    """Keeps what became of each pod, by its name."""

    def __init__(self, cluster: Cluster, size: int, agents: ThreadPoolExecutor) -> None:
        self.cluster, self.names, self._agents = cluster, [f"node-{index}" for index in range(size)], agents
        self._idle = idle_object()
        self._in_use: dict[str, SimulatedNode] = {}
        self._locks = {name: threading.Lock() for name in self.names}
        self.bound_at: dict[str, float] = {}
        self.counted_at: dict[str, float] = {}
        """When the write had been made in which its node's object counts it."""
        self.admitted: dict[str, Future[bool]] = {}
        self.refused: set[str] = set()

    def create(self) -> None:
        put_all(self.cluster, self._entries())
        for path in (NODES, TOPOLOGIES):
            last = f"{path}?resourceVersion=0&fieldSelector=metadata.name={self.names[-1]}"
            wait_until(lambda: self.cluster.api.items(last), "the API server's cache", 300, 0.5)  # noqa: B023

    def pod_changed(self, version: Version) -> None:
        body = version.topology
        name, node = body["metadata"]["name"], body["spec"].get("nodeName")
        if node and name not in self.bound_at:
            self.admitted[name] = self._agents.submit(self.admit, node, body)
            self.bound_at[name] = version.arrived
        elif any(each.get("reason") == "Unschedulable" for each in body["status"].get("conditions", ())):
            self.refused.add(name)

    def admit(self, name: str, body: Json) -> bool:
        with self._locks[name]:
            node = self._in_use[name] = self._in_use.get(name) or SimulatedNode(name, self._idle)
            if admitted := node.admit(body):
                self._publish(name, node)
                self.counted_at[body["metadata"]["name"]] = time.monotonic()
            return admitted

    def is_decided(self, name: str) -> bool:
        """Whether the pod's node has admitted or rejected it."""
        return name in self.admitted and self.admitted[name].done()

    def fill(self, cpus: int) -> None:
        """Has every object show a pod of this size in each zone. It writes straight to etcd, which is far quicker."""
        full = SimulatedNode("full", self._idle)
        for uid in ("first", "second"):
            full.admit(pod("", container(cpus)) | {"metadata": {"uid": uid}})
        wire = full.topology.to_wire(names.VERSIONS[0])
        bodies = {name: wire | {"metadata": {"name": name, "uid": name, "generation": 1}} for name in self.names}
        put_all(self.cluster, ((f"{_OBJECTS}/{name}", json.dumps(body)) for name, body in bodies.items()))

    def empty(self, name: str) -> None:
        """Frees all that the node's object counts."""
        with self._locks[name]:
            self._in_use.pop(name, None)
            self._publish(name, SimulatedNode(name, self._idle))

    def reset(self) -> None:
        """Deletes all pods, and empties all nodes."""
        self.cluster.api.delete(f"{PODS}?gracePeriodSeconds=0")
        for admission in list(self.admitted.values()):
            admission.result()
        list(self._agents.map(self.empty, list(self._in_use)))

    def _publish(self, name: str, node: SimulatedNode) -> None:
        wire = node.topology.to_wire(names.VERSIONS[0])
        patch = {key: wire[key] for key in ("zones", "attributes")}
        self.cluster.api.patch(f"{TOPOLOGIES}/{name}?fieldManager=nrt-operator", patch)

    def _entries(self) -> Iterator[tuple[str, str]]:
        totals = {"cpu": str(CPUS), "memory": "57Gi", "pods": "110"}
        node = {"apiVersion": "v1", "kind": "Node", "status": {"capacity": totals, "allocatable": totals}}
        topology = SimulatedNode("idle", self._idle).topology.to_wire(names.VERSIONS[0])
        for index, name in enumerate(self.names):
            # Figures of its own, so that no cache of equal objects flatters the result.
            memory = next(each for each in topology["zones"][0]["resources"] if each["name"] == "memory")
            memory["available"] = f"{28 * 1024 - index % 8192}Mi"
            for folder, body in (("/registry/minions", node), (_OBJECTS, topology)):
                metadata = {"name": name, "uid": str(uuid.uuid4()), "generation": 1}
                yield f"{folder}/{name}", json.dumps(body | {"metadata": metadata})


@contextmanager
def running_fleet(size: int) -> Iterator[Fleet]:
    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster())
        cluster.install_crds()
        fleet = Fleet(cluster, size, stack.enter_context(ThreadPoolExecutor(4)))
        fleet.create()
        stack.enter_context(Recorder(cluster, PODS, fleet.pod_changed))
        yield fleet
