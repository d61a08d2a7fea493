"""What the controller costs with many Nodes, objects and Leases on a real API server.

python -m benchmarks.scale [--nodes 500 5000] [--seconds 300]

While it idles, each Lease is renewed once a minute and each Node's status is written every five, as in a real cluster.
The default length covers a whole cycle of the controller: five sweeps and one new list of everything.
"""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil

from nrt_operator.cluster.leases import micro_time
from nrt_operator.model import names
from sandbox import NODES, NRT_OPERATOR, TOPOLOGIES, Cluster, Json, Recorder, start_agent

LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
HEARTBEAT, NODE_REPORT = 60, 300


@dataclass(frozen=True)
class Cost:
    nodes: int
    first_pass: float
    start_cpu: float
    peak_mib: float
    idle_millicores: float
    writes: int


def real_pair(cluster: Cluster) -> tuple[Json, Json]:
    """A Node as its kubelet made it, and its object as the agent did."""
    node = cluster.add_node("pattern")
    with Recorder(cluster) as recorder:
        start_agent(node)
        pair = cluster.api.get(f"{NODES}/pattern"), recorder.wait_for_object(node, 180)
    node.remove()
    return pair[0], pair[1]


def add_copy(cluster: Cluster, pattern: tuple[Json, Json], index: int) -> None:
    name = f"node-{index}"
    node, topology = (json.loads(json.dumps(body)) for body in pattern)
    metadata = {"name": name} | {key: node["metadata"].get(key) for key in ("labels", "annotations")}
    uid = cluster.api.create(f"{NODES}?fieldManager=kubelet", node | {"metadata": metadata})["metadata"]["uid"]
    owned = {"name": name, "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}]}
    for zone in topology["zones"]:  # figures of its own, so that no cache of parsed quantities flatters the result
        memory = next(resource for resource in zone["resources"] if resource["name"] == "memory")
        memory["available"] = f"{index + 1}Mi"
    cluster.api.create(f"{TOPOLOGIES}?fieldManager={names.AGENT_MANAGER}", topology | {"metadata": owned})
    spec = {"holderIdentity": name, "leaseDurationSeconds": HEARTBEAT, "renewTime": micro_time()}
    cluster.api.create(LEASES, {"metadata": owned | {"labels": {names.LEASE_LABEL: "agent"}}, "spec": spec})


def keep_alive(cluster: Cluster, nodes: int, seconds: float) -> None:
    def beat(turn: int) -> None:
        time.sleep(max(started + turn * HEARTBEAT / nodes - time.monotonic(), 0))
        cluster.api.patch(f"{LEASES}/node-{turn % nodes}", {"spec": {"renewTime": micro_time()}})
        report, between = divmod(turn, NODE_REPORT // HEARTBEAT)
        if not between:
            ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": f"{micro_time()[:19]}Z"}
            cluster.api.patch(f"{NODES}/node-{report % nodes}/status", {"status": {"conditions": [ready]}})

    started = time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(beat, range(int(seconds * nodes / HEARTBEAT))))


def versions(cluster: Cluster) -> set[tuple[str, str]]:
    return {(each["metadata"]["name"], each["metadata"]["resourceVersion"]) for each in cluster.api.items(TOPOLOGIES)}


def measure(cluster: Cluster, nodes: int, seconds: float) -> Cost:
    before, started = versions(cluster), time.monotonic()
    controller = cluster.spawn(NRT_OPERATOR, "controller", "--http-port", cluster.free_port())
    controller.wait_for_log(f"first pass: {nodes} objects, {nodes} Nodes; 0 invalid, 0 stale", 600)
    process, idle_from = psutil.Process(controller.pid), time.monotonic()
    start_cpu = sum(process.cpu_times()[:2])
    keep_alive(cluster, nodes, seconds)
    time.sleep(max(idle_from + seconds - time.monotonic(), 0))
    millicores = 1000 * (sum(process.cpu_times()[:2]) - start_cpu) / (time.monotonic() - idle_from)
    peak_kib = int(Path(f"/proc/{controller.pid}/status").read_text().partition("VmHWM:")[2].split()[0])
    controller.stop()
    return Cost(nodes, idle_from - started, start_cpu, peak_kib / 1024, millicores, len(before - versions(cluster)))


def report(cost: Cost, empty: Cost) -> None:
    line = f"{cost.nodes:>6}{cost.first_pass:>14.1f}{cost.start_cpu:>11.2f}{cost.peak_mib:>14.1f}"
    line += f"{cost.idle_millicores:>17.1f}{cost.writes:>8}"
    if cost.nodes:
        line += f"{1000 * (cost.start_cpu - empty.start_cpu) / cost.nodes:>17.2f}"
        line += f"{1024 * (cost.peak_mib - empty.peak_mib) / cost.nodes:>14.1f}"
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--seconds", type=float, default=305, help="how long to idle at each size")
    options = parser.parse_args()
    with Cluster() as cluster:
        cluster.install_crds()
        pattern = real_pair(cluster)
        print(" nodes  first pass s  its CPU s  peak RSS MiB  idle millicores  writes  CPU ms per node  KiB per node")
        empty = measure(cluster, 0, min(options.seconds, 20))
        report(empty, empty)
        present = 0
        for nodes in sorted(options.nodes):
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda index: add_copy(cluster, pattern, index), range(present, nodes)))
            present = nodes
            report(measure(cluster, nodes, options.seconds), empty)


if __name__ == "__main__":
    main()
