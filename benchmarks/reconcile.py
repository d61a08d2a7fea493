"""`python -m benchmarks.reconcile`: the CPU time from the kubelet's bytes to the patch, on a large node and on ten."""

import json
import statistics
import time
from collections.abc import Callable

from nrt_operator.accounting.draft import draft_topology
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import build_ledger
from nrt_operator.cluster.topologies import changes
from nrt_operator.kubelet import podresources_pb2 as wire
from nrt_operator.kubelet.podresources import decode_allocatable, decode_list
from nrt_operator.kubelet.state import PARSERS
from nrt_operator.model.kubelet import CPU_STATE, DEVICE_STATE, MEMORY_STATE, KubeletView
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.machine import Cpu, Machine, NumaZone
from nrt_operator.model.node import Node
from nrt_operator.model.pod import Pod
from nrt_operator.model.schema import Json
from nrt_operator.service.process import calm_garbage_collector
from nrt_operator.settings.agent import AgentSettings
from sandbox import GIB, NIC

ZONES, REPEATS = 16, 21
CONFIG = KubeletConfig(
    cpu_manager_policy="static", memory_manager_policy="Static", topology_manager_policy="single-numa-node"
)
SETTINGS = AgentSettings(node_name="n1")


class LargeNode:
    """Pod n is in zone n mod 16, as are CPU n and device n. Each pod holds 4 CPUs, 1 GiB and 2 devices."""

    def __init__(self, scale: int) -> None:
        self._cpus, self._devices, self._memory = range(1024 * scale), range(512 * scale), 64 * GIB * scale
        distances = dict.fromkeys(range(ZONES), 21)
        zones = (
            NumaZone(z, frozenset(self._cpus[z::ZONES]), self._memory, {2**21: 0}, distances) for z in range(ZONES)
        )
        self.machine = Machine(tuple(zones), {cpu: Cpu(cpu, cpu, cpu % ZONES) for cpu in self._cpus})
        self.node = Node(name="n1", allocatable={"cpu": len(self._cpus), "memory": self._memory * ZONES, "pods": 5000})
        asked = [{"name": "app", "resources": {"limits": {"cpu": 4, "memory": GIB, NIC: 2}}}]
        self.pods = [
            Pod.parse({"name": f"p{n}", "uid": f"u{n}", "phase": "Running", "containers": asked}, "")
            for n in range(250 * scale)
        ]
        offered = [wire.Memory(memory_type="memory", size=self._memory, topology=_on(zone)) for zone in range(ZONES)]
        reply = wire.AllocatableReply(cpu_ids=self._cpus, memory=offered, devices=map(_device, self._devices))
        self.allocatable = reply.SerializeToString()

    def listed(self, pods: int) -> bytes:
        def entry(n: int) -> wire.Pod:
            memory = [wire.Memory(memory_type="memory", size=GIB, topology=_on(n))]
            app = wire.Container(name="app", cpu_ids=_share(n, 4), memory=memory, devices=map(_device, _share(n, 2)))
            return wire.Pod(name=f"p{n}", namespace="default", containers=[app])

        return wire.ListReply(pods=map(entry, range(pods))).SerializeToString()

    def files(self, pods: int) -> dict[str, bytes]:
        numbers = range(pods)
        cpus = {f"u{n}": {"app": ",".join(map(str, _share(n, 4)))} for n in numbers}
        blocks = {f"u{n}": {"app": [{"numaAffinity": [n % ZONES], "type": "memory", "size": GIB}]} for n in numbers}
        zones = {
            z: {"cells": [z], "memoryMap": {"memory": {"reserved": GIB * len(numbers[z::ZONES])}}} for z in range(ZONES)
        }
        ids = [
            {
                "PodUID": f"u{n}",
                "ContainerName": "app",
                "ResourceName": NIC,
                "DeviceIDs": {n % ZONES: [f"d{d}" for d in _share(n, 2)]},
            }
            for n in numbers
        ]
        documents: dict[str, Json] = {
            CPU_STATE: {"policyName": "static", "entries": cpus},
            MEMORY_STATE: {"policyName": "Static", "machineState": zones, "entries": blocks},
            DEVICE_STATE: {"Data": {"PodDeviceEntries": ids}},
        }
        return {name: json.dumps(document).encode() for name, document in documents.items()}


def _share(pod: int, count: int) -> list[int]:
    return [(pod // ZONES * count + index) * ZONES + pod % ZONES for index in range(count)]


def _on(number: int) -> wire.Topology:
    return wire.Topology(nodes=[{"ID": number % ZONES}])


def _device(number: int) -> wire.Devices:
    return wire.Devices(resource_name=NIC, device_ids=[f"d{number}"], topology=_on(number))


def _reconcile(node: LargeNode, pods: int, live: Json) -> Callable[[], Json]:
    """The dearest kind: all three files and both replies have changed."""
    listed, files = node.listed(pods), node.files(pods)

    def run() -> Json:
        parsed = {name: PARSERS[name](data) for name, data in files.items()}
        view = KubeletView(CONFIG, decode_allocatable(node.allocatable), decode_list(listed), parsed)
        inputs = Inputs(node.machine, view, node.node, tuple(node.pods[:pods]))
        wanted = draft_topology(inputs, build_ledger(inputs), SETTINGS).to_wire("v1alpha2")
        wanted["metadata"]["ownerReferences"] = [node.node.owner_reference]
        json.dumps(changes(live, wanted))
        return wanted

    return run


def milliseconds(scale: int) -> float:
    node = LargeNode(scale)
    live = _reconcile(node, len(node.pods) - 1, {"metadata": {}})()
    run, times = _reconcile(node, len(node.pods), live), []
    for _ in range(REPEATS):
        start = time.process_time()
        wanted = run()
        times.append(time.process_time() - start)
    assert sum(int(zone["resources"][0]["available"]) for zone in wanted["zones"]) == 24 * scale
    return statistics.median(times) * 1000


if __name__ == "__main__":
    calm_garbage_collector()
    one, ten = milliseconds(1), milliseconds(10)
    print(f"250 pods, 1,024 CPUs, 16 zones, 512 devices: {one:.1f} ms of CPU")
    print(f"ten times the pods, CPUs and devices: {ten:.1f} ms, {ten / one:.1f} times as much")
