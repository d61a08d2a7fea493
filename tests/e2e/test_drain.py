"""The answers of `drain`, checked with `kubectl drain` on real kubelets."""

import json

import pytest

from sandbox import NRT_OPERATOR, PODS, TOPOLOGIES, container, pod, start_agent, wait_until
from sandbox.extender import SCHEDULER, NumaScheduler
from sandbox.workloads import create_workload, refusal, rejections, start_workload_controllers


@pytest.mark.timeout(600)
def test_a_real_drain_leaves_as_many_pods_waiting_as_were_named(fresh_cluster):
    cluster = fresh_cluster
    cluster.install_crds()
    start_workload_controllers(cluster)
    NumaScheduler(cluster)
    for name in ("n1", "n2", "n3"):
        start_agent(cluster.add_node(name))
    wait_until(lambda: len(cluster.api.items(TOPOLOGIES)) == 3, "the objects")
    for name, cpus, replicas in (("db", 9, 2), ("cache", 9, 1), ("web", 2, 2)):
        manifest = pod(name, container(cpus), schedulerName=SCHEDULER, terminationGracePeriodSeconds=1)
        create_workload(cluster, "Deployment", manifest, replicas)

    def settled():
        pods = cluster.api.items(PODS)
        is_calm = all(refusal(each) or each["status"]["phase"] == "Running" for each in pods)
        return is_calm and len(pods) == 5 and not any("deletionTimestamp" in each["metadata"] for each in pods) and pods

    outcomes = []
    for node in ("n1", "n2"):
        wait_until(settled, "all pods to be placed", 120)
        result = cluster.run(NRT_OPERATOR, "drain", node, "-o", "json")
        named = sum(not each["fits"] for each in json.loads(result.stdout))
        cluster.kubectl("drain", node)
        waiting = sum(bool(refusal(each)) for each in wait_until(settled, "the new pods", 120))
        outcomes.append((result.returncode, named, waiting))
    assert (outcomes, rejections(cluster)) == ([(0, 0, 0), (1, 1, 1)], {})
