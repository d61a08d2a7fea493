"""Groups and demanded alignment, with the stock kube-scheduler and real kubelets."""

import json

import pytest

from nrt_operator.nrt import names
from sandbox import NRT_OPERATOR, PODS, container, create_pod, delete_pods, pod, run_pod, start_agent, wait_until
from sandbox.extender import NumaScheduler
from sandbox.workloads import (
    create_priority_class,
    create_workload,
    member,
    pods_of,
    refusal,
    rejections,
    start_workload_controllers,
)

pytestmark = pytest.mark.timeout(400)
ANY_SPEC = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
POD_GROUPS = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "podgroups.scheduling.x-k8s.io"},
    "spec": {
        "group": "scheduling.x-k8s.io",
        "scope": "Namespaced",
        "names": {"plural": "podgroups", "kind": "PodGroup"},
        "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": {"openAPIV3Schema": ANY_SPEC}}],
    },
}


def counts(cluster, name):
    """The workload's pods that run, and those that the scheduler has refused."""
    pods = [each for each in pods_of(cluster, name) if "deletionTimestamp" not in each["metadata"]]
    return sum(each["status"]["phase"] == "Running" for each in pods), sum(bool(refusal(each)) for each in pods)


def test_two_jobs_run_one_after_the_other_and_an_urgent_one_preempts_whole(fresh_cluster):
    cluster = fresh_cluster
    cluster.install_crds()
    cluster.install_crds(POD_GROUPS)
    for name in ("n1", "n2"):
        start_agent(cluster.add_node(name))
    start_workload_controllers(cluster)
    NumaScheduler(cluster, routes=True)
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "b"}}
    cluster.apply(group | {"spec": {"minMember": 4}})

    def submit(name, size, replicas=4, **spec):
        manifest = member(pod(name, container(9), terminationGracePeriodSeconds=1, **spec), name, size)
        return create_workload(cluster, "Deployment", manifest, replicas)

    def wait_for(*expected, names="ab"):
        now = lambda: sorted(counts(cluster, name) for name in names)  # noqa: E731
        wait_until(lambda: now() == sorted(expected), lambda: f"{expected}, not {now()}", 120, 0.2)

    paths = {"a": submit("a", 4), "b": submit("b", None)}
    wait_for((4, 0), (0, 4))
    first, second = sorted("ab", key=lambda name: counts(cluster, name), reverse=True)
    cluster.api.delete(f"{paths[first]}?propagationPolicy=Background")
    wait_for((4, 0), names=second)

    create_priority_class(cluster, "high", 1000)
    submit("too-large", 5, replicas=5, priorityClassName="high")
    wait_for((0, 5), names=["too-large"])
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "urgent"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    submit("urgent", 2, replicas=2, priorityClassName="high", affinity=apart)
    wait_for((2, 0), names=["urgent"])
    evictions = cluster.api.items("/api/v1/namespaces/default/events?fieldSelector=reason=Preempted")
    assert (len(evictions), counts(cluster, "too-large"), rejections(cluster)) == (2, (0, 5), {})


def test_a_pod_that_demands_alignment_waits_rather_than_spanning_zones(fresh_cluster):
    cluster = fresh_cluster
    cluster.install_crds()
    start_agent(node := cluster.add_node("n1", topology_policy="none"))
    for name, cpus in (("a", 8), ("b", 6), ("c", 8)):
        run_pod(node, pod(name, container(cpus)))
    delete_pods(node, "b")
    NumaScheduler(cluster, routes=True)
    metadata = {"name": "db", "annotations": {names.ALIGNMENT_ANNOTATION: "required"}}
    create_pod(cluster, pod("", container(6), container(6)) | {"metadata": metadata})
    wait_until(lambda: "requires alignment in one zone" in refusal(cluster.api.get(f"{PODS}/db")), "a refusal", 60)
    delete_pods(node, "a", "c")

    def zones():
        listed = json.loads(cluster.run(NRT_OPERATOR, "pods", "db", "-o", "json").stdout or "[]")
        return len(listed) == 2 and all(each["cpus"] for each in listed) and listed

    used = [each["cpus"]["zones"] for each in wait_until(zones, "db to run", 60, 0.5)]
    assert (used[0] == used[1], len(used[0])) == (True, 1)
