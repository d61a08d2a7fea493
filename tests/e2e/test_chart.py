"""The chart under Helm, with the agent and the controller run as its pods describe them."""

import json
import shutil

import pytest
import yaml

from sandbox import NODES, PODS, TOPOLOGIES, ApiError, Recorder, attributes, container, pod, run_pod, wait_until
from sandbox.chart import Release
from tests.support.clusters import started_cluster
from tests.support.dra import device, resource_slice
from tests.support.installs import AGENT, CONTROLLER, topology
from tests.support.rendering import EVERYTHING_ON, INTEGRATIONS

pytestmark = pytest.mark.timeout(600)

LEASES = "/apis/coordination.k8s.io/v1/namespaces/nrt-operator/leases"
EVENTS = "/api/v1/namespaces/default/events"
DRA = "/apis/resource.k8s.io/v1"
TAINT = "example.com/new"
KINDS = (
    "daemonsets,deployments,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,configmaps,"
    "networkpolicies,poddisruptionbudgets,validatingadmissionpolicies,validatingadmissionpolicybindings"
)


@pytest.fixture
def audited_cluster(tmp_path):
    rule = {"level": "Metadata", "userGroups": ["system:serviceaccounts"], "omitStages": ["RequestReceived"]}
    (tmp_path / "audit.yaml").write_text(
        yaml.dump({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]})
    )
    flags = f"--audit-policy-file={tmp_path}/audit.yaml", f"--audit-log-path={tmp_path}/audit.log"
    with started_cluster(api_server_flags=flags) as cluster:
        yield cluster


def calls(folder):
    """Account, verb, resource and status of each call that a ServiceAccount has made."""
    lines = (folder / "audit.log").read_text().split("\n")[:-1]
    return {
        (entry["user"]["username"].split("-")[-1], entry["verb"], resource, entry["responseStatus"]["code"])
        for entry in map(json.loads, lines)
        if (resource := entry.get("objectRef", {}).get("resource"))
    }


def refusal(call, path, *body):
    try:
        call(f"{path}?dryRun=All", *body)
    except ApiError as error:
        return f"{error.status} {error}"
    return ""


def installed_names(cluster):
    ours = "--selector=app.kubernetes.io/managed-by=Helm"
    return set(cluster.kubectl("get", KINDS, "--all-namespaces", ours, "-ojsonpath={.items[*].metadata.name}").split())


def output(release, in_pod, script, container=0):
    process = release.execute(in_pod, ["sh", "-c", script], container)
    process.wait()
    return process.log


def test_from_install_to_cleanup(audited_cluster, tmp_path):
    cluster, api, release = audited_cluster, audited_cluster.api, Release(audited_cluster)
    assert "No image is published" in release.install()
    n1, n2 = cluster.add_node("n1"), cluster.add_node("n2")
    with Recorder(cluster) as recorder:
        (n2.kubelet_dir / "checkpoints").rmdir()  # as with the feature gate off
        pods = [release.create_pod(AGENT, "n1"), release.create_pod(AGENT, "n2"), release.create_pod(CONTROLLER, "n2")]
        running = release.start_ready(*pods)
        for node in (n1, n2):
            assert "nodeTopologyPodsFingerprint" in attributes(recorder.wait_for_object(node))
        knows_configz = int(api.get("/version")["minor"]) >= 33
        assert ("/configz" not in running[0].process.log) == knows_configz
        check_agent_works(n1, recorder)
        check_controller_works(cluster)
        assert [call for call in calls(tmp_path) if call[3] == 403] == []

        assert list((n1.kubelet_dir / "pki").glob("*.key"))
        masked = "cd /var/lib/kubelet && find pods pki plugins plugins_registry checkpoints -mindepth 1; ls *_state"
        assert all(name.endswith("_state") for name in output(release, pods[0], masked, 1).split() or ["nothing"])
        check_agent_reads_through_its_file_server(release, pods[0], running[0], recorder)
        check_agent_is_confined(release, pods[0])
        (tmp_path / "audit.log").write_text("")

        release.install(
            {"agent": INTEGRATIONS, "controller": {"startupTaint": TAINT, "settings": {"orphanAfter": "1s"}}}
        )
        api.create(TOPOLOGIES, topology("orphan"))
        api.patch(f"{NODES}/n1", {"spec": {"taints": [{"key": TAINT, "effect": "NoSchedule"}]}})
        for index in (0, 2):
            assert running[index].process.stop() == 0
        running[0], running[2] = release.start_ready(
            release.create_pod(AGENT, "n1"), release.create_pod(CONTROLLER, "n2")
        )
        wait_until(lambda: not api.get(f"{NODES}/n1")["spec"].get("taints"), "the taint to be lifted")
        wait_until(lambda: not api.find(f"{TOPOLOGIES}/orphan"), "the orphan to go")
        if api.find(DRA):
            api.create(f"{DRA}/resourceslices", resource_slice(device("a0", 0)))
            run_pod(n1, pod("claimant", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]), "Pending")
            wait_until(lambda: ("agent", "get", "resourceclaims", 404) in calls(tmp_path), "a look at the claim")
            assert ("agent", "watch", "resourceslices", 200) in calls(tmp_path)
        assert [call for call in calls(tmp_path) if call[3] == 403] == []

        assert running[0].process.stop() == 0
        assert {"nrt-operator-agent", "nrt-operator-controller"} <= installed_names(cluster)
        release.uninstall()
        assert installed_names(cluster) == set()
        for each in running[1:]:  # as after a real uninstall, they end with no account to release their Leases
            each.process.kill()
        assert [version.event for version in recorder.versions(n1)].count("ADDED") == 1
    assert [item["metadata"]["name"] for item in api.items(TOPOLOGIES)] == ["n1", "n2", "other"]
    cleanup = cluster.run("nrt-operator", "cleanup")
    assert cleanup.returncode == 0, cleanup.stderr
    assert [item["metadata"]["name"] for item in api.items(TOPOLOGIES)] == ["other"]
    assert api.items(LEASES) == []


def wait_for_event(cluster, name, component):
    def posted(event):
        return event["involvedObject"]["name"] == name and component in event["source"].get("component", "")

    wait_until(lambda: any(map(posted, cluster.api.items(EVENTS))), f"an Event on {name} from {component}", 60, 0.2)


def check_agent_works(node, recorder):
    run_pod(node, pod("db", container(2), init=[container(10)]))
    recorder.wait_for(node, "cpu", [4, 16])  # only the state files show the init container
    run_pod(node, pod("too-wide", container(17)), "Failed")
    wait_for_event(node.cluster, "too-wide", "nrt-operator-agent")


def check_agent_reads_through_its_file_server(release, in_pod, agent, recorder):
    cluster, node = release.cluster, release.cluster.nodes["n1"]
    assert output(release, in_pod, "find /var/lib /run -type f -not -path '*/serviceaccount/*'") == ""
    assert output(release, in_pod, "ls /var/run/secrets/kubernetes.io/serviceaccount", 1) == ""
    assert "db" in output(release, in_pod, "nrt-operator pods")
    assert "read cpu_manager_state" in output(release, in_pod, "nrt-operator doctor")

    assert agent.beside[0].stop() == 0
    wait_until(lambda: "kubelet-files" in cluster.http_get(agent.port, "/readyz").text, "the agent to miss its server")
    release.start_container(in_pod, 1)
    node.stop_kubelet()
    shutil.rmtree(node.kubelet_dir / "pod-resources")  # a mount of that directory would go stale
    node.start_kubelet()
    run_pod(node, pod("later", container(3)))
    recorder.wait_for(node, "cpu", [1, 16])


def check_controller_works(cluster):
    api = cluster.api
    api.create(NODES, {"metadata": {"name": "other"}})
    api.create(TOPOLOGIES, topology("other", available="9"))
    wait_until(lambda: api.get(f"{TOPOLOGIES}/other")["metadata"].get("labels"), "the invalid object's label")
    wait_for_event(cluster, "other", "nrt-operator")


def check_agent_is_confined(release, agent_pod):
    cluster, edit = release.cluster, {"metadata": {"labels": {"a": "b"}}}
    agent = cluster.api_as(release.token(agent_pod))
    event = {"metadata": {"name": "e"}, "involvedObject": {"namespace": "default"}}
    assert not refusal(agent.patch, f"{TOPOLOGIES}/n1", edit)
    assert not refusal(agent.create, EVENTS, event | {"source": {"host": "n1"}})
    for attempt in (
        (agent.patch, f"{TOPOLOGIES}/n2", edit),
        (agent.patch, f"{TOPOLOGIES.replace('v1alpha2', 'v1alpha1')}/n2", edit),
        (agent.create, TOPOLOGIES, topology("n3")),
        (agent.create, TOPOLOGIES, topology("") | {"metadata": {"generateName": "n1"}}),
        (agent.replace, f"{LEASES}/n2", agent.get(f"{LEASES}/n2")),
        (agent.create, LEASES, {"metadata": {"name": "n3"}}),
        (agent.create, EVENTS, event | {"source": {"host": "n2"}}),
        (agent.create, EVENTS, event),
    ):
        assert "the agent of n1 may write only for its own node" in refusal(*attempt), attempt
    assert refusal(agent.delete, f"{TOPOLOGIES}/n1").startswith("403")
    unbound = cluster.api_as(cluster.token("nrt-operator-agent", release.namespace))
    assert "must be bound" in refusal(unbound.patch, f"{TOPOLOGIES}/n1", edit)


def test_other_layouts_of_the_kubelet(fresh_cluster):
    cluster, release = fresh_cluster, Release(fresh_cluster)
    kubelets = {
        "k0s": {"dir": "/var/lib/k0s/kubelet", "maskFiles": ["kubeconfig"]},
        "narrow": {"podResourcesOnly": True, "configFile": "/var/lib/kubelet/config.yaml"},
    }
    pools = [{"name": name, "label": "pool", "values": [name], "agent": {"kubelet": k}} for name, k in kubelets.items()]
    release.install({"agent": {"settings": {"excludeList": {"*": ["hugepages-2Mi"]}}}, "pools": pools})
    role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/nrt-operator-agent"
    rules = [rule for rule in cluster.api.get(role)["rules"] if rule["resources"] != ["nodes/configz"]]
    cluster.api.patch(role, {"rules": rules})

    node = cluster.add_node("n1", topology_policy="restricted")
    cluster.api.patch(f"{NODES}/n1", {"metadata": {"labels": {"pool": "k0s"}}})
    assert node.run("sh", "-c", "mkdir /var/lib/k0s && ln -s ../kubelet /var/lib/k0s/kubelet").returncode == 0
    (node.kubelet_dir / "kubeconfig").write_text("secret")
    run_pod(node, pod("db", container(2), init=[container(10)]))
    with Recorder(cluster) as recorder:
        in_pod = release.create_pod(f"{AGENT}-k0s", "n1")
        (agent,) = release.start_ready(in_pod)
        recorder.wait_for(node, "cpu", [4, 16])
        assert "answers 403; grant `get` on nodes/configz" in agent.process.log
        assert attributes(recorder.latest(node))["topologyManagerPolicy"] == "restricted"
        assert "unreadStateFiles" not in attributes(recorder.latest(node))
        assert recorder.amounts(node, "hugepages-2Mi") == [None, None]
        assert output(release, in_pod, "wc -c < /var/lib/k0s/kubelet/kubeconfig", 1) == "0\n"
        agent.process.stop()

        cluster.api.patch(f"{NODES}/n1", {"metadata": {"labels": {"pool": "narrow"}}})
        cluster.api.delete(f"/api/v1/namespaces/{release.namespace}/pods")
        in_pod = release.create_pod(f"{AGENT}-narrow", "n1")
        release.start_ready(in_pod)
        recorder.wait_for(node, "cpu", [12, 16])
        assert "cpu_manager_state" in attributes(recorder.latest(node))["unreadStateFiles"]
        assert output(release, in_pod, "ls /var/lib/kubelet").split() == ["config.yaml", "pod-resources"]


def test_the_api_server_takes_every_option_and_each_node_gets_one_agent(fresh_cluster):
    cluster, api, release = fresh_cluster, fresh_cluster.api, Release(fresh_cluster)
    nodes = {"plain": {}, "gpu": {"pool": "a100"}, "both": {"pool": "h100", "edge": "true"}, "edge": {"edge": "true"}}
    for name, labels in (nodes | {"theirs": {"pool": "nfd"}}).items():
        api.create(NODES, {"metadata": {"name": name, "labels": labels | {"kubernetes.io/os": "linux"}}})
    pools = [
        {"name": "gpu", "label": "pool", "values": ["a100", "h100"]},
        {"name": "edge", "label": "edge", "values": ["true"], "agent": {"updateStrategy": {"type": "OnDelete"}}},
        {"name": "off", "label": "pool", "values": ["nfd"], "agent": {"enabled": False}},
    ]
    release.install(EVERYTHING_ON | {"pools": pools, "monitoring": {"dashboard": {"enabled": True}}})
    cluster.start_controller_manager("--controllers=daemonset-controller")

    def placed():
        pods = api.items(f"/api/v1/namespaces/{release.namespace}/pods")
        required = [each["spec"]["affinity"]["nodeAffinity"].popitem()[1] for each in pods]
        targets = [affinity["nodeSelectorTerms"][0]["matchFields"][0]["values"][0] for affinity in required]
        return sorted(zip(targets, (each["metadata"]["labels"]["nrt-operator.io/pool"] for each in pods), strict=True))

    expected = [("both", "gpu"), ("edge", "edge"), ("gpu", "gpu"), ("plain", "default")]
    wait_until(lambda: placed() == expected, lambda: f"one pod on each node: {placed()}", 60, 0.2)
    sets = api.items(f"/apis/apps/v1/namespaces/{release.namespace}/daemonsets")
    assert sum(each["status"]["desiredNumberScheduled"] for each in sets) <= len(expected)

    cluster.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
    for workload, allowed in ((CONTROLLER, True), (AGENT, False)):
        spec = api.get(f"/apis/apps/v1/namespaces/{release.namespace}/{workload}")["spec"]["template"]["spec"]
        assert ("PodSecurity" not in refusal(api.create, PODS, {"metadata": {"name": "p"}, "spec": spec})) == allowed
