"""The plain manifests of `make dist`, against a real API server."""

from release.dist import package_chart, write_manifests
from sandbox import TOPOLOGIES, wait_until


def test_kubectl_applies_them_to_an_empty_cluster(fresh_cluster):
    folder = fresh_cluster.folder
    crds, others = write_manifests(package_chart(folder, "images.invalid/nrt-operator"), folder)

    fresh_cluster.kubectl("apply", "--warnings-as-errors", "--filename", crds, "--filename", others)

    wait_until(lambda: fresh_cluster.api.find(TOPOLOGIES), "the CRD to be served")
    workloads = fresh_cluster.kubectl("get", "daemonsets,deployments", "--namespace=nrt-operator", "--output=name")
    assert workloads.split() == ["daemonset.apps/nrt-operator-agent", "deployment.apps/nrt-operator-controller"]
    namespace = fresh_cluster.api.get("/api/v1/namespaces/nrt-operator")
    assert namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "privileged"
