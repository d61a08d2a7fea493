"""A kubelet that is down, and pods that would crash one. tests/e2e/test_kubelet_down.py has the real kubelets."""

import pytest

from nrt_operator.nrt import names
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.templates.sanitise import sanitise
from sandbox import MIB, NIC, Hardware, container, pod, sidecar
from sandbox.made_up_nodes import made_up_node, pod_info

NO_GIB_PAGES = Hardware(hugepages_per_zone={2 * MIB: 0})
ZERO = {"hugepages-1Gi": 0}
PINNED = pod("p", container(2))


def judge(topology, manifest):
    verdict = NodeInfo.of(topology).judge(pod_info(manifest))
    return verdict.admitted, verdict.certain, verdict.reason


def saying(topology, **attributes):
    return topology.model_copy(update={"attributes": topology.attributes | attributes})


@pytest.mark.parametrize("pinning", [container(2), container("100m"), container(1, "1Gi", {NIC: 1}, guaranteed=False)])
def test_a_kubelet_that_is_down_takes_no_pinned_pod(pinning):
    down = saying(made_up_node(), kubeletDown="true")
    assert judge(down, pod("p", pinning)) == (False, True, "the kubelet is down or still starting")


def test_it_takes_a_pod_that_pins_nothing_there():
    down = saying(made_up_node(memory_manager_policy="None"), kubeletDown="true")
    assert judge(down, pod("p", container("100m"))) == (True, True, "")


def test_a_stale_object_is_not_certain_of_the_outage():
    stale = saying(made_up_node(), kubeletDown="true").model_copy(update={"labels": {names.PROBLEM_LABEL: "stale"}})
    assert judge(stale, PINNED)[:2] == (False, False)


def test_a_template_does_not_inherit_the_outage():
    fresh = sanitise(NodeInfo.of(saying(made_up_node(), kubeletDown="true")), "0").node
    assert names.KUBELET_DOWN not in fresh.topology.attributes
    assert fresh.judge(pod_info(PINNED)).admitted


@pytest.mark.parametrize("policy", ["none", "best-effort", "restricted", "single-numa-node"])
@pytest.mark.parametrize("scope", ["container", "pod"])
@pytest.mark.parametrize(
    "manifest",
    [
        pod("p", container("100m", "1Gi", ZERO)),
        pod("p", container(1), init=[container(1, "1Gi", ZERO)]),
        pod("p", container(1), init=[sidecar(1, "1Gi", ZERO)]),
    ],
)
def test_0_of_a_page_size_that_the_node_lacks(policy, scope, manifest):
    node = made_up_node(hardware=NO_GIB_PAGES, topology_manager_policy=policy, topology_manager_scope=scope)
    reason = (
        "the kubelet's memory manager would crash, since the pod names 0 of hugepages-1Gi, which the node lacks; "
        "remove that from the pod's resources"
    )
    assert judge(node, manifest) == (False, True, reason)


@pytest.mark.parametrize(
    ("config", "harmless"),
    [
        ({}, container(1, "1Gi", {"hugepages-2Mi": 0})),
        ({}, container(1, "1Gi", ZERO, guaranteed=False)),
        ({"memory_manager_policy": "None"}, container(1, "1Gi", ZERO)),
    ],
)
def test_0_of_a_page_size_is_otherwise_admitted(config, harmless):
    assert judge(made_up_node(hardware=NO_GIB_PAGES, **config), pod("p", harmless))[0]


def test_an_object_that_may_leave_the_size_out_cannot_tell():
    node = made_up_node(hardware=NO_GIB_PAGES)
    for vague in (saying(node, excludedResources="hugepages-1Gi"), node.model_copy(update={"attributes": {}})):
        assert judge(vague, pod("p", container(1), init=[container(1, "1Gi", ZERO)]))[:2] == (False, False)
