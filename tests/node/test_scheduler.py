"""The chart's scheduler: kube-scheduler and the extender in one pod, under their own account."""

import pytest

from sandbox import PODS, create_pod, wait_until
from tests.support.node_steps import PATIENCE, cgroup_of, free_cpus, guaranteed, start

SCHEDULER = "numa-scheduler"
# The node has 192Mi of hugepages, but its zones have 64Mi and 128Mi.
TOO_WIDE = "160Mi"


@pytest.fixture(scope="module", autouse=True)
def scheduler(installation):
    """It stays on, so that the uninstall covers it."""
    installation.ensure()
    installation.upgrade("--set=scheduler.enabled=true")


def test_it_places_a_pod_that_then_runs_aligned(chart):
    running = start(chart.vm, guaranteed("db", cpu=2, schedulerName=SCHEDULER))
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

    rejected = start(vm, guaranteed("by-default-scheduler", hugepages=TOO_WIDE), phase="Failed")
    assert rejected["status"]["reason"] == "TopologyAffinityError"
