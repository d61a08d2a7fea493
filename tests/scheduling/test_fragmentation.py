from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nrt_operator.accounting.draft import draft_topology
from nrt_operator.accounting.inputs import Inputs
from nrt_operator.accounting.ledger import build_ledger
from nrt_operator.admission.demand import Demand
from nrt_operator.admission.reading import read_state
from nrt_operator.admission.verdict import judge
from nrt_operator.model.kubelet import KubeletView, MemoryBlock, Resources
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.machine import Cpu, Machine, NumaZone
from nrt_operator.model.node import Node
from nrt_operator.model.pod import Pod, PodName
from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.fragmentation import fragmentation_of
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.settings.agent import AgentSettings
from tests.support.captured import captured_inputs
from tests.support.commands import cpu_zones, topology, zone

GIB = 2**30


def room(zones, policy="single-numa-node", **attributes):
    return fragmentation_of(NodeInfo.of(Topology.from_wire(topology("n1", zones, policy, attributes), "n1")))


def drafted(inputs):
    return draft_topology(inputs, build_ledger(inputs), AgentSettings(node_name="n1"))


@pytest.mark.parametrize(
    ("free", "policy", "largest", "stranded"),
    [
        ((16, 16), "single-numa-node", 16, 0),
        ((3, 3), "single-numa-node", 3, 3),
        ((10, 16), "single-numa-node", 16, 0),
        ((10, 10), "single-numa-node", 10, 6),
        ((0, 0), "single-numa-node", 0, 0),
        ((10, 10), "restricted", 20, 6),
        ((6, 10), "restricted", 10, 6),
        ((3, 3), "best-effort", 6, 0),
        ((3, 3), "none", 6, 0),
    ],
)
def test_cpus(free, policy, largest, stranded):
    found = room(cpu_zones(*free), policy)
    assert (found.largest.get("cpu", 0), found.stranded.get("cpu", 0)) == (largest, stranded)


def test_a_zone_without_cpus_strands_its_memory_and_devices():
    rest = {"memory": ("8Gi", "8Gi"), "a.com/gpu": (4, 4)}
    found = room([zone("node-0", {"cpu": (0, 8)} | rest), zone("node-1", {"cpu": (8, 8)} | rest)])
    assert (found.zones, found.stranded) == ((1,), {"memory": 8 * GIB, "a.com/gpu": 4})


def test_the_nodes_totals_bound_the_pod():
    assert room(cpu_zones(16, 16), nodeFree="cpu=2500m,memory=1Gi,pods=1").largest == {"cpu": 2, "memory": GIB}
    assert room(cpu_zones(16, 16), nodeFree="cpu=32,memory=48Gi,pods=0").largest == {}


def test_with_the_managers_off_zones_bound_nothing():
    found = room(cpu_zones(16, 16), exclusiveCpus="false", exclusiveMemory="false", nodeFree="cpu=20,memory=40Gi")
    assert (found.largest, found.zones, found.stranded) == ({"cpu": 20, "memory": 40 * GIB}, (), {})


def test_what_is_left_of_a_memory_group_is_stranded_under_a_strict_policy():
    inputs = captured_inputs("spanning-memory")
    config = inputs.kubelet.config.model_copy(update={"topology_manager_policy": "restricted"})
    found = fragmentation_of(NodeInfo.of(drafted(replace(inputs, kubelet=replace(inputs.kubelet, config=config)))))
    assert (found.largest, found.stranded["memory"]) == ({}, 17 * GIB)


@st.composite
def nodes(draw):
    """Two to four zones of four cores, with one container's CPUs and memory taken from each."""
    ids = range(draw(st.integers(2, 4)))
    cpus = {cpu: Cpu(cpu, core=cpu - cpu % 2, socket=cpu // 8) for cpu in range(8 * len(ids))}
    zones = tuple(NumaZone(id, frozenset(range(8 * id, 8 * id + 8)), 16 * GIB, {}, {}) for id in ids)
    whole_cores = draw(st.booleans())
    config = KubeletConfig(
        cpu_manager_policy="static",
        memory_manager_policy="Static",
        topology_manager_policy=draw(st.sampled_from(["single-numa-node", "restricted", "best-effort", "none"])),
        cpu_manager_policy_options={"full-pcpus-only": str(whole_cores)},
    )
    offered = Resources(frozenset(cpus) - {0}, tuple(MemoryBlock("memory", 16 * GIB, (id,)) for id in ids))
    listed = {}
    for id in ids:
        taken = draw(st.sampled_from([0, 0, 2, 4, 6] if whole_cores else [0, 0, 1, 2, 5, 7]))
        memory = (MemoryBlock("memory", draw(st.integers(1, 16)) * GIB, (id,)),) if taken else ()
        listed[PodName("a", str(id))] = {"app": Resources(frozenset(range(8 * id + 8 - taken, 8 * id + 8)), memory)}
    node = Node(name="n1", allocatable={"cpu": draw(st.integers(1, 32)), "memory": "64Gi", "pods": 110})
    return drafted(Inputs(Machine(zones, cpus), KubeletView(config, offered, listed), node))


@settings(max_examples=200)
@given(nodes())
def test_fit_admits_the_largest_pod_and_none_with_more_cpus(published):
    def admits(cpu, memory):
        limits = {"cpu": cpu, "memory": memory}
        pod = Pod(containers=[{"name": "app", "resources": {"limits": limits}}])
        return judge(read_state(published), Demand.of(pod)).admitted

    largest = fragmentation_of(NodeInfo.of(published)).largest
    assert not largest or admits(**largest)
    larger = range(largest.get("cpu", 0) + 1, largest.get("cpu", 0) + 3)
    assert not any(admits(cpu, memory) for cpu in larger for memory in (1, 16 * GIB + 1, 32 * GIB + 1))
