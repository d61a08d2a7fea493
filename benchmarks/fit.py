"""How long `fit` takes on many nodes, and on one node with 16 zones.

python -m benchmarks.fit [--nodes 5000] [--no-cluster]
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, product
from pathlib import Path

from nrt_operator.admission import masks, reading
from nrt_operator.nrt import names
from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.node_info import NodeInfo
from sandbox import NIC, NRT_OPERATOR, TOPOLOGIES, Cluster, Hardware, Json, container, pod
from sandbox.made_up_nodes import idle_object, made_up_node, pod_info
from sandbox.simulated_node import SimulatedNode

SIXTEEN = Hardware(sockets=4, zones_per_socket=4)
RUNS = 3
PODS = {
    "one zone": pod("p", container(8, "8Gi", {NIC: 1})),
    "init and two containers": pod("p", container(4, "4Gi", {NIC: 1}), container(2), init=[container(6)]),
    "8 zones for everything": pod("p", container(120, "210Gi", {NIC: 30})),
    "unequal widths": pod("p", container(100, "70Gi", {NIC: 14, "hugepages-2Mi": "1Gi"})),
    "two wide containers with devices": pod("p", *[container(40, "70Gi", {NIC: 10})] * 2),
    "two uneven containers with devices": pod("p", *[container(40, "8Gi", {NIC: 6})] * 2),
    "too large": pod("p", container(300, "600Gi")),
}


def many_objects(count: int) -> list[Json]:
    """Two zones each, in 200 different states."""
    rng = random.Random(1)

    def load() -> list[Json]:
        sizes = [(rng.randint(1, 6), f"{rng.randint(200, 6000)}Mi") for _ in range(rng.randint(0, 9))]
        return [pod("p", container(*size, {NIC: 1} if rng.random() < 0.3 else None)) for size in sizes]

    states = [made_up_node(*load()).to_wire(names.VERSIONS[0]) for _ in range(200)]
    return [states[index % len(states)] | {"metadata": {"name": f"n{index}"}} for index in range(count)]


def timed(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> tuple[float, float]:
    """The least wall and CPU seconds of a few runs."""
    runs = []
    for _ in range(RUNS):
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        result = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=env, check=False)
        wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        if result.returncode > 1 or b"Traceback" in result.stderr:
            sys.exit(result.stderr.decode())
        runs.append((wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime))
    return min(wall for wall, _ in runs), min(cpu for _, cpu in runs)


def _print_times(rows: Mapping[str, tuple[float, float]]) -> None:
    """The first row is the baseline."""
    base = next(iter(rows.values()))[0]
    for name, (wall, cpu) in rows.items():
        print(f"  {name:<44}{wall:6.2f} s wall {cpu:6.2f} s CPU {wall / base:6.2f}x")


def on_many_nodes(count: int, with_cluster: bool, folder: Path) -> None:
    objects, saved, manifest = many_objects(count), folder / "objects.json", folder / "pod.json"
    saved.write_text(json.dumps({"kind": "List", "items": objects}))
    manifest.write_text(json.dumps(PODS["one zone"]))
    fit: list[str | Path] = [NRT_OPERATOR, "fit", manifest]
    print(f"{count:,} nodes (goal: fit within 3 s)")
    _print_times(
        {
            "python -m json.tool, on the saved file": timed([sys.executable, "-m", "json.tool", saved]),
            "fit --objects": timed([*fit, "--objects", saved]),
            f"fit --objects --replicas {count}": timed([*fit, "--objects", saved, "--replicas", str(count)]),
        }
    )
    if with_cluster:
        with Cluster() as cluster, ThreadPoolExecutor(8) as pool:
            cluster.install_crds()
            list(pool.map(lambda body: cluster.api.create(TOPOLOGIES, body), objects))
            kubectl: list[str | Path] = [cluster.programs / "kubectl", "get", names.PLURAL, "-o", "json"]
            _print_times({"kubectl get -o json": timed(kubectl, cluster.env), "fit": timed(fit, cluster.env)})


def _full_cluster(count: int) -> Iterator[Json]:
    """Nodes whose zones are nearly filled with pods of 2 to 6 CPUs, and those pods."""
    rng, idle = random.Random(3), idle_object()
    owners = [{"kind": "ReplicaSet", "name": "work", "controller": True}]
    for index in range(count):
        node = SimulatedNode(name := f"n{index}", idle)
        for number in range(6):
            body = pod("", container(rng.randint(2, 6)), nodeName=name) | {"status": {"phase": "Running"}}
            body["metadata"] = {"name": (key := f"{name}-{number}"), "uid": key, "ownerReferences": owners}
            if node.admit(body):
                yield body
        filler = pod("", container(6), nodeName=name)
        for number in range(2):
            node.admit(filler | {"metadata": {"name": "filler", "uid": f"{name}-filler-{number}"}})
        yield node.topology.to_wire(names.VERSIONS[0])


def making_room(count: int, folder: Path) -> None:
    saved = folder / "full.json"
    saved.write_text(json.dumps({"kind": "List", "items": list(_full_cluster(count))}))
    rows = {"python -m json.tool, on the saved file": timed([sys.executable, "-m", "json.tool", saved])}
    for cpus in (7, 10, 16):
        (manifest := folder / "pod.json").write_text(json.dumps(pod("large", container(cpus))))
        command: list[str | Path] = [NRT_OPERATOR, "fit", manifest, "--objects", saved, "--make-room"]
        answer = subprocess.run([*command, "-o", "json"], capture_output=True, check=False).stdout
        moves = sum(len(entry.get("move", ())) for entry in json.loads(answer))
        rows[f"--make-room for {cpus} CPUs: {moves or 'no'} moves"] = timed(command)
    for drained in (1, 20):
        nodes = [f"n{index}" for index in range(drained)]
        rows[f"drain of {drained} nodes"] = timed([NRT_OPERATOR, "drain", *nodes, "--objects", saved])
    print(f"{count:,} nearly full nodes (goal: --make-room and drain within 5 s)")
    _print_times(rows)


def _sixteen_zone_nodes() -> Iterator[tuple[str, Json]]:
    """Idle, and with uneven use. Burstable pods take devices and form no memory group, which leaves most masks."""
    rng = random.Random(2)
    loads = {
        "idle": [],
        "some pinned": [pod("p", container(rng.randint(7, 13), f"{rng.randint(1, 20000)}Mi")) for _ in range(5)],
        "devices in use": [pod("p", container(1, "1Gi", {NIC: 3}, guaranteed=False)) for _ in range(7)],
    }
    policies = ("single-numa-node", "restricted", "best-effort", "none")
    for policy, closest, load in product(policies, ("false", "true"), loads):
        options = {"max-allowable-numa-nodes": "16", "prefer-closest-numa-nodes": closest}
        node = made_up_node(
            *loads[load], hardware=SIXTEEN, topology_manager_policy=policy, topology_manager_policy_options=options
        )
        yield f"{policy}, {load}{', closest' if closest == 'true' else ''}", node.to_wire(names.VERSIONS[0])


def _cold_seconds(body: Json, manifest: Json) -> float:
    """Parsing and judging, with nothing left from an earlier run."""
    for module in (masks, reading.cpus, reading.devices):
        for value in vars(module).values():
            getattr(value, "cache_clear", lambda: None)()
    start = time.process_time()
    NodeInfo.of(Topology.from_wire(body, "node")).judge(pod_info(manifest))
    return time.process_time() - start


def on_sixteen_zones() -> None:
    start, free = time.process_time(), [16] * 16
    fitting = sum(sum(mask) >= 100 for size in range(1, 17) for mask in combinations(free, size))
    base = time.process_time() - start
    nodes = list(_sixteen_zone_nodes())
    print(f"One node with 16 zones: the slowest of {len(nodes)} settings, in CPU time (goal: 50 ms)")
    print(f"  {f'walking every mask once for CPUs ({fitting:,} fit)':<48}{base * 1000:6.1f} ms   1.00x")
    for name, manifest in PODS.items():
        seconds, where = max((min(_cold_seconds(body, manifest) for _ in range(RUNS)), label) for label, body in nodes)
        print(f"  {name:<48}{seconds * 1000:6.1f} ms {seconds / base:6.2f}x  {where}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Times fit.")
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--no-cluster", action="store_true", help="read only a saved file")
    arguments = parser.parse_args()
    on_sixteen_zones()
    with tempfile.TemporaryDirectory() as folder:
        on_many_nodes(arguments.nodes, not arguments.no_cluster, Path(folder))
        making_room(1000, Path(folder))


if __name__ == "__main__":
    main()
