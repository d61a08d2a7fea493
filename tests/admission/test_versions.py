"""Rules that differ between versions of the kubelet and the API server."""

import pytest

from nrt_operator.admission.cpus import CpuLayout, Cpus
from nrt_operator.admission.demand import Demand
from nrt_operator.admission.devices import Devices
from nrt_operator.admission.memory import Memory
from nrt_operator.admission.node import MissingFacts, NodeState
from nrt_operator.admission.verdict import judge
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.pod import Pod
from nrt_operator.model.policies import TopologyPolicy, TopologyScope
from nrt_operator.scheduling.pod_info import pod_info
from sandbox import GIB, NIC, container, pod

ZONES = (0x00FF, 0xFF00)
LAYOUT = CpuLayout(ZONES, ZONES, tuple(1 << cpu for cpu in range(16)), 1, 0, 0)
BUDGET = {"cpu": "4", "memory": "4Gi"}


def memory(first, second, groups=(0, 0)):
    return Memory({"memory": (16 * GIB, 16 * GIB)}, {"memory": (first * GIB, second * GIB)}, groups, True)


def answer(manifest, free_cpus, policy="single-numa-node", nics_in=0, memory=None, **facts):
    nics = {NIC: Devices(NIC, (1 << nics_in,), (2,), (2,), (0,), True)}
    cpus = Cpus(LAYOUT, False, (1 << free_cpus[0]) - 1 | (1 << free_cpus[1]) - 1 << 8)
    settings = TopologyPolicy(policy), TopologyScope.CONTAINER
    totals = {"cpu": 16, "memory": 32 * GIB, "pods": 110, NIC: 2}
    node = NodeState(("node-0", "node-1"), *settings, None, cpus, memory, nics, totals, MissingFacts(), **facts)
    verdict = judge(node, Demand.of(Pod.parse(manifest, "")))
    return "yes" if verdict.admitted else verdict.code if verdict.certain else "unknown"


@pytest.mark.parametrize(("minor", "expected"), [(35, "yes"), (36, "TopologyAffinityError")])
def test_a_request_for_no_device_ties_a_pod_to_the_zones_that_have_one(minor, expected):
    assert answer(pod("p", container(4, "1Gi", {NIC: 0})), (2, 8), kubelet_minor=minor) == expected


@pytest.mark.parametrize(("minor", "expected"), [(35, "yes"), (36, "UnexpectedAdmissionError")])
def test_a_device_hint_that_no_longer_meets_the_memory_hint(minor, expected):
    manifest = pod("p", container(4, "4Gi", {NIC: 1}))
    assert answer(manifest, (8, 8), "best-effort", 1, memory(16, 1, (0, 2)), kubelet_minor=minor) == expected


@pytest.mark.parametrize(("minor", "expected"), [(36, "unknown"), (37, "yes")])
def test_a_container_that_shares_the_memory_budget(minor, expected):
    manifest = pod("p", container(2, "1Gi"), container(None, None), resources={"limits": BUDGET, "requests": BUDGET})
    assert answer(manifest, (8, 8), memory=memory(16, 16), kubelet_minor=minor, pod_level_managers=True) == expected


@pytest.mark.parametrize(("minor", "expected"), [(36, "yes"), (37, "TopologyAffinityError")])
def test_the_containers_limits_become_the_pods(minor, expected):
    manifest = pod("p", container(4, "4Gi"), resources={"requests": BUDGET})
    assert answer(manifest, (2, 2), kubelet_minor=minor, pod_level_managers=True) == expected


@pytest.mark.parametrize(("reported", "pins"), [("BestEffort", False), ("Guaranteed", True)])
def test_empty_pod_level_resources_have_the_class_that_the_api_server_gave(reported, pins):
    body = pod("p", container(4), resources={}) | {"status": {"qosClass": reported}}
    assert Pod.parse(body, "").qos_class == reported
    assert pod_info(body).may_pin == pins


@pytest.mark.parametrize(
    ("gates", "minors"),
    [
        ({"AllAlpha": True}, [36]),
        ({"AllBeta": True}, [37]),
        ({"AllBeta": True, "PodLevelResourceManagers": False}, []),
    ],
)
def test_the_gate_of_the_pod_level_managers_follows_its_group(gates, minors):
    assert [minor for minor in (35, 36, 37) if KubeletConfig(feature_gates=gates).pod_level_managers(minor)] == minors
