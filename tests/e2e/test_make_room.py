"""A plan of `fit --make-room`, carried out with its own commands on real kubelets."""

import json

import pytest

from sandbox import NRT_OPERATOR, PODS, Recorder, container, pod, run_pod, start_agent, wait_until
from sandbox.extender import SCHEDULER, NumaScheduler
from sandbox.workloads import create_workload, pods_of, rejections, start_workload_controllers


@pytest.mark.timeout(600)
def test_the_commands_make_room(fresh_cluster):
    cluster = fresh_cluster
    cluster.install_crds()
    start_workload_controllers(cluster)
    NumaScheduler(cluster)

    def running(name):
        pods = (each for each in pods_of(cluster, name) if "deletionTimestamp" not in each["metadata"])
        return [each["spec"]["nodeName"] for each in pods if each["status"]["phase"] == "Running"]

    with Recorder(cluster) as recorder:
        start_agent(n1 := cluster.add_node("n1"))
        run_pod(n1, pod("fixed", container(12)))
        create_workload(cluster, "Deployment", pod("four", container(4), schedulerName=SCHEDULER), 2)
        wait_until(lambda: running("four") == ["n1", "n1"], "the movable pods to run", 90)
        start_agent(n2 := cluster.add_node("n2"))
        for name in "ab":
            run_pod(n2, pod(name, container(9)))
        recorder.wait_for(n1, "cpu", [2, 8])
        recorder.wait_for(n2, "cpu", [5, 7])
    big = pod("big", container(14), schedulerName=SCHEDULER)

    def fit(*flags):
        return cluster.run(NRT_OPERATOR, "fit", "-", "--make-room", *flags, stdin=json.dumps(big))

    budgets = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
    cluster.api.create(
        budgets,
        {"metadata": {"name": "four"}, "spec": {"selector": {"matchLabels": {"app": "four"}}, "maxUnavailable": 1}},
    )
    cluster.api.patch(f"{budgets}/four/status", {"status": {"disruptionsAllowed": 1}})
    assert fit().returncode == 1
    cluster.api.delete(f"{budgets}/four")
    wait_until(lambda: fit().returncode == 0, "a plan")
    assert [move["to"] for row in json.loads(fit("-o", "json").stdout) for move in row.get("move", ())] == ["n2", "n2"]
    for line in fit().stdout.splitlines():
        if line.startswith(("  kubectl", "  printf")):
            assert cluster.run("sh", "-c", line).returncode == 0
        elif line.startswith("  # Wait"):
            wait_until(lambda: len(running("four")) == 2, "the new pod to run", 90)
    run_pod(cluster, big)
    wait_until(lambda: len(running("four")) == 2, "the last new pod to run", 90)
    assert (running("four"), cluster.api.get(f"{PODS}/big")["spec"]["nodeName"], rejections(cluster)) == (
        ["n2", "n2"],
        "n1",
        {},
    )
