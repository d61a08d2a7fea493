"""A real kubelet under `best-effort` wrote this state file. Zone 1 holds no block, and has 4.8 GB reserved for good."""

import json
from pathlib import Path

import pytest

from nrt_operator.accounting.holders import find_holders
from nrt_operator.accounting.memory import zone_memory
from nrt_operator.kubelet.state import PARSERS
from nrt_operator.model.kubelet import MEMORY_STATE, KubeletView, MemoryBlock, Resources
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.machine import Machine, NumaZone
from nrt_operator.model.pod import Pod

MACHINE = Machine(tuple(NumaZone(zone, frozenset(), 2**34, {}, {}) for zone in range(4)), {})


@pytest.fixture
def state():
    return json.loads(Path(__file__).with_name("leaked_memory_manager_state.json").read_text())


def of_each_zone(state, figure):
    return [zone["memoryMap"]["memory"][figure] for zone in state["machineState"].values()]


def free(state, running):
    offered = [MemoryBlock("memory", size, (zone,)) for zone, size in enumerate(of_each_zone(state, "allocatable"))]
    files = {MEMORY_STATE: PARSERS[MEMORY_STATE](json.dumps(state).encode())}
    view = KubeletView(KubeletConfig(memory_manager_policy="Static"), Resources(memory=tuple(offered)), files=files)
    pods = [Pod(name=uid, uid=uid, containers=[]) for uid in running]
    return [zone.free["memory"] for zone in zone_memory(MACHINE, view, find_holders(view, pods)).values()]


def test_the_free_memory_is_what_the_kubelet_counts(state):
    assert free(state, state["entries"]) == of_each_zone(state, "free")


def test_the_leak_outlasts_all_pods(state):
    expected = of_each_zone(state, "allocatable")
    expected[1] -= 4_808_769_536
    assert free(state, ()) == expected


def test_a_half_done_write_is_not_taken_for_a_leak(state):
    state["machineState"]["1"]["numberOfAssignments"] = 1
    assert free(state, ()) == of_each_zone(state, "allocatable")
