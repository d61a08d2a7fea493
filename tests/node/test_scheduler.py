"""The chart's scheduler: kube-scheduler and the extender in one pod, under their own account."""

import pytest

from sandbox import PODS, create_pod, wait_until
from sandbox.vm.host import step
from tests.support.node_steps import (
    NAMESPACE,
    PATIENCE,
    ROLLOUT_PATIENCE,
    cgroup_of,
    free_cpus,
    guaranteed,
    is_ready,
    metric_of,
    restarts,
    signal_container,
    start,
)

SCHEDULER = "numa-scheduler"
LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/{SCHEDULER}"
BOUND = 'nrt_extender_bindings_total{result="bound"}'
# The node has 192Mi of hugepages, but its zones have 64Mi and 128Mi.
TOO_WIDE = "160Mi"


@pytest.fixture(scope="module", autouse=True)
def scheduler(installation):
    """It stays on, so that the uninstall covers it."""
    installation.ensure()
    installation.upgrade("--set=scheduler.enabled=true")


def test_a_pod_is_routed_through_the_service_and_runs_aligned(chart):
    def scheduler_of_a_new_pod():
        return chart.vm.api.create(f"{PODS}?dryRun=All", guaranteed("probe"))["spec"]["schedulerName"]

    wait_until(lambda: scheduler_of_a_new_pod() == SCHEDULER, "the webhook to route pods", PATIENCE, 2)
    running = start(chart.vm, guaranteed("db", cpu=2))
    assert running["spec"]["schedulerName"] == SCHEDULER
    cgroup = cgroup_of(chart.vm, running)
    assert (cgroup.cpus, cgroup.memory_zones) == ({2, 3}, {1})
    assert free_cpus(chart.vm) == [1, 0]


def test_it_holds_back_a_pod_that_the_kubelet_would_reject(chart):
    vm = chart.vm
    create_pod(vm, guaranteed("held", hugepages=TOO_WIDE, schedulerName=SCHEDULER))
    wait_until(lambda: vm.api.get(f"{PODS}/held")["status"].get("conditions"), "the scheduler's verdict", PATIENCE, 1)
    held = vm.api.get(f"{PODS}/held")
    assert "nodeName" not in held["spec"]
    assert held["status"]["conditions"][0]["reason"] == "Unschedulable"

    opted_out = guaranteed("by-default-scheduler", hugepages=TOO_WIDE)
    opted_out["metadata"]["labels"] = {"nrt-operator.io/routing": "disabled"}
    rejected = start(vm, opted_out, phase="Failed")
    assert rejected["status"]["reason"] == "TopologyAffinityError"


def leader_and_standby(chart):
    """Waits until both replicas are Ready, and one holds the Lease."""

    def roles():
        holder = (chart.vm.api.get(LEASE)["spec"].get("holderIdentity") or "").partition("_")[0]
        ready = {each["metadata"]["name"]: each for each in chart.pods("scheduler") if is_ready(each)}
        return (ready.pop(holder), *ready.values()) if len(ready) == 2 and holder in ready else None

    return wait_until(roles, "a leader and a standby", ROLLOUT_PATIENCE, 1)


def place(vm, name):
    with step(f"Placing the pod {name}"):
        create_pod(vm, guaranteed(name, schedulerName=SCHEDULER))
        wait_until(lambda: vm.api.get(f"{PODS}/{name}")["spec"].get("nodeName"), "the pod to be bound", PATIENCE, 0.5)


def test_failover_from_a_hung_extender(chart):
    vm, (leader, standby) = chart.vm, leader_and_standby(chart)
    before = [metric_of(vm, each, BOUND) for each in (leader, standby)]
    signal_container(vm, leader, "extender", "SIGSTOP")
    try:
        place(vm, "after-a-hang")
    finally:
        signal_container(vm, leader, "extender", "SIGCONT")
    # The resumed extender still has kube-scheduler's call in its socket.
    assert metric_of(vm, leader, "nrt_extender_leader") == 0
    assert [metric_of(vm, each, BOUND) for each in (leader, standby)] == [before[0], before[1] + 1]


def test_failover_from_a_killed_extender(chart):
    """Either replica may place the pod, since the kubelet restarts the extender at once."""
    leader, _ = leader_and_standby(chart)
    signal_container(chart.vm, leader, "extender", "SIGKILL")
    place(chart.vm, "after-a-kill")
    path = f"/api/v1/namespaces/{NAMESPACE}/pods/{leader['metadata']['name']}"
    expected = restarts(leader)["extender"] + 1
    wait_until(lambda: restarts(chart.vm.api.get(path))["extender"] == expected, "the extender's restart", PATIENCE, 1)
    assert leader["metadata"]["uid"] in {each["metadata"]["uid"] for each in leader_and_standby(chart)}
