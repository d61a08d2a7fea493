"""Kubelets 1.36 and 1.37 with pod-level resource managers, in the shapes of their state files."""

import json
from dataclasses import replace

import pytest

from nrt_operator.admission.reading import read_state
from nrt_operator.admission.verdict import judge
from nrt_operator.kubelet.state import PARSERS
from nrt_operator.model.kubelet import CPU_STATE, MEMORY_STATE
from nrt_operator.model.pod import Pod
from sandbox import container, pod
from sandbox.made_up_nodes import made_up_node, pod_info
from tests.support.captured import captured_inputs, state_bytes
from tests.support.drafts import GIB, draft, with_view

GATE = {"PodLevelResourceManagers": True}
SHARED = container(None, None)
ENTRIES = {
    "one shared": {"a": ("1-4,17-20", 8)},
    "one exclusive, one shared": {"a": ("1,17", 2), "b": ("2-4,18-20", 6)},
    "three shared": dict.fromkeys("abc", ("1-4,17-20", 8)),
    "one exclusive": {"a": ("1,17", 2)},
}


def budget(cpus, memory, *containers, **spec):
    return pod("u", *containers, resources={"limits": {"cpu": cpus, "memory": memory}}, **spec)


def blocks(size):
    return [{"numaAffinity": [0], "type": "memory", "size": size * GIB}]


def state_files(entries, version):
    cpu, memory = (json.loads(state_bytes("idle", name)) for name in (CPU_STATE, MEMORY_STATE))
    cpu["entries"] = {"u": {name: cpus for name, (cpus, _) in entries.items()}}
    memory["entries"] = {"u": {name: blocks(size) for name, (_, size) in entries.items()}}
    memory["machineState"]["0"]["memoryMap"]["memory"]["reserved"] = 8 * GIB
    budgets = {CPU_STATE: (cpu, {"cpuSet": "1-4,17-20"}), MEMORY_STATE: (memory, {"memoryBlocks": blocks(8)})}
    for name, (old, entry) in budgets.items():
        new = old | {"podEntries": {"u": entry}}
        yield name, PARSERS[name](json.dumps(new if version == 36 else old | {"data": json.dumps(new)}).encode())


@pytest.mark.parametrize("version", [36, 37])
@pytest.mark.parametrize("entries", ENTRIES.values(), ids=ENTRIES)
def test_the_budget_is_subtracted_once_and_given_back_whole(entries, version):
    def free(phase):
        held = Pod(name="u", uid="u", phase=phase, containers=[{"name": name} for name in entries])
        inputs = with_view(replace(captured_inputs("idle"), pods=(held,)), files=dict(state_files(entries, version)))
        zone = draft(inputs).numa_zones[0].resources
        return zone["cpu"].available, zone["memory"].available / GIB

    assert (free("Running"), free("Succeeded")) == ((6, 20), (14, 28))


@pytest.mark.parametrize(
    ("manifest", "config", "code"),
    [
        (budget(20, "8Gi", SHARED), {"topology_manager_scope": "pod", "feature_gates": {}}, ""),
        (budget(20, "8Gi", SHARED), {"topology_manager_scope": "pod"}, "TopologyAffinityError"),
        (budget(16, "8Gi", SHARED, SHARED), {"topology_manager_scope": "pod"}, ""),
        (budget(20, "8Gi", SHARED), {}, ""),
        (budget(20, "8Gi", container(20, "8Gi")), {}, "TopologyAffinityError"),
        (budget(4, "8Gi", container(4, "8Gi"), SHARED), {"topology_manager_scope": "pod"}, "TopologyAffinityError"),
        (
            budget(4, "8Gi", container(4, "8Gi"), SHARED),
            {"topology_manager_scope": "pod", "topology_manager_policy": "best-effort"},
            "EmptyPodSharedPoolError",
        ),
    ],
)
def test_admission_of_a_pod_with_a_budget(manifest, config, code):
    verdict = judge(read_state(made_up_node(**{"feature_gates": GATE} | config)), pod_info(manifest).demand)
    assert (verdict.admitted, verdict.code) == (not code, code)


@pytest.mark.parametrize(
    ("asked", "granted", "in_force", "reason", "counted"),
    [(8, 4, 4, "Deferred", 8), (8, 4, 4, "Infeasible", 4), (2, 2, 4, None, 4)],
)
def test_a_pod_level_resize_counts_with_its_largest_figure(asked, granted, in_force, reason, counted):
    status = {
        "allocatedResources": {"cpu": granted, "memory": "1Gi"},
        "resources": {"requests": {"cpu": in_force, "memory": "1Gi"}},
        "conditions": [{"type": "PodResizePending", "reason": reason}] if reason else [],
    }
    assert Pod.parse(budget(asked, "1Gi", SHARED) | {"status": status}, "").total_requests["cpu"] == counted
