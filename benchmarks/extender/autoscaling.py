"""What `--autoscaler` costs the extender in a large cluster whose zones are full, beside the same without it."""

import argparse
import json
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection
from typing import Any

from benchmarks.compare.field import Figures
from benchmarks.compare.report import table
from benchmarks.etcd import connect, put_all
from benchmarks.extender.fleet import Fleet, running_fleet
from nrt_operator.nrt import names
from sandbox import NRT_OPERATOR, PODS, Json, container, pod, wait_until
from sandbox.made_up_nodes import idle_object
from sandbox.simulated_node import SimulatedNode

_REFUSED = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": names.WOULD_REJECT}


def _pod(name: str, status: Json, memory: str = "1Gi", **spec: Any) -> Json:
    metadata = {"name": name, "namespace": "default", "uid": name}
    return pod(name, container(10, memory), **spec) | {"metadata": metadata, "status": status}


def _entries(fleet: Fleet, waiting: int) -> Iterator[tuple[str, str]]:
    """Each node has a pinned pod in each zone, and room for a third only by its totals."""
    idle = idle_object()
    for name in fleet.names:
        node = SimulatedNode(name, idle)
        for index in range(2):
            node.admit(body := _pod(f"{name}-{index}", {"phase": "Running"}, nodeName=name))
            yield f"/registry/pods/default/{name}-{index}", json.dumps(body)
        wire = node.topology.to_wire(names.VERSIONS[0]) | {"metadata": {"name": name, "uid": name, "generation": 1}}
        yield f"/registry/{names.GROUP}/{names.PLURAL}/{name}", json.dumps(wire)
    for index in range(waiting):
        body = _pod(f"job{index}", {"phase": "Pending", "conditions": [_REFUSED]}, f"{100 + index % 10}Mi")
        yield f"/registry/pods/default/job{index}", json.dumps(body)


def _filter_seconds(fleet: Fleet, port: int) -> float:
    """The call names one node, so its time is that for which other work holds the event loop."""
    text = json.dumps({"Pod": pod("new", container(2)), "NodeNames": fleet.names[:1]})
    with closing(HTTPConnection("127.0.0.1")) as connection:
        connection.sock, started = connect(fleet.cluster, port), time.perf_counter()
        connection.request("POST", "/filter", text)
        connection.getresponse().read()
        return time.perf_counter() - started


def _writes(fleet: Fleet) -> float:
    lines = fleet.cluster.api.request("GET", "/metrics").splitlines()
    kinds = [f',resource="{each}",' for each in ("nodes", "pods", "events")]
    counts = (each for each in lines if each.startswith("apiserver_request_total{") and any(map(each.count, kinds)))
    verbs = [f'verb="{each}"' for each in ("POST", "PATCH", "DELETE")]
    return sum(float(each.split()[-1]) for each in counts if any(map(each.count, verbs)))


def _measure(fleet: Fleet, *, is_on: bool, quiet: float) -> Iterator[tuple[str, float]]:
    """It calls `filter` until the extender has written nothing for `quiet` seconds, and then for as long again."""
    cluster, (port, http_port) = fleet.cluster, (fleet.cluster.free_port(), fleet.cluster.free_port())
    first = _writes(fleet)
    flags = "--port", port, "--http-port", http_port, f"--autoscaler={str(is_on).lower()}"
    extender = cluster.spawn(NRT_OPERATOR, "extender", *flags)
    extender.wait_until(lambda: cluster.http_get(http_port, "/readyz").status == 200, "be ready", 600)
    calls: list[float] = []

    def writes_while_calling() -> float:
        before, ends = _writes(fleet), time.monotonic() + quiet
        while time.monotonic() < ends:
            calls.append(_filter_seconds(fleet, port))
            time.sleep(0.02)
        return _writes(fleet) - before

    wait_until(lambda: not writes_while_calling(), "the writes to end", 1800)
    yield "writes until settled", _writes(fleet) - first
    yield f"writes in the next {quiet:g} s", writes_while_calling()
    metrics = cluster.http_get(http_port, "/metrics").text
    extender.kill()
    for name in ("placeholders", "guarded_nodes"):
        yield name.replace("_", " "), float(metrics.partition(f"\nnrt_extender_{name} ")[2].split()[0])
    calls.sort()
    yield "median filter, ms", 1000 * calls[len(calls) // 2]
    yield "99th percentile of filter, ms", 1000 * calls[len(calls) * 99 // 100]
    yield "slowest filter, ms", 1000 * calls[-1]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.extender.autoscaling", description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=100, help="waiting pods, of ten shapes")
    parser.add_argument("--quiet", type=float, default=20, help="seconds without a write that count as settled")
    options = parser.parse_args()
    figures: Figures = {}
    with running_fleet(options.nodes) as fleet:
        put_all(fleet.cluster, _entries(fleet, options.pods))
        wait_until(lambda: fleet.cluster.api.find(f"{PODS}/{fleet.names[-1]}-1"), "the pods")
        for column in ("off", "on"):
            for measure, value in _measure(fleet, is_on=column == "on", quiet=options.quiet):
                figures.setdefault(measure, {})[column] = value
    print(table(figures, {}))


if __name__ == "__main__":
    main()
