"""A short fault run. How soon the object is true again is for `python -m benchmarks.faults` to judge."""

import random
import signal
import time

import pytest

from sandbox import TOPOLOGIES, wait_until
from sandbox.faults.stage import staged
from sandbox.faults.trial import inject

RUNS = [
    ["agent killed", "kubelet killed", "state file cut short", "socket replaced", "inotify limit", "clock jumped"],
    ["agent stopped", "CRD deleted", "Node deleted", "500", "etcd compacted", "controller killed"],
]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", range(len(RUNS)))
def test_the_object_stays_true_through_faults(fresh_cluster, seed):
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
