"""What is available, against a real kubelet with 14 + 16 CPUs, 28 + 29 GiB and 4 + 4 NICs."""

import time

import pytest

from sandbox import (
    GIB,
    NIC,
    Device,
    Hardware,
    amounts,
    attributes,
    container,
    delete_pods,
    pod,
    run_pod,
    start_agent,
    wait_until,
)
from tests.support.agents import RunningAgent, settles_on
from tests.support.lone_pods import IDLE, LONE_PODS


@pytest.fixture
def published(add_node, recorder):
    def publish(*hardware, **settings):
        node = add_node(*hardware, **settings)
        start_agent(node)
        recorder.wait_for_object(node)
        return node

    return publish


def test_each_kind_of_pod_takes_its_share_and_gives_it_back(published, recorder):
    node = published()
    for manifest, phase, expected in LONE_PODS:
        run_pod(node, manifest, phase)
        settles_on(recorder, node, expected)
        delete_pods(node)
        settles_on(recorder, node, IDLE)
    assert recorder.amounts(node, "cpu", "capacity") == [16, 16]
    assert recorder.amounts(node, "memory", "capacity") == [32 * GIB, 32 * GIB]


def test_devices_leave_and_come_by_id(published, recorder):
    node = published()
    run_pod(node, pod("holder", container(extra={NIC: 2})))
    recorder.wait_for(node, NIC, [2, 4])
    node.set_health(NIC, node.held_devices(NIC), healthy=False)
    recorder.wait_for(node, NIC, [2, 4], "allocatable")
    settles_on(recorder, node, {NIC: [2, 4]})

    node.set_health(NIC, ["nic1-0"], healthy=False)
    settles_on(recorder, node, {NIC: [2, 3]})
    assert recorder.amounts(node, NIC, "capacity") == [4, 4]

    gpu = "example.com/gpu"
    node.set_devices(gpu, [Device("gpu0", [1]), Device("gpu1", [1])])
    recorder.wait_for(node, gpu, [0, 2])
    run_pod(node, pod("trainer", container(extra={gpu: 2})))
    recorder.wait_for(node, gpu, [0, 0])
    delete_pods(node, "trainer")
    recorder.wait_for(node, gpu, [0, 2])
    assert node.held_devices(gpu) == {"gpu0", "gpu1"}, "the checkpoint should still name the deleted pod"

    node.set_devices(gpu, None)
    recorder.wait_for(node, gpu, [0, 0])


def test_kubelet_restarts_never_show_held_cpus_as_free(published, recorder):
    node = published()
    run_pod(node, pod("holder", container(8, extra={NIC: 1})))
    recorder.wait_for(node, "cpu", [6, 16])
    since = time.monotonic()
    for restart in range(3):
        node.restart_kubelet()
        run_pod(node, pod(f"after-{restart}", container("100m", "1Gi")))
        recorder.wait_for(node, "memory", [(26 - restart) * GIB, 29 * GIB])
    versions = [version.topology for version in recorder.versions(node, since)]
    assert {tuple(amounts(version, "cpu")) for version in versions} == {(6, 16)}
    assert max(amounts(version, NIC)[0] for version in versions) == 3


def test_a_restart_reserves_an_init_containers_memory_again(published, recorder):
    node = published()
    run_pod(node, pod("warmed", container(2, "2Gi"), init=[container(2, "10Gi")]))
    recorder.wait_for(node, "memory", [26 * GIB, 29 * GIB])
    node.restart_kubelet()

    def managers_word():
        zones = node.state("memory_manager_state")["machineState"]
        return [zones[zone]["memoryMap"]["memory"]["free"] for zone in "01"]

    wait_until(lambda: managers_word()[0] < 26 * GIB, "the kubelet to admit the pod again")
    wait_until(lambda: recorder.amounts(node, "memory") == managers_word(), "the memory manager's figures")


@pytest.mark.parametrize(("policy", "available"), [("best-effort", [0, 17 * GIB]), ("restricted", [0, 0])])
def test_memory_that_spans_zones(published, recorder, policy, available):
    node = published(topology_policy=policy)
    run_pod(node, pod("large", container("500m", "40Gi")))
    settles_on(recorder, node, {"memory": available})
    second = attributes(recorder.latest(node)["zones"][1])
    assert second["memoryGroup"] == "0-1"
    assert "memory=17Gi" in second["memoryGroupFree"].split(",")
    run_pod(node, pod("small", container("500m", "1Gi")), "Running" if available[1] else "Failed")


def test_with_the_managers_off_cpu_and_memory_are_still_listed(published, recorder):
    node = published(cpu_policy="none", memory_policy="None")
    run_pod(node, pod("guaranteed", container(1, "200Mi", {NIC: 1})))
    settles_on(recorder, node, IDLE | {NIC: [3, 4]})
    said = attributes(recorder.latest(node))
    assert [said[f"exclusive{kind}"] for kind in ("Cpus", "Memory", "Devices")] == ["false", "false", "true"]


def test_a_static_pods_init_container_counts(published, recorder):
    node = published(static_pods=[pod("static", container(2), init=[container(6)])])
    settles_on(recorder, node, {"cpu": [8, 16]})


def test_new_kubelet_settings_follow_its_restart(published, recorder):
    node = published()
    node.restart_kubelet(topology_policy="restricted", scope="pod")
    wait_until(lambda: recorder.latest(node)["topologyPolicies"] == ["RestrictedPodLevel"], "the new policy")
    said = attributes(recorder.latest(node))
    assert (said["topologyManagerPolicy"], said["topologyManagerScope"]) == ("restricted", "pod")

    node.restart_kubelet(cpu_policy="none")
    wait_until(lambda: attributes(recorder.latest(node))["exclusiveCpus"] == "false", "the CPU manager to be off")
    settles_on(recorder, node, IDLE)


def test_hot_plug_and_hugepage_changes_show_without_a_restart(add_node, recorder):
    node = add_node()
    RunningAgent(node, "--resync", "500ms").wait_ready()
    (node.sysfs / "devices/system/node/node1/hugepages/hugepages-1048576kB/nr_hugepages").write_text("4\n")
    recorder.wait_for(node, "hugepages-1Gi", [2 * GIB, 4 * GIB], "capacity")
    assert recorder.amounts(node, "hugepages-1Gi") == [2 * GIB, 2 * GIB], "the kubelet does not offer the new pages"
    (node.sysfs / "devices/system/cpu/online").write_text("0-30\n")
    recorder.wait_for(node, "cpu", [16, 15], "capacity")
    recorder.wait_for(node, "cpu", [14, 15])


def test_whole_cores_only_rounds_down_to_what_is_admitted(published, recorder):
    hardware = Hardware()
    options = {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}, "reservedSystemCPUs": "0"}
    node = published(hardware, config=options)
    assert recorder.amounts(node, "cpu", "allocatable") == [15, 16]
    assert recorder.amounts(node, "cpu") == [14, 16]
    run_pod(node, pod("exact", container(14)))
    settles_on(recorder, node, {"cpu": [0, 16]})
