"""Verdicts and their sentences. tests/e2e/test_fit.py holds the same rules to real kubelets."""

from dataclasses import replace

import pytest

from nrt_operator.accounting.draft import draft_topology
from nrt_operator.accounting.ledger import build_ledger
from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.replicas import spread
from nrt_operator.scheduling.snapshot import Snapshot
from nrt_operator.settings.agent import AgentSettings
from sandbox import FLAT, GIB, NIC, WIDE, Hardware, container, pod, sidecar
from sandbox.made_up_nodes import made_up_node, pod_info
from tests.support.captured import captured_inputs

SMALL = Hardware(cores_per_zone=4, memory_per_zone=16 * GIB, hugepages_per_zone={})
FOUR = Hardware(zones_per_socket=2, cores_per_zone=4)
RESTRICTED, BEST_EFFORT, NONE = ({"topology_manager_policy": name} for name in ("restricted", "best-effort", "none"))
POD_SCOPE = {"topology_manager_scope": "pod"}
NO_MEMORY = {"memory_manager_policy": "None"}
WHOLE_CORES = {"cpu_manager_policy_options": {"full-pcpus-only": "true"}}
CLOSEST = {"topology_manager_policy_options": {"prefer-closest-numa-nodes": "true"}}


def of(*arguments, **options):
    return pod("p", container(*arguments, **options))


def judge(topology, manifest):
    return NodeInfo.of(topology).judge(pod_info(manifest))


def zones(*ids):
    return tuple(f"node-{each}" for each in ids)


ADMITTED = {
    "lowest zone": ({}, [], of(4), zones(0)),
    "the zone that has room": ({}, [], of(16), zones(1)),
    "burstable": ({}, [], of(20, guaranteed=False), ()),
    "a fraction pins memory alone": ({}, [], of("20500m"), zones(0)),
    "pod-level resources pin nothing": ({}, [], pod("p", container(20), resources={"limits": {"cpu": 20}}), ()),
    "containers apart": ({}, [], pod("p", container(10), container(10)), zones(0, 1)),
    "init CPUs are reused": (POD_SCOPE, [], pod("p", container(14), init=[container(14)]), zones(0)),
    "memory manager off": (NO_MEMORY, [], of(1, "200Mi"), zones(0)),
    "CPU manager off": ({"cpu_manager_policy": "none"}, [], of(20), zones(0)),
    "everything needs two": (RESTRICTED, [], of(20, "40Gi"), zones(0, 1)),
    "best effort spills": (BEST_EFFORT, [], of(20), zones(0, 1)),
    "none packs the fullest": (NONE | NO_MEMORY, [of(16), of(2)], of(2), zones(0)),
    "a wide device serves either": ({}, [], of(16, "1Gi", {WIDE: 2}), zones(1)),
    "a zoneless device": ({}, [], of(1, "1Gi", {FLAT: 2}, guaranteed=False), ()),
    "lowest pair": (RESTRICTED | NO_MEMORY | {"hardware": FOUR}, [], of(16), zones(1, 2)),
    "closest pair": (RESTRICTED | NO_MEMORY | CLOSEST | {"hardware": FOUR}, [], of(16), zones(2, 3)),
}


@pytest.mark.parametrize(("config", "present", "manifest", "expected"), ADMITTED.values(), ids=ADMITTED)
def test_admitted(config, present, manifest, expected):
    verdict = judge(made_up_node(*present, **config), manifest)
    assert (verdict.admitted, verdict.zones, verdict.caveats) == (True, expected, ())


TOPOLOGY, SMT, UNEXPECTED = "TopologyAffinityError", "SMTAlignmentError", "UnexpectedAdmissionError"
REFUSED = {
    "fragments": (
        ({}, [of(8), of(7)], of(12)),
        (TOPOLOGY, "needs 12 exclusive CPUs in one zone; node-0 has 6, node-1 has 9"),
    ),
    "CPUs here, devices there": (
        ({}, [of(1, "1Gi", {NIC: 4}), of(15)], of(4, "1Gi", {NIC: 1})),
        (TOPOLOGY, "in the same zone; cpu: node-0 has 13, node-1 has 1; example.com/nic: node-0 has 0, node-1 has 4"),
    ),
    "pod scope adds up": (
        (POD_SCOPE, [], pod("p", container(10), init=[sidecar(10)])),
        (TOPOLOGY, "needs 20 exclusive CPUs in one zone"),
    ),
    "an init container picks the zone": (
        ({}, [], pod("p", container(16), init=[container(2)])),
        (TOPOLOGY, "container app0 needs 16 exclusive CPUs in one zone; node-0 has 14, node-1 has 16; the CPUs of its"),
    ),
    "unequal widths": (
        (RESTRICTED, [], of(20)),
        (
            TOPOLOGY,
            "needs 20 exclusive CPUs and 1Gi of memory; the CPUs need 2 zones and the memory needs 1, "
            "but the policy restricted requires the same number",
        ),
    ),
    "hugepages": (
        ({}, [], of(1, "1Gi", {"hugepages-1Gi": "3Gi"})),
        (TOPOLOGY, "needs 3Gi of hugepages-1Gi in one zone; node-0 has 2Gi, node-1 has 2Gi"),
    ),
    "a one-zone memory group": (
        (BEST_EFFORT | {"hardware": SMALL}, [of(1)], of(1, "20Gi")),
        (UNEXPECTED, "node-0 is a memory group of one zone, which a pod cannot span"),
    ),
    "a two-zone memory group": (
        (RESTRICTED | {"hardware": SMALL}, [of("500m", "20Gi")], of(1)),
        (TOPOLOGY, "node-0 and node-1 form a memory group"),
    ),
    "half a core": ((WHOLE_CORES, [], of(3)), (SMT, "whole cores of 2 threads")),
    "init CPUs do not count": (
        (WHOLE_CORES, [of(14)], pod("p", container(10), init=[container(10)])),
        (SMT, "leaving out those of init containers, 6 free on the node"),
    ),
    "half a byte": (({}, [], of(1, "1.1Gi")), (UNEXPECTED, "no whole number of bytes")),
    "half a byte counts only in its turn": (
        ({}, [], pod("p", container(1, "1.1Gi"), init=[container(20)])),
        (TOPOLOGY, "container init0 needs 20 exclusive CPUs"),
    ),
    "zoneless devices": (({}, [], of(1, "1Gi", {FLAT: 3})), (UNEXPECTED, "needs 3 example.com/flat; the node has 2")),
    "an absent device": (({}, [], of(1, "1Gi", {"a.io/gpu": 1})), ("OutOfa.io/gpu", "the node has none")),
    "the plain total": (
        ({}, [of("27500m", guaranteed=False)], of(4)),
        ("OutOfcpu", "requests 4 cpu in all; the node has 2500m not yet requested"),
    ),
    "many zones": (
        ({"hardware": Hardware(sockets=4, zones_per_socket=4)}, [], of(17)),
        (TOPOLOGY, "node-1 has 16, node-2 has 16, node-3 has 16, the other 13 at most 16"),
    ),
}


@pytest.mark.parametrize(("case", "expected"), REFUSED.values(), ids=REFUSED)
def test_refused(case, expected):
    config, present, manifest = case
    verdict = judge(made_up_node(*present, **config), manifest)
    assert (verdict.admitted, verdict.certain, verdict.code) == (False, True, expected[0])
    assert expected[1] in verdict.reason


def test_a_pod_that_depends_on_the_pick_of_devices_is_not_called_admitted():
    manifest = pod("p", *(container(1, "1Gi", {NIC: count}, guaranteed=False) for count in (6, 2)))
    verdict = judge(made_up_node(**RESTRICTED), manifest)
    assert (verdict.admitted, verdict.certain) == (False, False)
    assert "with some, container app1 needs 2 example.com/nic in one zone; node-0 has 1, node-1 has 1" in verdict.reason


def test_too_many_picks_of_devices_are_not_followed():
    node = made_up_node(hardware=Hardware(sockets=4, zones_per_socket=2, cores_per_zone=3), **BEST_EFFORT)
    verdict = judge(node, pod("p", container(36, "8Gi", {NIC: 9}), container(1, "1Gi", {NIC: 1})))
    assert verdict.reason == "cannot tell: the kubelet could pick its devices in more than 128 ways"


def test_a_cpu_option_that_is_not_modelled_is_named_where_it_matters():
    options = {"cpu_manager_policy_options": {"distribute-cpus-across-numa": "true"}}
    assert judge(made_up_node(**options), of(4)).caveats == ()
    assert judge(made_up_node(**options, **NONE), of(20)).caveats == ("distribute-cpus-across-numa is not modelled",)


def test_a_real_kubelets_memory_group_is_read_from_the_attributes():
    inputs = captured_inputs("spanning-memory")
    state = NodeInfo.of(draft_topology(inputs, build_ledger(inputs), AgentSettings(node_name="n1"))).state
    assert state.memory.groups == (0b11, 0b11)
    assert sum(state.memory.free["memory"]) == sum(zone.free["memory"] for zone in build_ledger(inputs).memory.values())


@pytest.mark.parametrize(
    ("version", "admitted"),
    [("v1.30.3", True), ("v1.31.4+k3s1", True), ("v1.32.0-eks-5ca49cb", False), ("v1.100.0", False), ("", False)],
)
def test_an_old_kubelet_follows_the_cpus_across_a_memory_group(version, admitted):
    inputs = captured_inputs("guaranteed-nic")
    config = inputs.kubelet.config.model_copy(update=BEST_EFFORT)
    node = inputs.node.model_copy(update={"kubelet_version": version})
    inputs = replace(inputs, kubelet=replace(inputs.kubelet, config=config), node=node)
    topology = draft_topology(inputs, build_ledger(inputs), AgentSettings(node_name="n1"))
    assert judge(topology, of(18, "35Gi")).admitted == admitted


def foreign(*free, policies=("SingleNUMANodeContainerLevel",), extra=(), ids=None, **listed):
    def zone(numa_id, cpus):
        figures = {"cpu": (16, 16, cpus), **listed}
        resources = [
            {"name": name, **dict(zip(("capacity", "allocatable", "available"), amounts, strict=True))}
            for name, amounts in figures.items()
        ]
        return {"name": f"node-{numa_id}", "type": "Node", "resources": resources}

    every = [*map(zone, ids or range(len(free)), free), *extra]
    return Topology.from_wire({"metadata": {"name": "n"}, "topologyPolicies": list(policies), "zones": every}, "n")


def test_another_publishers_object_is_judged_and_its_gaps_are_named():
    assert judge(foreign(6, 10), of(12)).reason == "needs 12 exclusive CPUs in one zone; node-0 has 6, node-1 has 10"
    verdict = judge(foreign(6, 10, ids=(0, 8)), of(8))
    assert verdict.zones == zones(8)
    assert verdict.caveats == (
        "the object does not give the node's free totals and the CPU and memory managers' settings",
    )
    assert "at most 16 not yet requested" in judge(foreign(6, 10), of(20, guaranteed=False)).reason


def test_a_missing_fact_that_decides_is_not_guessed():
    cases = {
        "topology manager's policy": judge(foreign(6, 10, policies=()), of(12)),
        "topology manager's scope": judge(foreign(6, 10, policies=["Restricted"]), pod("p", *[container(6)] * 2)),
        "lists no a.io/gpu": judge(foreign(6, 10), of(1, "1Gi", {"a.io/gpu": 1})),
        "is none of": judge(foreign(6).model_copy(update={"attributes": {"topologyManagerPolicy": "x"}}), of(1)),
        "0 NUMA zones": judge(foreign(), of(1)),
        "judged up to 20 zones": judge(foreign(*[8] * 34, policies=["RestrictedPodLevel"]), of(20)),
    }
    for words, verdict in cases.items():
        assert (verdict.admitted, verdict.certain) == (False, False)
        assert words in verdict.reason
    assert judge(foreign(6, 10, policies=()), of(2)).admitted
    assert judge(foreign(*[8] * 33, 12), of(12)).zones == zones(33)


def test_other_zones_and_tiers_are_not_aligned():
    cpus = [{"name": "cpu", "capacity": 32, "allocatable": 32, "available": 32}]
    socket = {"name": "node-7", "type": "Socket", "resources": cpus}
    assert not judge(foreign(6, 10, extra=[socket]), of(12)).admitted
    batch = "kubernetes.io/batch-cpu"
    node = foreign(6, 10, **{batch: (4000, 4000, 4000)})
    assert judge(node, of(None, None, {batch: 6000})).admitted
    assert not judge(node, of(None, None, {batch: 9000})).admitted


def test_figures_count_over_attributes_that_contradict_them():
    body = made_up_node().to_wire("v1alpha2")
    for zone in body["zones"]:
        zone["resources"][0]["available"] = "3"
    assert "node-0 has 3, node-1 has 3" in judge(Topology.from_wire(body, "n"), of(4)).reason


@pytest.mark.parametrize("name", ["cpuCores", "cpuSockets", "freeCpus", "reservedCpus", "deviceGroups", "nodeFree"])
def test_a_broken_attribute_leaves_the_node_unjudged(name):
    node = made_up_node()
    verdict = judge(node.model_copy(update={"attributes": node.attributes | {name: "1-x"}}), of(4))
    assert (verdict.admitted, verdict.certain) == (False, False)


def test_replicas_are_counted_by_zone_and_a_trial_is_undone():
    snapshot, copy = Snapshot(NodeInfo.of(made_up_node(name=name)) for name in "ab"), pod_info(of(6))
    with snapshot.trial():
        shares = spread(snapshot, copy, 99, "ab")
        assert [share.by_zones for share in shares.values()] == [{zones(0): 2, zones(1): 2}] * 2
        assert shares["a"].stop.reason.endswith("node-0 has 2, node-1 has 4")
        assert snapshot["a"].pods == (copy,) * 4
        snapshot.add(NodeInfo.of(made_up_node(name="c")))
    assert [(node.name, node.pods) for node in snapshot] == [("a", ()), ("b", ())]
    assert [share.count for share in spread(snapshot, copy, 3, "ab").values()] == [2, 1]
