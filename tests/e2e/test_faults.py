"""A short fault run. How soon the object is up to date again is for `python -m benchmarks.faults` to judge."""

import random
import signal
import time

import pytest

from sandbox import NIC, TOPOLOGIES, amounts, start_agent, wait_until
from sandbox.faults.stage import staged
from sandbox.faults.trial import inject

RUNS = [
    [
        "agent killed",
        "kubelet killed",
        "state file cut short",
        "socket replaced",
        "inotify limit",
        "clock jumped",
        "names reused",
    ],
    ["agent stopped", "CRD deleted", "Node deleted", "500", "etcd compacted", "controller killed", "HTTP port flooded"],
]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", range(len(RUNS)))
def test_the_object_stays_up_to_date_through_faults(fresh_cluster, seed):
    rng = random.Random(seed)
    with staged(fresh_cluster, seed) as stage:
        stage.tolerated = 5  # the machine is busy with other tests
        for fault in RUNS[seed]:
            assert inject(stage, fault, rng).breaches == [], f"{fault}\n{stage.agent.tail()}\n{stage.controller.tail()}"
        assert_a_false_version_is_caught(stage)


def assert_a_false_version_is_caught(stage):
    """Its counts are right, and only its CPU ids are not."""
    stage.churn.paused = True
    stage.agent.signal(signal.SIGSTOP)
    time.sleep(stage.tolerated)
    start, false = time.monotonic(), {"attributes": [{"name": "freeCpus", "value": "1-47,49-95"}]}
    stage.cluster.api.patch(f"{TOPOLOGIES}/{stage.node.name}", false)
    wait_until(lambda: any("showed as free" in breach for breach in stage.breaches(start)), "the breach to be seen")
    stage.agent.signal(signal.SIGCONT)


def test_an_object_from_a_restored_etcd_is_repaired(fresh_cluster):
    def wait_for_nics(free):
        wait_until(
            lambda: (live := api.find(f"{TOPOLOGIES}/n1")) and amounts(live, NIC) == free, f"{free} NICs", 120, 0.2
        )

    api = fresh_cluster.api
    fresh_cluster.install_crds()
    start_agent(node := fresh_cluster.add_node("n1"))
    wait_for_nics([4, 4])
    fresh_cluster.back_up_etcd()
    for index in range(300):  # so that the restored versions take long to catch up
        api.create("/api/v1/namespaces/default/configmaps", {"metadata": {"name": f"filler-{index}"}})
    node.set_health(NIC, ["nic0-0", "nic0-1"], False)
    wait_for_nics([2, 4])
    fresh_cluster.restore_etcd()
    wait_for_nics([2, 4])
