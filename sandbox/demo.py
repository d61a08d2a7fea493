"""Installs the chart beside two real kubelets on made-up machines, and shows its three programs at work."""

import argparse
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterable

from rich.console import Console
from rich.table import Table

from nrt_operator.model.routing import ROUTING_LABEL
from sandbox.agent import NRT_OPERATOR
from sandbox.api import NODES, TOPOLOGIES, TOPOLOGIES_V1ALPHA1
from sandbox.chart import Release
from sandbox.cluster import Cluster
from sandbox.errors import NamespacesForbidden, SandboxError
from sandbox.hardware import GIB, NIC, Device, Hardware
from sandbox.node import Node
from sandbox.pods import container, create_pod, pod, sidecar, wait_for_phase
from sandbox.recorder import Recorder
from sandbox.topology import amounts
from sandbox.waiting import wait_until
from sandbox.workloads import create_priority_class, create_workload, pods_of, refusal, start_workload_controllers

console = Console(markup=False, highlight=False)


def heading(text: str) -> None:
    console.print(f"\n== {text}", style="bold", soft_wrap=True)


def show_kubectl(cluster: Cluster, *arguments: str) -> None:
    console.print(f"\n$ kubectl {shlex.join(arguments)}", style="cyan", soft_wrap=True)
    console.out(cluster.kubectl(*arguments), end="")


def show_zones(cluster: Cluster, collection: str = TOPOLOGIES) -> None:
    units = {"cpu": 1, "memory": GIB, NIC: 1}
    table = Table("NODE", "ZONE", "CPUS FREE", "GIB FREE", "NICS FREE", box=None, pad_edge=False)
    for topology in cluster.api.items(collection):
        for index, zone in enumerate(topology["zones"]):
            cells = [
                " of ".join(
                    f"{(amounts(topology, resource, field)[index] or 0) / unit:g}"
                    for field in ("available", "allocatable")
                )
                for resource, unit in units.items()
            ]
            table.add_row(topology["metadata"]["name"], zone["name"], *cells)
    console.print()
    console.print(table)


def start_nodes(cluster: Cluster) -> tuple[Node, Node]:
    heading("Starting two kubelets")
    console.out("n1 has two NUMA zones and the policy single-numa-node; n2 has four and the policy restricted.")
    four_zones = Hardware(zones_per_socket=2, cores_per_zone=4, memory_per_zone=16 * GIB)
    return cluster.add_node("n1"), cluster.add_node("n2", four_zones, topology_policy="restricted")


def add_node_for_examples(cluster: Cluster) -> None:
    heading("Adding the node big, with the GPUs, SR-IOV functions and hugepages that examples/ asks for")
    devices = {
        "nvidia.com/gpu": [Device(f"gpu{index}", [index // 2]) for index in range(4)],
        "intel.com/sriov": [Device(f"vf{index}", [1]) for index in range(8)],
    }
    hardware = Hardware(cores_per_zone=16, memory_per_zone=64 * GIB, hugepages_per_zone={GIB: 8})
    cluster.add_node("big", hardware, devices=devices)
    release = Release(cluster)
    release.start_ready(release.create_pod("daemonsets/nrt-operator-agent", "big", probed=False))


def install_chart(cluster: Cluster) -> None:
    heading("Installing charts/nrt-operator with Helm")
    console.out("No container runs here: each pod's program is a process with that pod's arguments, mounts and token.")
    release = Release(cluster)
    release.install({"controller": {"replicas": 1, "settings": {"orphanAfter": "3s"}}, "scheduler": {"enabled": True}})
    agents = [release.create_pod("daemonsets/nrt-operator-agent", name, probed=False) for name in cluster.nodes]
    others = [
        release.create_pod(f"deployments/nrt-operator-{name}", "n1", probed=False)
        for name in ("controller", "scheduler")
    ]
    release.connect_webhook()
    release.start_ready(*agents, *others)
    release.wait_for_routing()
    for name in ("controller", "scheduler"):  # their pods have been made by hand
        cluster.kubectl("rollout", "pause", f"deployment/nrt-operator-{name}", "--namespace=nrt-operator")
    start_workload_controllers(cluster)
    cluster.start_scheduler()


def show_burst(cluster: Cluster, *, is_routed: bool) -> None:
    """The zones have room for five of these pods, and the nodes' totals for more."""
    name, manifest = "routed" if is_routed else "opted-out", pod("", container(6))
    if is_routed:
        heading("A Deployment without a schedulerName asks for six pods of 6 CPUs at once")
    else:
        heading("A Deployment that opts out asks the default scheduler for six pods of 6 CPUs at once")
    metadata = {"name": name, "labels": {} if is_routed else {ROUTING_LABEL: "disabled"}}
    path = create_workload(cluster, "Deployment", manifest | {"metadata": metadata}, 6)

    def rejected() -> int:
        return sum(each["status"]["phase"] == "Failed" for each in pods_of(cluster, name))

    def is_settled() -> bool:
        pods = pods_of(cluster, name)
        running = sum(each["status"]["phase"] == "Running" for each in pods)
        return running == 5 and (rejected() >= 3 or any(map(refusal, pods)))

    wait_until(is_settled, f"the pods of {name} to settle", 120, 0.2)
    show_kubectl(cluster, "get", "pods", f"--selector=app={name}")
    console.out(f"\nRejected by a kubelet so far: {rejected()}")
    for reason in filter(None, map(refusal, pods_of(cluster, name))):
        console.out(f"One pod waits: {reason.partition(' no new claims')[0].partition(' preemption:')[0]}")
    if not is_routed:
        cluster.api.delete(f"{path}?propagationPolicy=Foreground")
        wait_until(lambda: not pods_of(cluster, name), f"the pods of {name} to go", 120, 0.2)


def show_preemption(cluster: Cluster) -> None:
    heading("An urgent pod needs 10 CPUs in one zone, and preempts only the pods that free one")
    create_priority_class(cluster, "urgent", 1000)
    urgent = create_pod(cluster, pod("urgent", container(10), priorityClassName="urgent"))
    wait_for_phase(cluster, urgent, "Running", timeout=120)
    show_kubectl(cluster, "get", "events", "--field-selector=reason=Preempted")
    show_kubectl(cluster, "nrt", "pods", "urgent")
    cluster.kubectl("delete", "deployment/routed", "pod/urgent", "--cascade=foreground")


def place_pods(recorder: Recorder, n1: Node, n2: Node) -> None:
    heading("Placing pods")
    console.out("database on n1: 2 CPUs, after an init container whose 10 CPUs the kubelet keeps held")
    console.out("router   on n2: 4 CPUs and 2 NICs, beside a sidecar with 2 CPUs")
    database = create_pod(n1, pod("database", container(2, "8Gi"), init=[container(10)]))
    router = create_pod(n2, pod("router", container(4, "4Gi", {NIC: 2}), init=[sidecar(2)]))
    wait_for_phase(n1, database, "Running")
    wait_for_phase(n2, router, "Running")
    recorder.wait_for(n1, "cpu", [4, 16])
    recorder.wait_for(n2, "cpu", [0, 8, 8, 8])


def show_controller(cluster: Cluster) -> None:
    heading("Another publisher claims 12 free CPUs of 8 for the node n3")
    api, path = cluster.api, f"{TOPOLOGIES}/n3"
    cpu = {"name": "cpu", "capacity": "8", "allocatable": "8", "available": "12"}
    body = {
        "apiVersion": "topology.node.k8s.io/v1alpha2",
        "kind": "NodeResourceTopology",
        "metadata": {"name": "n3"},
        "topologyPolicies": ["SingleNUMANodeContainerLevel"],
        "zones": [{"name": "node-0", "type": "Node", "resources": [cpu]}],
    }
    api.create(NODES, {"metadata": {"name": "n3"}})
    api.create(TOPOLOGIES, body)
    wait_until(lambda: api.get(path)["metadata"].get("labels"), "the controller to flag n3", 60)
    show_kubectl(cluster, "get", "noderesourcetopologies")
    show_kubectl(
        cluster, "get", "nrt", "n3", r"-ocustom-columns=REASONS:.metadata.annotations.nrt-operator\.io/reasons"
    )
    heading("The Node n3 goes. Nothing owns its object, so the controller collects it")
    show_kubectl(cluster, "delete", "node", "n3")
    wait_until(lambda: not api.find(path), "the controller to delete n3's object", 60)
    show_kubectl(cluster, "get", "noderesourcetopologies")


def tour(cluster: Cluster) -> None:
    n1, n2 = start_nodes(cluster)
    install_chart(cluster)
    with Recorder(cluster) as recorder:
        show_kubectl(cluster, "get", "noderesourcetopologies")
        show_zones(cluster)
        place_pods(recorder, n1, n2)
    show_kubectl(cluster, "get", "pods")
    show_kubectl(cluster, "get", "noderesourcetopologies")
    show_zones(cluster)
    heading("The same objects through v1alpha1")
    columns = "NAME:.metadata.name,POLICIES:.topologyPolicies[*],ZONES:.zones[*].name"
    show_kubectl(cluster, "get", "noderesourcetopologies.v1alpha1.topology.node.k8s.io", f"-ocustom-columns={columns}")
    show_zones(cluster, TOPOLOGIES_V1ALPHA1)
    show_controller(cluster)
    for is_routed in (False, True):
        show_burst(cluster, is_routed=is_routed)
    show_preemption(cluster)


def closing_notes(nodes: Iterable[Node]) -> str:
    flags = (
        shlex.join(("--node-name", node.name, "--kubelet-dir", str(node.kubelet_dir), "--sysfs-root", str(node.sysfs)))
        for node in nodes
    )
    lines = (
        "\nNo container runs, so `kubectl exec` and `kubectl logs` cannot work.",
        "To read a node, give `nrt-operator hints`, `pods`, `doctor` or `snapshot` its flags:",
        *(f"  {each}" for each in flags),
        "The chart's pods were made by hand, so `helm upgrade` and `helm uninstall` do not change them.",
    )
    return "\n".join(lines)


def keep_running(cluster: Cluster) -> None:
    add_node_for_examples(cluster)
    heading(f"The cluster stays up until Ctrl-C or `kill {os.getpid()}`. In another terminal:")
    path = f"{NRT_OPERATOR.parent}:{cluster.programs}:$PATH"
    # A Node's address exists only in the cluster's network. From outside, /configz would be asked of some other host.
    console.out(f'export KUBECONFIG={cluster.kubeconfig} PATH="{path}" NRT_CONFIGZ=false')
    console.out("kubectl get nrt n1 -o yaml")
    console.out(closing_notes(cluster.nodes.values()))
    signal.pause()


def show_this_machine(error: NamespacesForbidden) -> int:
    print(error, file=sys.stderr)
    heading("Meanwhile, this machine's own topology: nrt-operator snapshot -o table")
    return subprocess.run([NRT_OPERATOR, "snapshot", "-o", "table"]).returncode


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m sandbox.demo", description=__doc__)
    parser.add_argument("--keep", action="store_true", help="leave the cluster running until Ctrl-C")
    keep = parser.parse_args().keep
    try:
        heading("Starting etcd and an API server in private namespaces")
        with Cluster() as cluster:
            tour(cluster)
            if keep:
                keep_running(cluster)
    except NamespacesForbidden as error:
        return show_this_machine(error)
    except (SandboxError, TimeoutError) as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    heading("The cluster is gone again. `make demo KEEP=1` leaves it running.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
