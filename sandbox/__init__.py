"""A local Kubernetes cluster with real kubelets on made-up NUMA machines, for the demo, tests and benchmarks.

etcd, the API server and the kubelets are real. The container runtime, device plugins and DRA drivers are stand-ins, so
no container runs. All of it lives in private namespaces, needs no root, and ends with the process that made it.

    with Cluster() as cluster, Recorder(cluster) as recorder:
        cluster.install_crds()
        node = cluster.add_node("n1", topology_policy="restricted")
        start_agent(node)
        run_pod(node, pod("db", container(2, "4Gi", {NIC: 1}), init=[container(10)]))
        recorder.wait_for(node, "cpu", [4, 16])

Cluster(kubernetes=None, api_server_flags=())
    api                  get, find, items, create, replace, patch, delete, request; by URL path, as the admin
    kubectl, helm, etcdctl, apply, install_crds
    kubeconfig, env      work inside and outside, so a subprocess can use the cluster
    kubeconfig_for_user, token, kubeconfig_for_token, api_as        other identities
    start_scheduler, start_controller_manager                       neither runs by default
    api_server, etcd, stop_api_server, start_api_server, open_socket
    add_node(name, Hardware(...), devices=, static_pods=, topology_policy=, scope=, cpu_policy=, memory_policy=,
             config=, flags=)

Node: by default two zones with 14 + 16 allocatable CPUs, 28 + 29 GiB, 4 + 4 NIC, and 2 each of WIDE and FLAT.
`cpu_policy="none", memory_policy="None"` turns the managers off.
    kubelet, restart_kubelet(**settings), stop_kubelet, start_kubelet
    set_devices, set_health, held_devices, start_dra_driver
    sysfs, kubelet_dir, notify_file, state(file), address
    power_off, remove
    cluster              its ControlPlane, which is the Cluster without `add_node` and `nodes`

On both: `run(*command)` gives a CompletedProcess and `spawn(*command, env=)` a Process (pid, log, returncode, signal,
wait, stop, kill, wait_for_log, wait_until).
They share one network: take a port from `cluster.free_port()`, and read it with `http_get`.

Pods: container, sidecar and pod build them; create_pod, run_pod, wait_for_phase and delete_pods drive them.
The chart: see `sandbox.chart.Release`.
Objects: a Recorder keeps every version with its time of arrival; amounts, attributes and quantity read one.
"""

from sandbox.agent import NRT_OPERATOR, start_agent
from sandbox.api import NODES, TOPOLOGIES, TOPOLOGIES_V1ALPHA1, Api, Json
from sandbox.cluster import Cluster
from sandbox.control_plane import ControlPlane
from sandbox.errors import ApiError, NamespacesForbidden, SandboxError
from sandbox.hardware import FLAT, GIB, MIB, NIC, WIDE, Device, Hardware
from sandbox.node import Node
from sandbox.pods import PODS, container, create_pod, delete_pods, pod, run_pod, sidecar, wait_for_phase
from sandbox.process import Process
from sandbox.recorder import Recorder, Version
from sandbox.topology import amounts, attributes, quantity
from sandbox.waiting import wait_until

__all__ = [
    "FLAT",
    "GIB",
    "MIB",
    "NIC",
    "NODES",
    "NRT_OPERATOR",
    "PODS",
    "TOPOLOGIES",
    "TOPOLOGIES_V1ALPHA1",
    "WIDE",
    "Api",
    "ApiError",
    "Cluster",
    "ControlPlane",
    "Device",
    "Hardware",
    "Json",
    "NamespacesForbidden",
    "Node",
    "Process",
    "Recorder",
    "SandboxError",
    "Version",
    "amounts",
    "attributes",
    "container",
    "create_pod",
    "delete_pods",
    "pod",
    "quantity",
    "run_pod",
    "sidecar",
    "start_agent",
    "wait_for_phase",
    "wait_until",
]
