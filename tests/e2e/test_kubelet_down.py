"""A node takes no pinned pods while its kubelet or a device plugin is away, and none that would crash the kubelet."""

import shutil
import time

import pytest

from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.node_info import NodeInfo
from sandbox import (
    GIB,
    MIB,
    NIC,
    NODES,
    TOPOLOGIES,
    Hardware,
    attributes,
    container,
    create_pod,
    pod,
    run_pod,
    start_agent,
    wait_until,
)
from sandbox.made_up_nodes import pod_info
from tests.support.agents import RunningAgent

PINNED, ROUTER = pod("pinned", container(2)), pod("router", container(2, "1Gi", {NIC: 1}))


def judge(body, manifest):
    return NodeInfo.of(Topology.from_wire(body, "")).judge(pod_info(manifest))


def test_through_an_outage_in_which_the_agent_restarts(add_node, recorder):
    node = add_node()
    agent, nics = start_agent(node, "--resync", "1s"), node.devices[NIC]
    run_pod(node, pod("holder", container(4)))
    recorder.wait_for(node, "cpu", [10, 16])
    wait_until(lambda: judge(recorder.latest(node), ROUTER).admitted, "the NICs")
    node.stop_kubelet()
    wait_until(lambda: "kubeletDown" in attributes(recorder.latest(node)), "the outage to be published")
    before, marked = (version.topology for version in recorder.versions(node)[-2:])
    assert attributes(marked) == attributes(before) | {"kubeletDown": "true"}
    assert marked["zones"] == before["zones"]
    assert judge(marked, PINNED).reason == "the kubelet is down or still starting"

    since = time.monotonic()
    agent.stop()
    second = RunningAgent(node)
    second.process.wait_for_log("does not answer")
    assert recorder.versions(node, since) == []

    # The Node's status may trail the kubelet, and must not be what keeps the pod away.
    status = node.cluster.api.get(f"{NODES}/{node.name}")["status"]
    node.set_devices(NIC, None, wait=False)
    node.start_kubelet()
    wait_until(lambda: judge(recorder.latest(node), PINNED).admitted, "the kubelet to be back")
    wait_until(lambda: NIC not in attributes(recorder.latest(node)).get("unlocatedDevices", ""), "the Node's status")
    node.cluster.api.patch(
        f"{NODES}/{node.name}/status", {"status": {key: status[key] for key in ("capacity", "allocatable")}}
    )
    wait_until(lambda: "no healthy one" in judge(recorder.latest(node), ROUTER).reason, "the plugin to be missed")
    assert not any(judge(version.topology, ROUTER).admitted for version in recorder.versions(node, since))

    node.set_devices(NIC, nics)
    wait_until(lambda: judge(recorder.latest(node), ROUTER).admitted, "the plugin to be back")
    run_pod(node, ROUTER)
    assert "was changed by" not in agent.log + second.process.log


@pytest.mark.parametrize("version", ["v1alpha2", "v1alpha1"])
def test_an_agent_that_starts_in_an_outage_says_so(add_node, recorder, version):
    node = add_node()
    agent = start_agent(node, "--api-version", version)
    recorder.wait_for_object(node)
    agent.stop()
    node.stop_kubelet()
    agent = start_agent(node, "--api-version", version)
    wait_until(lambda: "is down" in judge(recorder.latest(node), PINNED).reason, "the outage to be published")
    node.start_kubelet()
    wait_until(lambda: judge(recorder.latest(node), PINNED).admitted, "the kubelet to be back")
    assert "was changed by" not in agent.log


@pytest.mark.parametrize("scope", ["container", "pod"])
def test_0_of_a_page_size_crashes_the_kubelet_only_where_we_say_so(add_node, recorder, scope):
    node = add_node(Hardware(hugepages_per_zone={2 * MIB: 0}), scope=scope)
    start_agent(node)
    live = recorder.wait_for_object(node)
    for harmless in (
        pod("no-pages", container(1, "1Gi", {"hugepages-2Mi": 0})),
        pod("burstable", container(1, "1Gi", {"hugepages-1Gi": 0}, guaranteed=False)),
    ):
        assert judge(live, harmless).admitted
        run_pod(node, harmless)
    assert_crashes(node, live, pod("zero", container(1), init=[container(1, "1Gi", {"hugepages-1Gi": 0})]))


def test_a_page_size_that_one_zone_lacks_crashes_the_kubelet(add_node, recorder):
    node = add_node(Hardware(hugepages_per_zone={2 * MIB: 512, GIB: 2}))
    node.stop_kubelet()
    shutil.rmtree(node.sysfs / "devices/system/node/node1/hugepages/hugepages-1048576kB")
    (node.kubelet_dir / "memory_manager_state").unlink()
    node.start_kubelet()
    start_agent(node)
    recorder.wait_for_object(node)
    live = node.cluster.api.get(f"{TOPOLOGIES}/{node.name}")
    assert_crashes(node, live, pod("paged", container(1, "1Gi", {"hugepages-1Gi": "1Gi"})))


def assert_crashes(node, live, manifest):
    verdict = judge(live, manifest)
    assert (verdict.admitted, verdict.certain, "would crash" in verdict.reason) == (False, True, True)
    create_pod(node, manifest)
    assert node.kubelet.wait(60) != 0
    assert "nil pointer dereference" in node.kubelet.log
    assert "memorymanager" in node.kubelet.log.partition("nil pointer dereference")[2]
