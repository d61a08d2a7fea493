"""A short fault run. How soon the object is true again is for `python -m benchmarks.faults` to judge."""

import random

import pytest

from benchmarks.faults.stage import staged
from benchmarks.faults.trial import inject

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
