"""The Cluster Autoscaler and Karpenter, unchanged, beside our scheduler."""

import time
from contextlib import closing

import pytest

from sandbox import wait_until
from sandbox.api import NODES
from sandbox.extender import NumaScheduler
from sandbox.workloads import create_workload, pods_of, rejections, start_workload_controllers
from tests.support.autoscaling import guarded, pinned, placeholders
from tests.support.consumers.clouds import KubeletCloud, KwokCloud
from tests.support.consumers.programs import supplied

pytestmark = pytest.mark.timeout(900)
CLOUDS = {
    "cluster-autoscaler": lambda cluster: KubeletCloud(cluster, *supplied("cluster-autoscaler")),
    "karpenter": lambda cluster: KwokCloud(cluster, *supplied("karpenter", "karpenter-crds")),
}
LONGER_THAN_A_SCALE_DOWN = 40


@pytest.mark.parametrize("autoscaler", CLOUDS)
def test_a_deployment_grows_and_shrinks(cluster, report, autoscaler):
    cluster.install_crds()
    start_workload_controllers(cluster)
    NumaScheduler(cluster, ["--autoscaler=true"])
    with closing(CLOUDS[autoscaler](cluster)) as cloud:

        def state():
            """The running pods, the other pods, the nodes and the placeholders."""
            cloud.step()
            assert cloud.autoscaler.returncode is None, cloud.autoscaler.tail()
            pods = pods_of(cluster, "db")
            running = sum(each["status"]["phase"] == "Running" for each in pods)
            return running, len(pods) - running, len(cluster.api.items(NODES)), len(placeholders(cluster))

        def scale(replicas, nodes):
            cluster.api.patch(path, {"spec": {"replicas": replicas}})
            started, wanted = time.monotonic(), (replicas, 0, nodes, 0)
            wait_until(lambda: state() == wanted, lambda: f"{wanted}, not {state()}", 200, 0.3)
            report(f"{autoscaler}: {replicas} pods ran on {nodes} nodes after {time.monotonic() - started:.0f} s")

        def uids():
            return {each["metadata"]["uid"] for each in pods_of(cluster, "db")}

        path = create_workload(cluster, "Deployment", pinned("db", terminationGracePeriodSeconds=1), 2)
        scale(2, nodes=1)
        scale(8, nodes=4)
        assert cluster.api.items("/api/v1/events?fieldSelector=reason=NodeRequested")

        # By the totals, the third pod would fit beside the other two.
        scale(3, nodes=2)
        before, ends = uids(), time.monotonic() + LONGER_THAN_A_SCALE_DOWN
        while time.monotonic() < ends:
            state()
            time.sleep(0.5)
        assert state() == (3, 0, 2, 0)
        assert guarded(cluster.api.items(NODES))
        report(f"{autoscaler}: {len(before - uids())} of 3 pods were moved while both nodes were needed")
        assert uids() == before

        scale(2, nodes=1)
        report(f"{autoscaler}: added {cloud.added - 1} nodes to the first")
        assert (cloud.added, rejections(cluster)) == (4, {})
