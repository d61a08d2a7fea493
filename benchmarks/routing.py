"""Times the routing webhook over TLS, beside the cheapest answer that the same port gives."""

import argparse
import json
import ssl
import time
from contextlib import closing
from http.client import HTTPConnection
from statistics import median, quantiles

from benchmarks.etcd import connect
from sandbox import NIC, Cluster, container, pod
from sandbox.extender import NumaScheduler


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.routing", description=__doc__)
    parser.add_argument("--calls", type=int, default=2000)
    calls, context = parser.parse_args().calls, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    times: dict[str, list[float]] = {"/route": [], "/none": []}
    with Cluster() as cluster, closing(HTTPConnection("127.0.0.1")) as connection:
        cluster.install_crds()
        connection.sock = context.wrap_socket(connect(cluster, NumaScheduler(cluster, routes=True).routing_port))
        for index in range(calls):
            # Each has a shape of its own, so that no cache flatters the result.
            manifest = pod("p", container(4, f"{100 + index}Mi", {NIC: 1}), container("100m"), init=[container(1)])
            body = json.dumps({"request": {"uid": "1", "object": manifest}}).encode()
            for path, seen in times.items():
                started = time.perf_counter()
                connection.request("POST", path, body)
                answer = connection.getresponse().read()
                seen.append(1000 * (time.perf_counter() - started))
                if (b"patch" in answer) != (path == "/route"):
                    raise SystemExit(answer.decode())
    for name, seen in zip(("a pod is routed", "a 404"), times.values(), strict=True):
        print(f"{name}: median {median(seen):.2f} ms, p99 {quantiles(seen, n=100)[-1]:.2f} ms")


if __name__ == "__main__":
    main()
