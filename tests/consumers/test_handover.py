"""The steps of docs/guides/migration.md with NFD's own chart, updater and collector, and with RTE: there and back."""

import pytest

from sandbox import NODES, TOPOLOGIES, attributes, container, pod, run_pod, wait_until
from sandbox.chart import Release
from tests.support.agents import RunningAgent
from tests.support.consumers.programs import documented, supplied
from tests.support.consumers.publishers import start_nfd, start_rte
from tests.support.installs import AGENT, CONTROLLER, CRD, owners, topology

NAMESPACE = "node-feature-discovery"
OTHERS_SEE, KUBELET_HAS = [12, 16], [4, 16]


def start_collector(cluster):
    (program,) = supplied("nfd-gc")
    return cluster.spawn(program, f"-kubeconfig={cluster.kubeconfig}", "-port=0", "-gc-interval=2s")


def with_a_large_init_container(node):
    """Its CPUs tell whose figures the object holds, since the others miss them."""
    run_pod(node, pod(f"db-{node.name}", container(2), init=[container(10)]))
    return node


@pytest.mark.timeout(600)
def test_a_node_is_never_without_its_object(cluster, recorder):
    api, release = cluster.api, Release(cluster)
    nfd = "nfd", *supplied("node-feature-discovery"), f"--namespace={NAMESPACE}"
    updater_on = "--set=topologyUpdater.enable=true,topologyUpdater.createCRDs=true"
    cluster.helm("install", *nfd, "--create-namespace", updater_on)
    cluster.start_controller_manager("--controllers=garbage-collector-controller,namespace-controller")
    nodes = n1, n2 = [with_a_large_init_container(cluster.add_node(name)) for name in ("n1", "n2")]
    collector = start_collector(cluster)
    old = start_nfd(n1, env={"KUBERNETES_NAMESPACE": NAMESPACE}), start_rte(n2)
    for node in nodes:
        recorder.wait_for(node, "cpu", OTHERS_SEE, timeout=90)
    assert owners(recorder.latest(n1)) == [("Namespace", NAMESPACE)]

    cluster.kubectl("annotate", "crd", CRD, "helm.sh/resource-policy=keep")
    values = documented("crds:", "topology-publisher")
    release.install(values)
    for node, process in zip(nodes, old, strict=True):
        api.patch(f"{NODES}/{node.name}", {"metadata": {"labels": values["agent"]["nodeSelector"]}})
        process.stop()
    pods = release.create_pod(AGENT, "n1"), release.create_pod(AGENT, "n2"), release.create_pod(CONTROLLER, "n2")
    *agents, controller = release.start_ready(*pods)
    for node in nodes:
        recorder.wait_for(node, "cpu", KUBELET_HAS)
        assert owners(recorder.latest(node)) == [("Node", node.name)]

    assert controller.process.stop() == 0  # or it would collect the next object before NFD does
    api.create(TOPOLOGIES, topology("gone"))
    collector.wait_until(lambda: '"gone"' in collector.log and not api.find(f"{TOPOLOGIES}/gone"), "collect")
    cluster.helm("upgrade", *nfd, "--reuse-values", "--set=topologyUpdater.enable=false")
    cluster.helm("uninstall", "nfd", f"--namespace={NAMESPACE}", "--no-hooks")  # the hook is a Job, which cannot run
    api.delete(f"/api/v1/namespaces/{NAMESPACE}")
    wait_until(lambda: not api.find(f"/api/v1/namespaces/{NAMESPACE}"), "NFD's Namespace to go", 180, 0.5)

    for agent in agents:
        assert agent.process.stop() == 0
    start_nfd(n1), start_rte(n2)
    for node in nodes:
        recorder.wait_for(node, "cpu", OTHERS_SEE, timeout=90)
    release.uninstall()
    assert cluster.run("nrt-operator", "cleanup").returncode == 0
    for node in nodes:
        assert attributes(api.get(f"{TOPOLOGIES}/{node.name}"))["topologyManagerPolicy"] == "single-numa-node"
        assert not [version for version in recorder.versions(node) if version.topology["metadata"].get("labels")]
        assert {version.event for version in recorder.versions(node)[1:]} == {"MODIFIED"}


@pytest.mark.parametrize(
    ("start", "name"), [(start_nfd, "node-feature-discovery-topology-updater"), (start_rte, "rte")]
)
def test_the_agent_backs_off_and_names_a_publisher_that_still_runs(cluster, recorder, start, name):
    cluster.install_crds()
    node = with_a_large_init_container(cluster.add_node("n1"))
    other = start(node)
    recorder.wait_for(node, "cpu", OTHERS_SEE, timeout=90)
    agent = RunningAgent(node)
    agent.wait_not_ready(f"another publisher, {name}")
    other.stop()
    recorder.wait_for(node, "cpu", KUBELET_HAS, timeout=120)
