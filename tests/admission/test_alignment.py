"""Pods that demand alignment. tests/e2e/test_routing.py has real kubelets."""

import pytest

from nrt_operator.nrt import names
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import pod_info
from sandbox import NIC, container, pod
from sandbox.made_up_nodes import holding_node
from tests.support.commands import bound, fit_on
from tests.support.extender_scene import Scene, terminating

POLICIES = ["single-numa-node", "restricted", "best-effort", "none"]


def demanding(*containers, value="required"):
    return pod("", *containers) | {"metadata": {"name": "p", "annotations": {names.ALIGNMENT_ANNOTATION: value}}}


def node_with(*held, policy, **config):
    made = holding_node(*held, **{"topology_manager_policy": policy, "memory_manager_policy": "None"} | config)
    return NodeInfo.of(made).with_bound_pods(list(map(pod_info, held)), 0)


@pytest.mark.parametrize("policy", POLICIES)
def test_two_containers_must_share_a_zone(policy):
    both = demanding(container(8), container(8))
    node = node_with(policy=policy)
    assert node.judge(pod_info(pod("p", *both["spec"]["containers"]))).admitted
    assert "requires alignment in one zone" in node.judge(pod_info(both)).reason
    assert node.judge(pod_info(demanding(container(4), container(4)))).zones == ("node-0",)


def test_the_scope_pod_gives_them_one():
    node = node_with(policy="best-effort", topology_manager_scope="pod")
    assert node.judge(pod_info(demanding(container(8), container(8)))).zones == ("node-1",)


@pytest.mark.parametrize("policy", ["restricted", "best-effort", "none"])
def test_a_pod_that_no_zone_could_hold_gets_the_fewest(policy):
    assert node_with(policy=policy).judge(pod_info(demanding(container(20)))).zones == ("node-0", "node-1")


def test_under_the_policy_none_a_device_may_come_from_any_zone():
    assert not node_with(policy="none").judge(pod_info(demanding(container(2, "1Gi", {NIC: 1})))).admitted
    assert node_with(policy="best-effort").judge(pod_info(demanding(container(2, "1Gi", {NIC: 1})))).admitted


def test_cpus_that_are_not_pinned_are_not_aligned():
    node = node_with(policy="single-numa-node", cpu_manager_policy="none")
    assert "pins no CPUs" in node.judge_managers(pod_info(demanding(container(2)))).reason


def test_alignment_must_outlast_a_pod_that_is_ending():
    held = [bound("ending", "n1", 4), bound("keeper", "n1", 10)]
    both = pod_info(demanding(container(4), container(4)))
    assert node_with(*held, policy="single-numa-node").judge(both).admitted
    assert not node_with(terminating(held[0]), held[1], policy="single-numa-node").judge(both).admitted


def test_it_goes_to_no_node_that_cannot_be_judged_under_any_setting():
    scene = Scene(when_unknown="allow")
    assert scene.ask("filter", demanding(container(2)), "no-object")["NodeNames"] == []


def test_fit_obeys_it_and_names_a_wrong_value(capsys, tmp_path):
    items = [holding_node(topology_manager_policy="none")]
    assert fit_on(capsys, tmp_path, demanding(container(8), container(8)), items).status == 1
    result = fit_on(capsys, tmp_path, demanding(container(2), value="true"), items)
    assert (result.status, "write required, or remove it" in result.err) == (2, True)


def test_a_kubelet_that_pins_nothing_for_pod_level_resources_does_not_align_them():
    body = demanding(container(4))
    body["spec"]["resources"] = body["spec"]["containers"][0]["resources"]
    assert "pins no CPUs for a pod with pod-level" in node_with(policy="best-effort").judge(pod_info(body)).reason


def test_under_align_by_socket_the_cpus_may_come_from_another_zone():
    node = node_with(policy="best-effort", cpu_manager_policy_options={"align-by-socket": "true"})
    assert not node.judge(pod_info(demanding(container(4)))).certain
    assert node.judge(pod_info(pod("p", container(4)))).admitted
