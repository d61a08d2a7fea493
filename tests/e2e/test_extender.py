"""The stock kube-scheduler with our extender, judged by real kubelets."""

import sys
from signal import SIGCONT, SIGSTOP

import pytest

from sandbox import (
    NIC,
    PODS,
    TOPOLOGIES,
    Device,
    Recorder,
    container,
    create_pod,
    pod,
    run_pod,
    start_agent,
    wait_until,
)
from sandbox.chart import Release
from sandbox.extender import SCHEDULER, NumaScheduler
from sandbox.random_pods import random_setups
from sandbox.scheduling_run import SchedulingRun
from sandbox.workloads import (
    create_priority_class,
    create_workload,
    pods_of,
    refusal,
    rejections,
    start_workload_controllers,
)

pytestmark = pytest.mark.timeout(600)


def ours(name, *containers, **spec):
    return pod(name, *containers, schedulerName=SCHEDULER, **spec)


def reason_for(cluster, name):
    return wait_until(lambda: refusal(cluster.api.get(f"{PODS}/{name}")), f"the scheduler to refuse {name}", 60, 0.1)


def wait_for_replicas(cluster, name, running, waiting):
    def counts():
        pods = pods_of(cluster, name)
        return sum(each["status"]["phase"] == "Running" for each in pods), sum(bool(refusal(each)) for each in pods)

    wait_until(lambda: counts() == (running, waiting), lambda: f"{running} and {waiting}, not {counts()}", 120, 0.2)


def test_the_charts_scheduler_under_its_own_token(fresh_cluster):
    cluster, release = fresh_cluster, Release(fresh_cluster)
    assert "schedulerName: numa-scheduler" in release.install({"scheduler": {"enabled": True}})
    node = cluster.add_node("n1", devices={NIC: [Device(f"nic{index}", [1]) for index in range(2)]})
    start_workload_controllers(cluster)
    for workload in ("scheduler", "controller"):  # their pods are made by hand
        cluster.api.patch(
            f"/apis/apps/v1/namespaces/nrt-operator/deployments/nrt-operator-{workload}",
            {"spec": {"replicas": 0, "paused": True}},
        )
    in_pod = release.create_pod("deployments/nrt-operator-scheduler", "n1")
    (scheduler,) = release.start_ready(in_pod)
    probe = in_pod["spec"]["containers"][1]["readinessProbe"]["httpGet"]
    url = f"https://127.0.0.1:{probe['port']}{probe['path']}"
    ask = f"import ssl, urllib.request as u; u.urlopen('{url}', context=ssl._create_unverified_context())"
    wait_until(lambda: cluster.run("python3", "-c", ask).returncode == 0, "kube-scheduler to pass its probe", 60, 0.5)

    run_pod(cluster, ours("plain", container("100m", guaranteed=False)))
    create_workload(cluster, "Deployment", ours("db", container(9)), 3)
    wait_for_replicas(cluster, "db", 0, 3)
    assert "has no NodeResourceTopology object" in refusal(pods_of(cluster, "db")[0])
    start_agent(node)  # only our write to the pods can requeue them now
    wait_for_replicas(cluster, "db", 2, 1)
    run_pod(cluster, ours("router", container(4, "1Gi", {NIC: 1, "hugepages-2Mi": "64Mi"})))
    create_pod(cluster, ours("second-router", container(4, "1Gi", {NIC: 1})))
    assert "in the same zone" in reason_for(cluster, "second-router")
    create_priority_class(cluster, "high", 1000)
    # The node has 8 CPUs left, but not in one zone. So it is the extender that evicts, with the chart's rights.
    run_pod(cluster, ours("urgent", container(7), priorityClassName="high"))
    assert rejections(cluster) == {}
    logs = scheduler.process.log + scheduler.beside[0].log
    assert "forbidden" not in logs.lower()
    assert " ERROR " not in scheduler.process.log
    assert cluster.api.get("/apis/coordination.k8s.io/v1/namespaces/nrt-operator/leases/numa-scheduler")["spec"][
        "holderIdentity"
    ]


def test_a_change_of_leader_in_mid_burst_and_a_slow_node(fresh_cluster):
    cluster = fresh_cluster
    cluster.install_crds()
    nodes = [cluster.add_node(name) for name in ("n1", "slow")]
    agents = [start_agent(node) for node in nodes]
    election = {"leaderElect": True, "resourceNamespace": "default", "resourceName": SCHEDULER}
    config = {"leaderElection": election | {"leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "1s"}}
    with Recorder(cluster) as recorder:
        for node in nodes:
            recorder.wait_for_object(node)
    first = NumaScheduler(cluster, config=config)
    run_pod(cluster, ours("canary", container(None, None)))
    second = NumaScheduler(cluster, config=config)
    agents[1].signal(SIGSTOP)
    start_workload_controllers(cluster)
    create_workload(cluster, "Deployment", ours("db", container(3)), 20)
    wait_until(lambda: first.metric('nrt_extender_bindings_total{result="bound"}') >= 3, "the burst to begin")
    first.stop()
    # Each node has room for 4 + 5 of these pods. The slow one takes one, which its object then does not count.
    wait_for_replicas(cluster, "db", 10, 10)
    assert second.metric("nrt_extender_waiting_pods") == 10
    agents[1].signal(SIGCONT)
    wait_for_replicas(cluster, "db", 18, 2)
    assert rejections(cluster) == {}


def test_an_object_that_does_not_say_which_pods_it_counts(fresh_cluster):
    """The test stands in for an earlier agent, by publishing what this one drafts without that attribute."""
    cluster = fresh_cluster
    cluster.install_crds()
    node = cluster.add_node("n1")
    script = (
        "from nrt_operator.accounting import draft; draft.counted_pods = lambda *_: None; import nrt_operator.__main__"
    )
    node.spawn(sys.executable, "-c", script, "agent", "--node-name=n1", "--http-port=0", name="agent")
    start_workload_controllers(cluster)
    NumaScheduler(cluster)
    create_workload(cluster, "Deployment", ours("db", container(6)), 5)
    wait_for_replicas(cluster, "db", 4, 1)
    assert "countedPods" not in str(cluster.api.get(f"{TOPOLOGIES}/n1"))
    assert rejections(cluster) == {}


def test_a_short_seeded_run(fresh_cluster):
    fresh_cluster.install_crds()
    run = SchedulingRun(fresh_cluster, random_setups(3, 8)[:4], seed=3)
    for disturbance in ("extender killed", "rolling update", "agent killed"):
        run.round(disturbance, workloads=5)
    assert run.tally.faults == []
    assert len(run.tally.bound) > 15
    assert run.tally.tried
