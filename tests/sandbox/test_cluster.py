"""What other tests and the benchmarks take for granted."""

import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from sandbox import (
    GIB,
    NIC,
    NODES,
    PODS,
    TOPOLOGIES,
    ApiError,
    Device,
    Hardware,
    Recorder,
    SandboxError,
    container,
    delete_pods,
    pod,
    run_pod,
    wait_until,
)

DRA = "/apis/resource.k8s.io/v1"


@pytest.fixture
def node(own_cluster):
    node = own_cluster.add_node("worker-1.example.com")
    yield node
    node.remove()


def test_the_kubelet_admits_by_zone_and_keeps_its_state_through_a_restart(node):
    allocatable = node.cluster.api.get(f"{NODES}/{node.name}")["status"]["allocatable"]
    assert (allocatable["cpu"], allocatable["memory"], allocatable[NIC]) == ("30", "57Gi", "8")
    assert run_pod(node, pod("too-wide", container(17)), None)["status"]["reason"] == "TopologyAffinityError"
    run_pod(node, pod("job", container(exits=0), restartPolicy="Never"), "Succeeded")
    run_pod(node, pod("whole-zone", container(16, extra={NIC: 4})))

    node.restart_kubelet()
    assert node.state("cpu_manager_state")["defaultCpuSet"] == "0-7,16-23"
    assert node.held_devices(NIC) == {"nic1-0", "nic1-1", "nic1-2", "nic1-3"}

    delete_pods(node)
    node.restart_kubelet(cpu_policy="none", memory_policy="None")
    assert node.cluster.api.get(f"{NODES}/{node.name}/proxy/configz")["kubeletconfig"]["cpuManagerPolicy"] == "none"


def test_devices_change_while_the_kubelet_runs(node):
    node.set_devices("example.com/fpga", [Device("f0", [1])])
    node.set_health(NIC, [f"nic1-{index}" for index in range(4)], healthy=False)
    assert (
        run_pod(node, pod("both", container(extra={"example.com/fpga": 1, NIC: 1})), None)["status"]["phase"]
        == "Failed"
    )
    run_pod(node, pod("fpga", container(extra={"example.com/fpga": 1})))


def test_a_scheduled_pod_gets_its_dra_device(node):
    cluster, driver = node.cluster, "gpu.example.com"
    if not cluster.api.find(DRA):
        pytest.skip("resource.k8s.io/v1 came with Kubernetes 1.34")
    scheduler = cluster.start_scheduler()
    node.start_dra_driver(driver)
    pool = {"name": "pool", "generation": 1, "resourceSliceCount": 1}
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu"}}
    for collection, spec in {
        "deviceclasses": {},
        "resourceslices": {"driver": driver, "nodeName": node.name, "pool": pool, "devices": [{"name": "gpu-7"}]},
        "namespaces/default/resourceclaims": {"devices": {"requests": [request]}},
    }.items():
        cluster.api.create(f"{DRA}/{collection}", {"metadata": {"name": "gpu"}, "spec": spec})
    user = container(resources={"claims": [{"name": "gpu"}]})
    run_pod(cluster, pod("user", user, resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]))
    scheduler.stop()
    assert '"DeviceName":"gpu-7"' in node.state("dra_manager_state")["Data"]


def test_the_kubelet_can_write_only_to_its_own_folders(node):
    rows = [line.split() for line in Path(f"/proc/{node.kubelet.pid}/mountinfo").read_text().splitlines()]
    writable = {row[4] for row in rows if row[5].startswith("rw")}
    assert "/var/lib/kubelet" in writable
    assert all(point.startswith(("/run", "/var/lib", "/var/log")) for point in writable)


def test_other_hardware_and_a_static_pod(own_cluster):
    hardware = Hardware(sockets=1, zones_per_socket=3, cores_per_zone=2, memory_per_zone=8 * GIB, hugepages_per_zone={})
    node = own_cluster.add_node("small", hardware, devices={}, static_pods=[pod("static")])
    wait_until(lambda: own_cluster.api.find(f"{PODS}/static-small"), "the mirror pod")
    zones = node.state("memory_manager_state")["machineState"].values()
    assert [zone["memoryMap"]["memory"]["allocatable"] for zone in zones] == [7 * GIB, 8 * GIB, 8 * GIB]
    node.remove()
    assert not own_cluster.api.find(f"{PODS}/static-small")
    assert not own_cluster.api.find(f"{NODES}/small")


def test_a_kubelet_that_refuses_its_settings_says_why(own_cluster):
    with pytest.raises(SandboxError, match="maxPods"):
        own_cluster.add_node("broken", config={"maxPods": -1})


def test_processes(own_cluster):
    result = own_cluster.run("sh", "-c", "cat; echo $WORD >&2; exit 3", stdin="in", env={"WORD": "err"})
    assert (result.returncode, result.stdout, result.stderr) == (3, "in", "err\n")
    with pytest.raises(SandboxError, match="no-such-program"):
        own_cluster.spawn("no-such-program")

    port = own_cluster.free_port()
    assert own_cluster.http_get(port, "/").status == 0
    server = own_cluster.spawn(sys.executable, "-m", "http.server", "--bind=127.0.0.1", port)
    wait_until(lambda: own_cluster.http_get(port, "/").status == 200)
    assert "http.server" in psutil.Process(server.pid).cmdline()
    assert server.stop() == -signal.SIGTERM
    assert "GET /" in server.log


def test_identities_work_from_outside(node):
    cluster = node.cluster

    def kubectl(kubeconfig, *arguments):
        command = [cluster.programs / "kubectl", f"--kubeconfig={kubeconfig}", *arguments]
        return subprocess.run(command, env=cluster.env, capture_output=True, text=True)

    assert 'User "ann" cannot list' in kubectl(cluster.kubeconfig_for_user("ann"), "get", "nodes").stderr
    cluster.kubectl("create", "serviceaccount", "robot")
    run_pod(node, pod("holder", serviceAccountName="robot"))
    token = cluster.token("robot", pod="holder")
    assert node.name in kubectl(cluster.kubeconfig_for_token(token), "auth", "whoami").stdout
    with pytest.raises(ApiError) as refusal:
        cluster.api_as(token).get(NODES)
    assert refusal.value.status == 403


def test_admission_policies_are_enforced(own_cluster):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}
    for kind, spec in {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": "false"}],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": "never", "validationActions": ["Deny"]},
    }.items():
        own_cluster.apply(
            {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "never"}, "spec": spec}
        )
    attempt = ("kubectl", "create", "secret", "generic", "s", "--dry-run=server")
    wait_until(lambda: "ValidatingAdmissionPolicy 'never'" in own_cluster.run(*attempt).stderr, "a denial")


def test_the_recorder_misses_nothing_when_the_api_server_restarts(own_cluster):
    api = own_cluster.api
    with Recorder(own_cluster) as recorder:
        own_cluster.install_crds()
        api.create(
            TOPOLOGIES,
            {
                "apiVersion": "topology.node.k8s.io/v1alpha2",
                "kind": "NodeResourceTopology",
                "metadata": {"name": "x"},
                "zones": [],
            },
        )
        recorder.wait_for_object("x")
        own_cluster.stop_api_server()
        with pytest.raises(ConnectionError):
            api.get(NODES)
        own_cluster.start_api_server()
        api.patch(f"{TOPOLOGIES}/x", {"topologyPolicies": ["None"]})
        wait_until(lambda: recorder.latest("x").get("topologyPolicies"))
        api.delete(f"{TOPOLOGIES}/x")
        wait_until(lambda: not recorder.latest("x"))
    assert [version.event for version in recorder.versions("x")] == ["ADDED", "MODIFIED", "DELETED"]
    assert "/registry/namespaces/default" in own_cluster.etcdctl(
        "get", "--prefix", "--keys-only", "/registry/namespaces"
    )
