"""From NFD's updater or RTE to our agent, through an upgrade, and back, as in docs/guides/migration.md.

The other publishers are stand-ins that make the same API calls, and NFD's chart one that holds the CRD in the same way.
"""

import time

import pytest
import yaml

from sandbox import NODES, TOPOLOGIES, ApiError, Recorder, container, pod, run_pod, wait_until
from sandbox.chart import Release
from sandbox.control_plane import CRDS
from tests.support.clusters import started_cluster
from tests.support.installs import AGENT, CONTROLLER, CRD, owners, topology

NFD = "node-feature-discovery-topology-updater"
VALUES = {
    "crds": {"enabled": False},
    "rbac": {"ownerReferencesEnforced": True},
}


@pytest.fixture
def strict_cluster():
    flags = ["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"]
    with started_cluster(api_server_flags=flags) as cluster:
        yield cluster


def write_nfd_chart(folder):
    crd = yaml.safe_load(next(CRDS.iterdir()).read_text())
    del crd["metadata"]["annotations"]["helm.sh/resource-policy"]
    (folder / "templates").mkdir()
    (folder / "Chart.yaml").write_text("apiVersion: v2\nname: nfd\nversion: 1.0.0\n")
    (folder / "templates/crd.yaml").write_text(f"{{{{ if .Values.createCRDs }}}}\n{yaml.dump(crd)}{{{{ end }}}}\n")


def publish_as_nfd(api, name, namespace="nfd"):
    uid = api.get(f"/api/v1/namespaces/{namespace}")["metadata"]["uid"]
    body = topology(name)
    body["metadata"]["ownerReferences"] = [{"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": uid}]
    api.request("PATCH", f"{TOPOLOGIES}/{name}?fieldManager={NFD}&force=true", body, "application/apply-patch+yaml")


def publish_as_rte(api, name):
    api.patch(f"{TOPOLOGIES}/{name}?fieldManager=rte", {"zones": topology(name)["zones"], "attributes": []})


@pytest.mark.timeout(600)
def test_a_node_is_never_without_its_object(strict_cluster, tmp_path):
    cluster, api, release = strict_cluster, strict_cluster.api, Release(strict_cluster)
    write_nfd_chart(tmp_path)
    nfd = "nfd", tmp_path, "--namespace=nfd"
    cluster.helm("install", *nfd, "--create-namespace", "--set=createCRDs=true")
    release.install(VALUES)
    cluster.start_controller_manager("--controllers=garbage-collector-controller,namespace-controller")
    n1, n2 = cluster.add_node("n1"), cluster.add_node("n2")
    api.create(NODES, {"metadata": {"name": "forgotten"}})
    with Recorder(cluster) as recorder:
        publish_as_nfd(api, "n1")
        publish_as_nfd(api, "forgotten")
        api.create(f"{TOPOLOGIES}?fieldManager=rte", topology("n2"))
        pods = [release.create_pod(AGENT, "n1"), release.create_pod(AGENT, "n2"), release.create_pod(CONTROLLER, "n2")]
        old, second, controller = release.start_ready(*pods)
        for node in (n1, n2):
            recorder.wait_for(node, "cpu", [14, 16])
            assert owners(recorder.latest(node)) == [("Node", node.name)]
        with pytest.raises(ApiError, match="an agent may not delete"):
            cluster.api_as(release.token(pods[0])).delete(f"{TOPOLOGIES}/n1")

        cluster.kubectl("annotate", "crd", CRD, "helm.sh/resource-policy=keep")
        cluster.helm("upgrade", *nfd, "--set=createCRDs=false")
        cluster.helm("uninstall", "nfd", "--namespace=nfd")
        api.delete("/api/v1/namespaces/nfd")
        wait_until(lambda: not recorder.latest("forgotten"), "NFD's Namespace to take its objects along", 120)

        new = check_upgrade_with_surge(release, recorder, n1, old)

        for agent in (new, second):
            assert agent.process.stop() == 0
        publish_as_nfd(api, "n1", "default")
        publish_as_rte(api, "n2")
        api.create(TOPOLOGIES, topology("forgotten", available="9"))
        wait_until(
            lambda: "labels" in (recorder.latest("forgotten") or {}).get("metadata", ()), "the controller to catch up"
        )
        assert controller.process.stop() == 0
        release.uninstall()
        assert cluster.run("nrt-operator", "cleanup").returncode == 0
        for node in (n1, n2):
            assert api.get(f"{TOPOLOGIES}/{node.name}")["zones"] == topology("")["zones"]
            assert not [version for version in recorder.versions(node) if "labels" in version.topology["metadata"]]
            assert {version.event for version in recorder.versions(node)[1:]} == {"MODIFIED"}


def check_upgrade_with_surge(release, recorder, node, old):
    """The two agents disagree about the object, so a fight would show as hugepages that come and go."""
    settings = {"excludeList": {"*": ["hugepages-2Mi"]}}
    surge = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    release.install(VALUES | {"agent": {"settings": settings, "updateStrategy": surge}})
    (new,) = release.start_ready(release.create_pod(AGENT, node.name))
    old.process.wait_for_log("standing by")
    recorder.wait_for(node, "hugepages-2Mi", [None, None])
    since = time.monotonic()
    run_pod(node, pod("db", container(4)))
    recorder.wait_for(node, "cpu", [10, 16])
    assert old.process.stop() == 0
    assert not [version for version in recorder.versions(node, since) if "'name': 'hugepages-2Mi'" in str(version)]
    return new
