"""Devices that the zones' figures do not show, from the kubelet's answer to the verdict and the scale-up."""

from dataclasses import replace

import pytest

from nrt_operator.accounting.draft import draft_topology
from nrt_operator.accounting.ledger import build_ledger
from nrt_operator.kubelet import podresources_pb2 as wire
from nrt_operator.kubelet.podresources import decode_allocatable
from nrt_operator.nrt import names
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.scale_up import node_kinds
from nrt_operator.scheduling.templates.sanitise import sanitise
from nrt_operator.settings.agent import AgentSettings
from sandbox import NIC, container, pod
from sandbox.made_up_nodes import pod_info
from tests.support.captured import captured_inputs


def nics(first, second):
    return [[0]] * first + [[1]] * second


def node(healthy, unhealthy=0, policy="single-numa-node", name="n1"):
    """`healthy` has the zones of each device."""
    entries = [
        {"resource_name": NIC, "device_ids": [f"d{index}"], "topology": {"nodes": [{"ID": zone} for zone in zones]}}
        for index, zones in enumerate(healthy)
    ]
    devices = decode_allocatable(wire.AllocatableReply(devices=entries).SerializeToString()).devices
    idle = captured_inputs("idle")
    kubelet = replace(
        idle.kubelet,
        config=idle.kubelet.config.model_copy(update={"topology_manager_policy": policy}),
        allocatable=replace(idle.kubelet.allocatable, devices=devices),
    )
    status = {"capacity": {NIC: len(healthy) + unhealthy}, "allocatable": idle.node.allocatable | {NIC: len(healthy)}}
    inputs = replace(idle, kubelet=kubelet, node=idle.node.model_copy(update=status))
    return NodeInfo.of(draft_topology(inputs, build_ledger(inputs), AgentSettings(node_name=name)))


def answer(info, count):
    verdict = info.judge(pod_info(pod("p", container(None, None, {NIC: count}))))
    return "yes" if verdict.admitted else verdict.code if verdict.certain else "unknown"


@pytest.mark.parametrize(
    ("healthy", "unhealthy", "policy", "count", "expected"),
    [
        (nics(3, 3), 2, "restricted", 3, "yes"),
        (nics(3, 3), 2, "restricted", 4, "unknown"),
        (nics(3, 3), 2, "restricted", 5, "unknown"),
        (nics(3, 3), 2, "restricted", 6, "yes"),
        (nics(3, 3), 0, "restricted", 4, "yes"),
        (nics(3, 3), 2, "single-numa-node", 4, "TopologyAffinityError"),
        (nics(3, 3), 2, "best-effort", 4, "yes"),
        ([[]], 1, "single-numa-node", 1, "unknown"),
        ([[]], 1, "none", 1, "yes"),
        ([], 2, "none", 1, "UnexpectedAdmissionError"),
    ],
)
def test_devices_that_were_never_seen_healthy(healthy, unhealthy, policy, count, expected):
    info = node(healthy, unhealthy, policy)
    assert info.topology.attributes.get(names.UNLOCATED_DEVICES) == (f"{NIC}={unhealthy}" if unhealthy else None)
    assert answer(info, count) == expected


@pytest.mark.parametrize(
    ("healthy", "expected"), [(nics(3, 3), ["yes", "unknown", "TopologyAffinityError"]), ([], ["unknown"])]
)
def test_a_template_warns_of_them_and_does_not_rule_out_what_they_could_hold(healthy, expected):
    fresh, warnings = sanitise(node(healthy, 2), "s")
    assert f"the zones lack 2 {NIC}" in warnings[-1]
    assert [answer(fresh, count) for count in (2, 4, 6)][: len(expected)] == expected


def kinds(*nodes):
    return {kind.example.name: kind.nodes for kind in node_kinds(nodes)}


def test_the_example_of_a_kind_lacks_no_device():
    sick, whole = node(nics(3, 3), 2, name="a"), node(nics(4, 4), name="b")
    assert kinds(sick, whole, node(nics(3, 3), name="c"), node(nics(6, 2), name="d")) == {"b": 2, "c": 1, "d": 1}
    assert kinds(sick, node(nics(4, 3), 1, name="b")) == {"b": 2}


@pytest.mark.parametrize(("one", "other"), [([[]] * 2, [[]] * 8), ([[0, 1]], nics(1, 1)), ([[0], []], [[0]])])
def test_kinds_differ_by_the_devices_in_each_place(one, other):
    assert kinds(node(one, name="a"), node(other, name="b"), node(other, name="c")) == {"a": 1, "b": 2}


@pytest.mark.parametrize("zones", [[-1], [5], [-1, 5]])
@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("single-numa-node", "TopologyAffinityError"),
        ("restricted", "TopologyAffinityError"),
        ("best-effort", "yes"),
        ("none", "yes"),
    ],
)
def test_a_device_in_no_real_zone_cannot_be_aligned(zones, policy, expected):
    info, zoneless = node([zones, []], policy=policy), node([[], []], policy=policy)
    assert info.topology.zones == zoneless.topology.zones
    assert (answer(info, 1), answer(zoneless, 1)) == (expected, "yes")
    for each in (info, sanitise(info, "s").node):
        assert each.topology.attributes[names.DEVICE_GROUPS] == f"{NIC}@=1/1/1;{NIC}@?=1/1/1"


def test_a_real_zone_beside_a_false_one_counts():
    info = node([[1, 5], [-1]])
    assert info.topology.attributes[names.DEVICE_GROUPS] == f"{NIC}@?=1/1/1"
    assert answer(info, 1) == "yes"
    refusal = info.judge(pod_info(pod("p", container(None, None, {NIC: 2}))))
    assert refusal.reason.endswith("the device plugin puts 1 on a NUMA node that the machine lacks, such as -1")
