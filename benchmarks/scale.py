"""What the controller costs with many Nodes, objects and Leases on a real API server.

python -m benchmarks.scale [--nodes 500 5000] [--seconds 300]

While it idles, each Lease is renewed once a minute and each Node's status is written every five, as in a real cluster.
The default length covers a whole cycle of the controller: five sweeps and one new list of everything.
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.etcd import put_all
from nrt_operator.cluster.leases import micro_time
from nrt_operator.nrt import names
from sandbox import NODES, NRT_OPERATOR, TOPOLOGIES, Cluster, Json, start_agent, wait_until

LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
PATTERN = "the-pattern"
HEARTBEAT, NODE_REPORT = 60, 300


@dataclass(frozen=True)
class Cost:
    nodes: int
    first_pass: float
    start_cpu: float
    peak_mib: float
    idle_millicores: float
    writes: int


def note(message: str) -> None:
    print(message, file=sys.stderr)


def real_pattern(cluster: Cluster) -> dict[str, Json]:
    """A Node, an object and a Lease as a kubelet and an agent made them, by their folder in etcd."""
    node = cluster.add_node(PATTERN)
    start_agent(node)
    lease = wait_until(lambda: cluster.api.find(f"{LEASES}/{PATTERN}"), "the agent's Lease", 180)
    pattern = {
        "minions": cluster.api.get(f"{NODES}/{PATTERN}"),
        f"{names.GROUP}/{names.PLURAL}": cluster.api.get(f"{TOPOLOGIES}/{PATTERN}"),
        "leases/default": lease,
    }
    node.remove()
    for body in pattern.values():
        del body["metadata"]["resourceVersion"]
    return pattern


def copies(pattern: dict[str, Json], index: int) -> Iterator[tuple[str, str]]:
    for folder, body in pattern.items():
        for zone in body.get("zones", ()):  # figures of its own, so that no cache of quantities flatters the result
            memory = next(resource for resource in zone["resources"] if resource["name"] == "memory")
            memory["available"] = f"{index + 1}Mi"
        text = json.dumps(body).replace(PATTERN, f"node-{index}")
        for uid in (each["metadata"]["uid"] for each in pattern.values()):
            text = text.replace(uid, f"{index:08x}{uid[8:]}")
        yield f"/registry/{folder}/node-{index}", text


def keep_alive(cluster: Cluster, nodes: int, seconds: float) -> float:
    """Returns the share of the writes that were made, which is below 1 if the machine cannot keep the pace."""

    def beat(turn: int) -> bool:
        if time.monotonic() > started + seconds + 1:
            return False
        time.sleep(max(started + turn * HEARTBEAT / nodes - time.monotonic(), 0))
        cluster.api.patch(f"{LEASES}/node-{turn % nodes}", {"spec": {"renewTime": micro_time()}})
        report, between = divmod(turn, NODE_REPORT // HEARTBEAT)
        if not between:
            ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": f"{micro_time()[:19]}Z"}
            cluster.api.patch(f"{NODES}/node-{report % nodes}/status", {"status": {"conditions": [ready]}})
        return True

    started = time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(beat, range(int(seconds * nodes / HEARTBEAT))))
    return sum(made) / len(made) if made else 1


def versions(cluster: Cluster) -> set[tuple[str, str]]:
    return {(each["metadata"]["name"], each["metadata"]["resourceVersion"]) for each in cluster.api.items(TOPOLOGIES)}


def measure(cluster: Cluster, nodes: int, seconds: float) -> Cost:
    before, started = versions(cluster), time.monotonic()
    controller = cluster.spawn(NRT_OPERATOR, "controller", "--http-port", cluster.free_port())
    controller.wait_for_log(f"first pass: {nodes} objects, {nodes} Nodes; 0 invalid, 0 stale", 600)
    process, idle_from = psutil.Process(controller.pid), time.monotonic()
    start_cpu = sum(process.cpu_times()[:2])
    note(f"first pass over {nodes} after {idle_from - started:.1f} s; idling for {seconds:g} s")
    if (share := keep_alive(cluster, nodes, seconds)) < 0.99:
        note(f"this machine made only {share:.0%} of the cluster's writes, so the idle figure is too low")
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
        pattern = real_pattern(cluster)
        print(" nodes  first pass s  its CPU s  peak RSS MiB  idle millicores  writes  CPU ms per node  KiB per node")
        empty = measure(cluster, 0, min(options.seconds, 20))
        report(empty, empty)
        present = 0
        for nodes in sorted(options.nodes):
            note(f"making {nodes} nodes")
            put_all(cluster, (entry for index in range(present, nodes) for entry in copies(pattern, index)))
            present = nodes
            report(measure(cluster, nodes, options.seconds), empty)


if __name__ == "__main__":
    main()
