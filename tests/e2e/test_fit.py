"""`fit` says it, and then a real kubelet does it."""

import json

import pytest

from sandbox import (
    FLAT,
    GIB,
    NRT_OPERATOR,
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
from sandbox.agreement import current_object, run_all
from sandbox.random_pods import random_setups
from tests.support.versions import is_before

SMALL = Hardware(cores_per_zone=4, memory_per_zone=16 * GIB, hugepages_per_zone={})


@pytest.mark.timeout(600)
def test_random_pods_under_every_policy_and_scope(cluster):
    trials = list(run_all(cluster, random_setups(seed=2, count=8), pods_each=12, at_once=4))
    assert [trial.describe() for trial in trials if trial.slips or (trial.verdict.certain and not trial.agrees)] == []
    assert sum(trial.verdict.certain for trial in trials) >= 94
    assert 24 < sum(trial.outcome == "admitted" for trial in trials) < 84


def fit(node, *words, manifest=None):
    selector = f"kubernetes.io/hostname={node.name}"
    result = node.cluster.run(NRT_OPERATOR, "fit", *words, "-l", selector, "-o", "json", stdin=json.dumps(manifest))
    (row,) = json.loads(result.stdout)
    return result.returncode, row, result.stderr


def fill(node, recorder, *manifests):
    for manifest in manifests:
        run_pod(node, manifest)
    return current_object(node, recorder, [manifest["metadata"]["name"] for manifest in manifests])


def test_fragments_a_rejected_pod_and_replicas(add_node, recorder):
    node = add_node(SMALL, memory_policy="None")
    start_agent(node)
    assert amounts(fill(node, recorder, pod("a", container(3)), pod("b", container(5))), "cpu") == [3, 3]
    db = pod("db", container(4))
    deployment = {"kind": "Deployment", "metadata": {"name": "db"}, "spec": {"template": db}}
    reason = "needs 4 exclusive CPUs in one zone; node-0 has 3, node-1 has 3"
    refusal = {"node": node.name, "admitted": False, "zones": [], "reason": reason}
    assert fit(node, "-", manifest=deployment)[:2] == (1, refusal)

    run_pod(node, db, "Failed")
    status, row, notes = fit(node, "pod/db")
    assert (status, row) == (1, refusal)
    assert f"failed on {node.name} with TopologyAffinityError" in notes
    assert fit(node, "pod/a")[0] == 0

    status, row, _ = fit(node, "-", manifest=pod("small", container(1, "200Mi")))
    assert (status, row["zones"]) == (0, ["node-0"])
    status, row, _ = fit(node, "-", "--replicas", "3", manifest=pod("pair", container(2)))
    assert (status, row["replicas"], row["zones"]) == (1, 2, ["node-0", "node-1"])
    phases = [run_pod(node, pod(f"pair{index}", container(2)), None)["status"]["phase"] for index in range(3)]
    assert phases == ["Running", "Running", "Failed"]


@pytest.mark.parametrize(
    ("policy", "first", "second", "available"),
    [
        ("best-effort", container(1, "1Gi"), container(1, "20Gi"), [14 * GIB, 16 * GIB]),
        ("restricted", container("500m", "20Gi"), container(1, "1Gi"), [0, 0]),
    ],
)
def test_a_memory_group_is_named(add_node, recorder, policy, first, second, available):
    node = add_node(SMALL, topology_policy=policy)
    start_agent(node)
    assert amounts(fill(node, recorder, pod("first", first)), "memory") == available
    status, row, _ = fit(node, "-", manifest=pod("second", second))
    assert status == 1
    assert "memory group" in row["reason"]
    run_pod(node, pod("second", second), "Failed")
    delete_pods(node)
    current_object(node, recorder, [])
    assert fit(node, "-", manifest=pod("second", second))[0] == 0


def test_only_an_old_kubelet_lets_cpus_lead_a_pod_across_a_memory_group(add_node, recorder):
    node = add_node(SMALL, topology_policy="best-effort")
    start_agent(node)
    fill(node, recorder, pod("first", container(1, "1Gi")))
    wide = pod("wide", container(10, "20Gi"))
    verdict = fit(node, "-", manifest=wide)[1]["admitted"]
    assert verdict == (run_pod(node, wide, None)["status"]["phase"] == "Running") == is_before(32)


def test_what_the_comparison_once_got_wrong(add_node, recorder):
    node = add_node(SMALL, topology_policy="restricted", scope="pod")
    start_agent(node)
    fill(node, recorder, pod("wide", container("500m", "20Gi")))

    # A refused pod's first container takes node-1 out of the memory group, for as long as that zone holds memory.
    run_pod(node, pod("refused", container(8, "1Gi"), container("500m", "20Gi")), "Failed")
    current_object(node, recorder, ["wide", "refused"])
    status, row, _ = fit(node, "-", manifest=pod("small", container("500m")))
    run_pod(node, pod("small", container("500m")))
    assert (status, row["zones"]) == (0, ["node-1"])

    # With no healthy device the kubelet refuses even a request for none.
    node.set_health(FLAT, ["flat0", "flat1"], False)
    wait_until(lambda: f"{FLAT}@=2/0/0" in attributes(recorder.latest(node))["deviceGroups"], "the devices to go")
    none = pod("none", container("100m", "1Mi", {FLAT: 0}, guaranteed=False))
    assert fit(node, "-", manifest=none)[1]["reason"] == f"names {FLAT}, and the node has no healthy one"
    run_pod(node, none, "Failed")
