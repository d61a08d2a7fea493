"""What many waiting pods cost the extender, beside the same extender with none."""

import argparse
import json
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.compare.field import Figures
from benchmarks.compare.report import table
from benchmarks.etcd import connect, put_all
from benchmarks.extender.fleet import Fleet, running_fleet
from nrt_operator.nrt import names
from sandbox import NRT_OPERATOR, PODS, Json, container, pod, wait_until


def _waiting_pod(index: int) -> Json:
    """Each has a shape of its own, and fits no zone."""
    body = pod(name := f"job{index}", container(20, f"{100 + index}Mi"))
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": names.WOULD_REJECT}
    status = {"phase": "Pending", "conditions": [condition]}
    return body | {"metadata": {"name": name, "namespace": "default", "uid": name}, "status": status}


def _seconds(fleet: Fleet, port: int, path: str, body: Json | None = None) -> float:
    with closing(HTTPConnection("127.0.0.1")) as connection:
        connection.sock = connect(fleet.cluster, port)
        text, started = body and json.dumps(body), time.perf_counter()
        connection.request("POST" if body else "GET", path, text or None)
        if (response := connection.getresponse()).status != 200:
            raise SystemExit(response.read().decode())
        response.read()
        return time.perf_counter() - started


def _measure(fleet: Fleet, pods: int, calls: int) -> Iterator[tuple[str, float]]:
    """The extender starts beside the waiting pods. The scheduler then retries them, and nodes change meanwhile."""
    cluster, (port, http_port) = fleet.cluster, (fleet.cluster.free_port(), fleet.cluster.free_port())
    extender = cluster.spawn(NRT_OPERATOR, "extender", "--port", port, "--http-port", http_port)
    extender.wait_until(lambda: cluster.http_get(http_port, "/readyz").status == 200, "be ready", 300)
    probes, verbs = [], []
    for index in range(calls):
        name = fleet.names[index % len(fleet.names)]
        fleet.admit(name, pod("", container(1)) | {"metadata": {"name": "small", "uid": f"small{index}"}})
        others = [each for each in fleet.names if each != name]
        body = _waiting_pod(index) if pods else pod("new", container(4))
        verbs.append(_seconds(fleet, port, "/filter", {"Pod": body, "NodeNames": others}))
        probes.append(_seconds(fleet, http_port, "/healthz"))
    status = Path(f"/proc/{extender.pid}/status").read_text()
    extender.kill()
    yield "slowest /healthz, ms", 1000 * max(probes)
    yield "slowest filter, ms", 1000 * max(verbs)
    yield "mean filter, ms", 1000 * sum(verbs) / calls
    yield "peak RSS, MiB", int(status.partition("VmHWM:")[2].split()[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.extender.waiting", description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=10_000)
    parser.add_argument("--calls", type=int, default=500, help="calls of filter")
    options = parser.parse_args()
    figures: Figures = {}
    with running_fleet(options.nodes) as fleet:
        for count in (0, options.pods):
            entries = ((f"/registry/pods/default/job{each}", json.dumps(_waiting_pod(each))) for each in range(count))
            put_all(fleet.cluster, entries)
            wait_until(lambda: not count or fleet.cluster.api.find(f"{PODS}/job{count - 1}"), "the pods")  # noqa: B023
            for measure, value in _measure(fleet, count, options.calls):
                figures.setdefault(measure, {})[f"{count:,} waiting pods"] = value
    print(table(figures, {}))


if __name__ == "__main__":
    main()
