"""Kubelet features that change what a pod holds. $SANDBOX_KUBERNETES picks the minor version that they run on."""

import pytest

from nrt_operator.admission.reading import read_state
from nrt_operator.admission.verdict import judge
from nrt_operator.nrt.topology import Topology
from sandbox import (
    GIB,
    NIC,
    NODES,
    PODS,
    attributes,
    container,
    create_pod,
    delete_pods,
    pod,
    run_pod,
    start_agent,
    wait_until,
)
from sandbox.agreement import current_object
from sandbox.made_up_nodes import pod_info
from tests.support.agents import RunningAgent, probe, settles_on, zones_admit
from tests.support.versions import from_kubernetes, is_before


def node_free(recorder, node):
    return dict(pair.split("=") for pair in attributes(recorder.latest(node))["nodeFree"].split(","))


def resize(cluster, name, **fields):
    changes = [
        {"op": "replace", "path": f"/spec/containers/0/resources/{k}/cpu", "value": v} for k, v in fields.items()
    ]
    cluster.api.patch(f"{PODS}/{name}/resize", changes)


@from_kubernetes(33)
def test_resizes_and_ephemeral_containers(cluster, add_node, recorder):
    node = add_node()
    start_agent(node)
    run_pod(node, pod("pinned", container(4)))
    # The sandbox has no cgroups, without which a kubelet crashes on resizing a running container. This one waits.
    waiting = container(1, guaranteed=False, command=["wait"])
    create_pod(node, pod("shared", container(1, guaranteed=False), init=[waiting]))
    wait_until(lambda: cluster.api.get(f"{PODS}/shared")["status"].get("startTime"), "admission")

    resize(cluster, "shared", requests="3")
    wait_until(lambda: recorder.latest(node) and node_free(recorder, node)["cpu"] == "23", "the granted resize")

    def status():
        return cluster.api.get(f"{PODS}/pinned")["status"]

    resize(cluster, "pinned", requests="8", limits="8")
    wait_until(lambda: any(each.get("reason") == "Infeasible" for each in status()["conditions"]), "the refusal")
    debugger = {"name": "debugger", "image": container()["image"]}
    cluster.api.patch(f"{PODS}/pinned/ephemeralcontainers", {"spec": {"ephemeralContainers": [debugger]}})
    wait_until(lambda: any("running" in each["state"] for each in status().get("ephemeralContainerStatuses", ())))
    settles_on(recorder, node, {"cpu": [10, 16], "memory": [27 * GIB, 29 * GIB]})
    assert node_free(recorder, node)["cpu"] == "23"


def test_pod_level_resources(cluster, add_node, recorder):
    node = add_node()
    start_agent(node)
    whole = {"cpu": "6", "memory": "4Gi"}
    made = run_pod(node, pod("whole", container(2, extra={NIC: 1}), resources={"requests": whole, "limits": whole}))
    # Before 1.34 the API server drops the field unless its gate is on.
    honoured = "resources" in made["spec"]
    assert honoured or cluster.api.get(f"{NODES}/{node.name}")["status"]["nodeInfo"]["kubeletVersion"] < "v1.34"
    settles_on(recorder, node, {"cpu": [14 if honoured else 12, 16], NIC: [3, 4]})
    assert node_free(recorder, node)["cpu"] == ("24" if honoured else "28")


@from_kubernetes(33)
def test_strict_cpu_reservation(add_node, recorder):
    node = add_node(config={"cpuManagerPolicyOptions": {"strict-cpu-reservation": "true"}})
    start_agent(node)
    run_pod(node, pod("second-zone", container(16)))
    settles_on(recorder, node, {"cpu": [14, 0]})
    assert zones_admit(node, probe("exact", "cpu", 14))
    assert not zones_admit(node, probe("more", "cpu", 15))


def test_a_mount_of_pod_resources_alone(add_node, recorder):
    node = add_node()
    agent = RunningAgent(node, "--resync=1h", only="/var/lib/kubelet/pod-resources").wait_ready()
    run_pod(node, pod("warmed", container(2, extra={NIC: 1}), init=[container(10)]))
    settles_on(recorder, node, {"cpu": [12, 16], NIC: [3, 4]})
    assert "cpu_manager_state" in attributes(recorder.latest(node))["unreadStateFiles"]
    assert len(agent.lines("what init containers keep may show as free")) == 1


@pytest.mark.parametrize("scope", ["pod", "container"])
def test_pods_with_pod_level_resources(add_node, recorder, scope):
    """From 1.36 the managers can attend to these pods. With that or without, the figures and `fit` must be right."""
    gates = {} if is_before(36) else {"PodLevelResourceManagers": True}
    node = add_node(scope=scope, config={"featureGates": gates})
    start_agent(node)
    shared, own = container(None, None), container(2, "2Gi")
    shapes = [
        ([shared], []),
        ([own, shared], []),
        ([shared] * 3, []),
        ([shared], [shared]),
        ([own], []),
        ([container(8, "8Gi"), shared], []),
    ]
    for index, (containers, init) in enumerate([] if is_before(34) else shapes):
        manifest = pod(f"u{index}", *containers, init=init, resources={"limits": {"cpu": "8", "memory": "8Gi"}})
        demand, state = (
            pod_info(manifest).demand,
            read_state(Topology.from_wire(current_object(node, recorder, []), "")),
        )
        verdict, status = judge(state, demand), run_pod(node, manifest, None)["status"]
        assert (verdict.admitted, verdict.code) == (status["phase"] == "Running", status.get("reason", "")), index
        if verdict.admitted:
            held = sum(each.cpus for each in demand.on(state).containers if each.long_running)
            assert held == (
                0
                if not gates
                else 8
                if scope == "pod"
                else sum(int(each["resources"]["limits"].get("cpu", 0)) for each in containers)
            )
            settles_on(recorder, node, {"cpu": [14 - held, 16], "memory": [(28 - held) * GIB, 29 * GIB]})
        delete_pods(node)
