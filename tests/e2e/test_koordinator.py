"""Real kubelets and a real API server, with stand-ins for Koordinator's own programs."""

import pytest

from nrt_operator.agent.writer_conflict import PROMPT_REPAIRS
from nrt_operator.nrt.topology import is_ours
from nrt_operator.validation.rules import find_faults
from sandbox import (
    GIB,
    NODES,
    TOPOLOGIES,
    TOPOLOGIES_V1ALPHA1,
    ApiError,
    amounts,
    container,
    delete_pods,
    pod,
    run_pod,
    wait_until,
)
from tests.support.agents import RunningAgent, wait_until_quiet
from tests.support.koordinator_peers import (
    BATCH_CPU,
    BATCH_MEMORY,
    MANAGER,
    MID_CPU,
    MID_MEMORY,
    PRIORITY,
    QOS,
    RESERVATION,
    STATUS,
    bound,
    ids,
    reported,
    schedulable_cpus,
    with_batch,
)


def marked(manifest, labels=None, annotations=None):
    manifest["metadata"] |= {"labels": labels or {}, "annotations": annotations or {}}
    return manifest


def be_pod(name, tier, requests, annotations=None):
    return marked(pod(name, container(None, None, requests)), {QOS: "BE", PRIORITY: f"koord-{tier}"}, annotations)


def manage(node, millicores):
    """One round of koord-manager."""
    api, path = node.cluster.api, f"{TOPOLOGIES_V1ALPHA1}/{node.name}"

    def update():
        try:
            return api.replace(f"{path}?fieldManager={MANAGER}", with_batch(api.get(path), millicores))
        except ApiError as error:
            assert error.status == 409
            return None

    return wait_until(update, "the manager's write")


def test_no_cpu_is_lost_twice(cluster, add_node, recorder):
    node = add_node()
    agent = RunningAgent(node, "--koordinator", "--resync=200ms").wait_ready()
    assert schedulable_cpus(recorder.wait_for_object(node)) == [14, 16]

    binding = bound("6-7,22-23", node0={"cpu": "4", "memory": "1Gi"})
    plain = run_pod(node, pod("plain", container(2), init=[container(4)]))
    run_pod(node, marked(pod("lsr", container(4)), {QOS: "LSR"}, binding))
    run_pod(node, marked(pod("odd", container("100m")), annotations={STATUS: "{"}))
    cluster.api.patch(f"{NODES}/{node.name}", {"metadata": {"annotations": {RESERVATION: '{"reservedCPUs":"0,8"}'}}})
    recorder.wait_for(node, "cpu", [6, 15])
    body = cluster.api.get(f"{TOPOLOGIES_V1ALPHA1}/{node.name}")
    assert (amounts(body, "cpu", "allocatable"), schedulable_cpus(body, [binding])) == ([16, 16], [6, 15])
    (entry,) = reported(body)["pod-cpu-allocs"]
    assert entry["uid"] == plain["metadata"]["uid"]
    assert ids(entry["cpuset"]) == ids(",".join(node.state("cpu_manager_state")["entries"][entry["uid"]].values()))

    delete_pods(node, "plain", "lsr")
    recorder.wait_for(node, "cpu", [14, 15])
    assert len(agent.lines(f"skipping the annotation {STATUS} of pod default/odd")) == 1

    manage(node, ["6k", "6k"])
    wait_until(lambda: "attributes" in cluster.api.get(f"{TOPOLOGIES}/{node.name}"), "the attributes")
    agent.process.stop()
    RunningAgent(node)
    recorder.wait_for(node, "cpu", [14, 16], "allocatable")
    assert (reported(recorder.latest(node)), recorder.amounts(node, BATCH_CPU)) == ({}, [None, None])

    # Without the flag the zones carry no signature, so the object is ours by `managedFields` alone.
    path = f"{TOPOLOGIES}/{node.name}"
    for metadata in ({"labels": {"team": "a"}}, {"managedFields": [{}]}):
        cluster.api.patch(f"{TOPOLOGIES_V1ALPHA1}/{node.name}", {"metadata": metadata})
        wait_until(lambda: "attributes" in cluster.api.get(path), "the attributes")
        assert is_ours(cluster.api.get(path))


@pytest.mark.parametrize("version", ["v1alpha2", "v1alpha1"])
def test_the_manager_and_the_agent_share_the_object(cluster, add_node, recorder, version):
    node = add_node(cpu_policy="none", memory_policy="None")
    agent = RunningAgent(node, "--koordinator", "--api-version", version).wait_ready()
    tiers = {MID_CPU: "8k", MID_MEMORY: "57Gi", BATCH_CPU: "12k", BATCH_MEMORY: "16Gi"}
    cluster.api.patch(f"{NODES}/{node.name}/status", {"status": {"capacity": tiers, "allocatable": tiers}})
    recorder.wait_for(node, MID_MEMORY, [28 * GIB, 29 * GIB])
    run_pod(node, be_pod("etl", "batch", {BATCH_CPU: 2000}, bound(node0={BATCH_CPU: "2k"})))
    run_pod(node, be_pod("stream", "mid", {MID_CPU: 1000}))
    recorder.wait_for(node, MID_CPU, [3500, 3500])

    def restored(millicores):
        live = cluster.api.get(f"{TOPOLOGIES}/{node.name}")
        counted = f"{BATCH_CPU}={millicores - 2000}," in str(live["zones"][0]["attributes"])
        return counted and ("attributes" in live) == (version == "v1alpha2") and live

    for millicores in [3000 * 2**step for step in range(PROMPT_REPAIRS + 2)]:
        assert is_ours(manage(node, [millicores, "6k"]))
        live = wait_until(lambda millicores=millicores: restored(millicores), "the agent's part")
        assert (amounts(live, BATCH_CPU), amounts(live, MID_CPU)) == ([millicores, 6000], [3500, 3500])
        assert is_ours({"metadata": live["metadata"]})

    since = wait_until_quiet(recorder, node, 1)
    assert manage(node, [millicores, "6k"])["zones"] == live["zones"]
    live = wait_until(lambda: restored(millicores), "the attributes")
    wait_until_quiet(recorder, node, 1)
    assert len(recorder.versions(node, since)) <= 2
    assert (find_faults(live), agent.metric("nrt_agent_overwrites_total")) == ([], 0)
    assert agent.get("/readyz").status == 200
