"""When and how the object is written."""

import copy
import json
from signal import SIGTERM

import pytest
import yaml

from nrt_operator.model.pod import PodName
from nrt_operator.nrt.fingerprint import fingerprint
from nrt_operator.nrt.topology import is_ours
from sandbox import (
    NODES,
    NRT_OPERATOR,
    TOPOLOGIES,
    TOPOLOGIES_V1ALPHA1,
    Recorder,
    amounts,
    attributes,
    container,
    pod,
    run_pod,
    wait_until,
)
from sandbox.control_plane import CRDS
from tests.support.agents import RunningAgent, wait_until_quiet
from tests.support.versions import is_before

LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
CRD = yaml.safe_load((CRDS / "noderesourcetopologies.yaml").read_text())


def wait_for_renewals(cluster, node):
    """Each renewal of the Lease shows that the agent has read the node again, and found its object up to date."""
    renewals = set()

    def renewed_twice():
        if lease := cluster.api.find(f"{LEASES}/{node.name}"):
            renewals.add(lease["spec"]["renewTime"])
        return len(renewals) > 2

    wait_until(renewed_twice, "the Lease to be renewed")


def with_cpus(topology, available):
    zones = copy.deepcopy(topology["zones"])
    zones[0]["resources"][0]["available"] = str(available)
    return {"zones": zones}


def test_an_agents_life(cluster, add_node, recorder):
    node = add_node()
    agent = RunningAgent(node, "--log-format=json", "--heartbeat=1s", "--resync=200ms").wait_ready()
    run_pod(node, pod("db", container(4)))
    run_pod(node, pod("job", container(2, exits=0), restartPolicy="Never"), "Succeeded")
    scheduler_counts = fingerprint(PodName("default", name) for name in ("db", "job"))
    wait_until(lambda: attributes(recorder.latest(node))["nodeTopologyPodsFingerprint"] == scheduler_counts, "a match")
    recorder.wait_for(node, "cpu", [10, 16])  # the fingerprint already matches while the Job runs

    old_view = cluster.api.get(f"{TOPOLOGIES_V1ALPHA1}/{node.name}")
    assert (old_view["topologyPolicies"], amounts(old_view, "cpu")) == (["SingleNUMANodeContainerLevel"], [10, 16])
    owner = {"apiVersion": "v1", "kind": "Node", "name": node.name}
    owner["uid"] = cluster.api.get(f"{NODES}/{node.name}")["metadata"]["uid"]
    assert old_view["metadata"]["ownerReferences"] == [owner]
    if not is_before(34):  # else `List` keeps the finished pod, and only the API could tell
        assert json.loads(node.run(NRT_OPERATOR, "snapshot", "-o", "json").stdout)["zones"] == old_view["zones"]

    records = [json.loads(line) for line in agent.process.log.splitlines()]
    first = next(record for record in records if "node-0 cpu available 14 -> 10" in record.get("changes", ()))
    assert {"pod default/db added", "cpu_manager_state"} & set(first["causes"])
    assert agent.metric("nrt_zone_available", zone="node-0", resource="cpu") == 10
    assert agent.metric("nrt_agent_publish_delay_seconds_count") >= 3

    since = wait_until_quiet(recorder, node)
    wait_for_renewals(cluster, node)
    assert agent.process.stop(SIGTERM) == 0
    lease = cluster.api.get(f"{LEASES}/{node.name}")
    assert (lease["metadata"]["ownerReferences"], lease["spec"].get("holderIdentity")) == ([owner], None)
    successor = RunningAgent(node).wait_ready()
    assert successor.metric("nrt_agent_writes_total") == 0
    assert recorder.versions(node, since) == []


def test_edits_are_repaired_in_place_and_a_fight_is_named(cluster, add_node, recorder):
    node = add_node()
    agent, path = RunningAgent(node, "--resync=1h").wait_ready(), f"{TOPOLOGIES}/{node.name}"
    cluster.api.delete(path)
    wait_until(lambda: [v.event for v in recorder.versions(node)][-2:] == ["DELETED", "ADDED"], "the object's return")
    true = cluster.api.patch(path, {"metadata": {"labels": {"team": "a"}}})

    def restored():
        live = cluster.api.get(path)
        return all(live.get(field) == true[field] for field in ("zones", "attributes", "topologyPolicies"))

    for where, edit in [(path, with_cpus(true, 99)), (f"{TOPOLOGIES_V1ALPHA1}/{node.name}", {"topologyPolicies": []})]:
        cluster.api.patch(where, edit)
        wait_until(restored, "the repair")
    assert is_ours(cluster.api.get(path))
    kept = cluster.api.get(path)["metadata"]
    assert (kept["uid"], kept["labels"]) == (true["metadata"]["uid"], {"team": "a"})

    def overwrite():
        cluster.api.patch(f"{path}?fieldManager=rival", with_cpus(true, 99))
        return agent.lines("keeps overwriting")

    wait_until(overwrite, "the agent to back off", 30, 0.1)
    agent.wait_not_ready("another publisher, rival, keeps overwriting")
    assert agent.metric("nrt_agent_writes_total", result="written") <= 8
    agent.wait_ready()
    assert restored()


def test_no_publish_writes_nothing_and_reports_the_difference(cluster, add_node, recorder):
    node = add_node()
    agent = RunningAgent(node, env={"NRT_NO_PUBLISH": "true"}).wait_ready()
    assert agent.lines("absent -> node-0: cpu 14")
    theirs = json.loads(node.run(NRT_OPERATOR, "snapshot", "-o", "json", "--node-name", node.name).stdout)
    cluster.api.create(f"{TOPOLOGIES_V1ALPHA1}?fieldManager=present", theirs)
    agent.process.wait_for_log("the live object (by present) has the same figures as ours")
    run_pod(node, pod("warmed", container(2), init=[container(10)]))
    agent.process.wait_for_log("node-0 cpu available 14 -> 4")
    assert agent.metric("nrt_agent_differences") >= 1
    assert len(recorder.versions(node)) == 1
    assert cluster.api.find(f"{LEASES}/{node.name}") is None


def test_a_rejection_is_counted_and_explained_once(cluster, add_node):
    node = add_node()
    agent = RunningAgent(node).wait_ready()
    rejected = run_pod(node, pod("wide", container(4), container(20)), "Failed")
    query = f"/api/v1/events?fieldSelector=reason=TopologyRejected,involvedObject.uid={rejected['metadata']['uid']}"
    (event,) = wait_until(lambda: cluster.api.items(query), "the Event")
    assert "TopologyAffinityError" in event["message"]
    assert "node-0: cpu 14, memory 28Gi" in event["message"]
    assert agent.metric("nrt_agent_topology_rejections_total") == 1


def test_the_agent_follows_the_crd(fresh_cluster):
    cluster, old_crd = fresh_cluster, copy.deepcopy(CRD)
    old_crd["spec"]["versions"] = [v | {"storage": True} for v in CRD["spec"]["versions"] if v["name"] == "v1alpha1"]
    node = cluster.add_node("n1")
    agent = RunningAgent(node, "--heartbeat=1s", "--resync=500ms")
    agent.wait_not_ready("the CRD noderesourcetopologies.topology.node.k8s.io is not installed")

    cluster.install_crds(old_crd)
    with Recorder(cluster, TOPOLOGIES_V1ALPHA1) as old_view:
        run_pod(node, pod("db", container(4)))
        old_view.wait_for(node, "cpu", [10, 16])
        assert "topology.node.k8s.io/fingerprint" in old_view.latest(node)["metadata"]["annotations"]
    assert len(agent.lines("is not installed")) == 1

    cluster.install_crds()
    wait_until(lambda: cluster.api.get(f"{TOPOLOGIES}/n1").get("attributes"), "a write through v1alpha2")
    assert [*cluster.api.get(f"{TOPOLOGIES}/n1")["metadata"]["annotations"]] == ["nrt-operator.io/lease-namespace"]
    assert "single-numa-node" in cluster.kubectl("get", "nrt")

    cluster.kubectl("delete", "crd", CRD["metadata"]["name"])
    agent.wait_not_ready("is not installed")
    cluster.install_crds()
    agent.wait_ready()
    assert amounts(cluster.api.get(f"{TOPOLOGIES}/n1"), "cpu") == [10, 16]


@pytest.mark.parametrize("version", ["v1alpha1", "v1alpha2"])
def test_either_version_can_be_written_through_and_then_stands(cluster, add_node, recorder, version):
    node = add_node()
    agent = RunningAgent(node, "--api-version", version, "--resync=100ms", "--heartbeat=1s").wait_ready()
    assert ("attributes" in recorder.wait_for_object(node)) == (version == "v1alpha2")
    wait_for_renewals(cluster, node)
    assert agent.metric("nrt_agent_writes_total") == 1
