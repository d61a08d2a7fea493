"""`--dra` with the real API server, scheduler, claim controller and kubelet, and a stand-in driver."""

import json
import time

import pytest

from sandbox import NRT_OPERATOR, PODS, Recorder, amounts, container, create_pod, delete_pods, pod, run_pod
from tests.support.agents import RunningAgent
from tests.support.clusters import started_cluster
from tests.support.dra import DRIVER, RESOURCE, device, resource_slice
from tests.support.versions import from_kubernetes, is_before

DRA = "/apis/resource.k8s.io/v1"
SLICES, CLAIMS = f"{DRA}/resourceslices", f"{DRA}/namespaces/default/resourceclaims"
RBAC = "/apis/rbac.authorization.k8s.io/v1"


def asking(expression="true", **exactly):
    selectors = [{"cel": {"expression": expression}}]
    return {
        "devices": {
            "requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu", "selectors": selectors, **exactly}}]
        }
    }


def user(name, **claim):
    app = container()
    app["resources"]["claims"] = [{"name": "gpu"}]
    return pod(name, app, resourceClaims=[{"name": "gpu", **claim}])


def in_zone(zone):
    return f"device.attributes['resource.kubernetes.io'].?numaNode.orValue(-1) == {zone}"


def grant(cluster, name, *rules):
    rules = [{"apiGroups": [group], "resources": resources, "verbs": verbs} for group, resources, verbs in rules]
    cluster.api.create(f"{RBAC}/clusterroles", {"metadata": {"name": name}, "rules": rules})
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}
    binding = {"metadata": {"name": name}, "roleRef": role, "subjects": [{"kind": "User", "name": "agent"}]}
    cluster.api.create(f"{RBAC}/clusterrolebindings", binding)


@from_kubernetes(34)
def test_devices_are_counted_by_zone_through_the_life_of_their_claims(fresh_cluster):
    cluster, api = fresh_cluster, fresh_cluster.api
    if not api.find(DRA):
        pytest.skip("resource.k8s.io/v1 came with Kubernetes 1.34")
    cluster.install_crds()
    cluster.start_scheduler()
    cluster.start_controller_manager("--controllers=resourceclaim-controller")
    node = cluster.add_node("n1")
    (node.sysfs / "bus/pci/devices/0000:3b:00.0").mkdir()
    (node.sysfs / "bus/pci/devices/0000:3b:00.0/numa_node").write_text("1\n")
    by_pci = device("by-pci", attributes={"resource.kubernetes.io/pciBusID": {"string": "0000:3B:00.0"}})
    odd = device("odd", attributes={"numaNode": {"string": "left"}})
    api.create(SLICES, resource_slice(device("a0", 0), device("a1", 0), device("b0", 1), device("b1", 1), by_pci, odd))
    api.create(SLICES, resource_slice(device("a0", 0), name="elsewhere", node="n2", pool="other"))
    api.create(f"{DRA}/deviceclasses", {"metadata": {"name": "gpu"}, "spec": {}})
    api.create(CLAIMS, {"metadata": {"name": "shared"}, "spec": asking(in_zone(0))})
    template = {"metadata": {"name": "far"}, "spec": {"spec": asking(in_zone(1))}}
    api.create(f"{DRA}/namespaces/default/resourceclaimtemplates", template)
    grant(cluster, "core", *((group, ["*"], ["*"]) for group in ("", "topology.node.k8s.io", "coordination.k8s.io")))
    flags = "--dra", "--kubeconfig", cluster.kubeconfig_for_user("agent")

    with Recorder(cluster) as recorder:
        # Refused its watch, the agent is ready and publishes the rest; it needs no restart once it is allowed.
        agent = RunningAgent(node, *flags).wait_ready()
        agent.process.wait_for_log("publishing without the dra integration")
        recorder.wait_for(node, "cpu", [14, 16])
        assert recorder.amounts(node, RESOURCE) == [None, None]
        grant(cluster, "slices", ("resource.k8s.io", ["resourceslices"], ["list", "watch"]))
        recorder.wait_for(node, RESOURCE, [2, 3], timeout=90)
        assert recorder.amounts(node, RESOURCE, "capacity") == [2, 3]
        assert len(agent.lines("resourceslices")) == 1

        # Refused a claim, it withdraws the devices instead of showing a taken one as free.
        create_pod(cluster, user("first", resourceClaimName="shared"))
        recorder.wait_for(node, RESOURCE, [None, None], timeout=90)
        grant(cluster, "claims", ("resource.k8s.io", ["resourceclaims"], ["get"]))
        recorder.wait_for(node, RESOURCE, [1, 3], timeout=90)
        assert len(agent.lines("resourceclaims")) == 1
        assert api.get(f"{PODS}/first")["status"]["phase"] == "Pending", "no driver has prepared the device yet"

        node.start_dra_driver(DRIVER)
        run_pod(cluster, user("second", resourceClaimName="shared"))
        api.patch(
            "/api/v1/namespaces/default", {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}}
        )
        api.create(CLAIMS, {"metadata": {"name": "admin"}, "spec": asking(in_zone(1), adminAccess=True)})
        run_pod(cluster, user("monitor", resourceClaimName="admin"))
        run_pod(cluster, user("templated", resourceClaimTemplateName="far"))
        recorder.wait_for(node, "cpu", [10, 16])
        recorder.wait_for(node, RESOURCE, [1, 2])
        assert len(agent.lines("attribute numaNode of device odd in ResourceSlice slice")) == 1
        assert "Traceback" not in agent.process.log

        def shown(*words, stdin=""):
            return cluster.run(NRT_OPERATOR, *words, stdin=stdin).stdout

        assert f"{DRIVER} (DRA)" in shown("top")
        assert f"dra/{DRIVER}=1 (node-0)" in shown("pods")
        assert "does not align DRA" in shown("fit", "-", stdin=json.dumps(user("next", resourceClaimName="shared")))

        # A restart changes no figure, even for a moment.
        restarted = time.monotonic()
        agent.process.stop()
        assert agent.process.returncode == 0
        agent = RunningAgent(node, *flags).wait_ready()
        agent.process.wait_for_log("device odd")
        delete_pods(node, "second")
        recorder.wait_for(node, "cpu", [11, 16])
        assert {tuple(amounts(each.topology, RESOURCE)) for each in recorder.versions(node, restarted)} == {(1, 2)}

        delete_pods(node, "templated")
        recorder.wait_for(node, RESOURCE, [1, 3])
        api.create(SLICES, resource_slice(device("a0", 0), device("a1", 0), device("c", 1), name="new", generation=2))
        recorder.wait_for(node, RESOURCE, [2, 1], "capacity")
        api.delete(f"{SLICES}?fieldSelector=spec.nodeName=n1")
        recorder.wait_for(node, RESOURCE, [None, None])


def test_a_cluster_without_dra_gets_one_message():
    off = "--runtime-config=resource.k8s.io/v1=false", "--feature-gates=DynamicResourceAllocation=false"
    with (
        started_cluster(api_server_flags=() if is_before(34) else off) as cluster,
        Recorder(cluster) as recorder,
    ):
        cluster.install_crds()
        node = cluster.add_node("n1")
        agent = RunningAgent(node, "--dra").wait_ready()
        run_pod(node, pod("plain", container(2)))
        recorder.wait_for(node, "cpu", [12, 16])
        agent.process.wait_for_log("does not serve resource.k8s.io/v1")
        assert len(agent.lines("WARNING") + agent.lines("ERROR")) == 1
