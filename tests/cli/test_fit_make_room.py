"""`fit --make-room` on saved clusters. tests/e2e/test_make_room.py carries plans out on real kubelets."""

import json
import shlex
from itertools import combinations
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nrt_operator.scheduling import make_room
from nrt_operator.scheduling.budgets import Budgets
from nrt_operator.scheduling.evictions import Evictions
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.snapshot import Snapshot
from sandbox import container, pod
from sandbox.made_up_nodes import holding_node, idle_object, made_up_node, pod_info
from sandbox.simulated_node import SimulatedNode
from tests.support.commands import HOSTILE, bound, fit_on, is_inert, node


def cluster(**six):
    """n1 has 4 + 10 CPUs free and one movable pod of 6. n2 has 5 + 7."""
    pods = {
        "n1": [bound("ten", "n1", 10, None), bound(six.pop("name", "six"), "n1", 6, **six)],
        "n2": [bound("nine", "n2", 9, None), bound("other-nine", "n2", 9, None)],
    }
    return [*(holding_node(*held, name=name) for name, held in pods.items()), *pods["n1"], *pods["n2"]]


def budget(allowed, selector, namespace="a"):
    return {
        "kind": "PodDisruptionBudget",
        "metadata": {"namespace": namespace},
        "spec": {"selector": selector},
        "status": {"disruptionsAllowed": allowed},
    }


@pytest.fixture
def plan(capsys, tmp_path):
    def run(items, *flags, cpus=11, **spec):
        return fit_on(capsys, tmp_path, pod("big", container(cpus), **spec), items, "--make-room", *flags)

    return run


def test_one_pod_is_moved_and_the_commands_are_in_order(plan):
    result = plan(cluster(), "-o", "json")
    assert [row.get("move") for row in result.json] == [[{"namespace": "a", "pod": "six", "to": "n2"}], None]
    commands = [line.strip() for line in plan(cluster()).out.splitlines() if "kubectl" in line]
    body = '{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"six"}}'
    eviction = f"printf %s '{body}' | kubectl create --raw /api/v1/namespaces/a/pods/six/eviction -f -"
    assert (result.status, commands) == (0, ["kubectl cordon n1", eviction, "kubectl uncordon n1"])


def annotated(annotations, **six):
    items = cluster(**six)
    items[3]["metadata"]["annotations"] = annotations
    return items


def volume(node_name):
    here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name]}]}
    spec = {"claimRef": {"namespace": "a", "name": "data"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}}}
    return [{"kind": "PersistentVolume", "metadata": {"name": "pv"}, "spec": spec}, node("n1"), node("n2")]


SCRATCH, CLAIM = [{"name": "tmp", "emptyDir": {}}], [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"


@pytest.mark.parametrize(
    ("items", "obstacle"),
    [
        (cluster(owner="VirtualMachineInstance"), "belongs to a VirtualMachineInstance"),
        (cluster(owner="Pod", restartPolicy="Never"), "belongs to a Pod"),
        (cluster(owner=None), "has no owner"),
        (cluster(priority=1), "has a higher priority"),
        (annotated({SAFE: "false"}), f"has the annotation {SAFE}"),
        (annotated({"karpenter.sh/do-not-disrupt": "true"}), "has the annotation karpenter.sh/do-not-disrupt"),
        (cluster(volumes=SCRATCH), "would lose the local data in its volume tmp"),
        (cluster(volumes=[{"name": "host", "hostPath": {"path": "/data"}}]), "would lose the local data"),
        (annotated({SAFE: "true"}, volumes=SCRATCH), None),
        (annotated({f"{SAFE}-local-volumes": "tmp"}, volumes=SCRATCH), None),
        (cluster(volumes=[{"name": "huge", "emptyDir": {"medium": "HugePages"}}]), None),
        (cluster(volumes=CLAIM), "has a PersistentVolume that was not read"),
        ([*cluster(volumes=CLAIM), *volume("n1")], "fits on no other node"),
        ([*cluster(volumes=CLAIM), *volume("n2")], None),
        ([*cluster(), budget(0, {})], "has a PodDisruptionBudget"),
    ],
)
def test_the_obstacle_that_applied_is_named(plan, items, obstacle):
    items = [each for each in items if not isinstance(each, dict) or each["metadata"].get("name") != "ten"]
    result = plan(items)
    assert result.status == bool(obstacle)
    assert (f"a/six {obstacle}" if obstacle else "a/six then fits on n2") in " ".join(result.out.split())


@pytest.mark.parametrize(("policy", "victims"), [("PreemptLowerPriority", ["six"]), ("Never", [])])
def test_fit_says_whom_a_pod_would_preempt(capsys, tmp_path, policy, victims):
    high = {"kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9, "preemptionPolicy": policy}
    items = [holding_node(*(held := [bound("ten", "n1", 10, priority=9), bound("six", "n1", 6)])), *held, high]
    result = fit_on(capsys, tmp_path, pod("big", container(11), priorityClassName="high"), items, "-o", "json")
    assert (result.status, [each["pod"] for each in result.json[0].get("preempt", ())]) == (1, victims)
    assert ("Our scheduler would preempt a/six on n1." in result.err) == bool(victims)


@pytest.mark.parametrize(
    ("items", "spec", "moves"),
    [
        (cluster(owner=None), {}, False),
        (cluster(owner="DaemonSet"), {}, False),
        (cluster(owner="Node"), {}, False),
        (cluster(owner="Job"), {}, False),
        (cluster(tolerations=[{"operator": "Exists"}]), {}, False),
        (cluster(tolerations=[{"operator": "Exists", "effect": "NoExecute"}]), {}, True),
        (cluster(priority=1), {}, False),
        (
            [*cluster(priority=1), {"kind": "PriorityClass", "metadata": {"name": "up"}, "value": 1}],
            {"priorityClassName": "up"},
            True,
        ),
        ([*cluster(labels={"app": "db"}), budget(0, {"matchLabels": {"app": "db"}})], {}, False),
        ([*cluster(labels={"app": "db"}), budget(1, {"matchLabels": {"app": "db"}})], {}, True),
        ([*cluster(), budget(0, {})], {}, False),
        ([*cluster(), budget(0, None), budget(0, {}, "elsewhere")], {}, True),
        ([*cluster(), budget(1, {}), budget(1, {})], {}, False),
        ([*cluster(), node("n2") | {"spec": {"unschedulable": True}}], {}, False),
        ([*cluster(nodeSelector={"a": "b"}), node("n2")], {}, False),
        ([*cluster(), node("n1")], {"nodeSelector": {"a": "b"}}, False),
    ],
)
def test_which_pods_may_move(plan, items, spec, moves):
    result = plan(items, "-o", "json", **spec)
    assert (result.status, any("move" in row for row in result.json)) == (not moves, moves)


def test_two_pods_do_not_both_count_on_the_same_room(plan):
    def with_free(cpus):
        pods = [bound("full", "n1", 14, None), bound("a", "n1", 6), bound("b", "n1", 6)]
        return [
            holding_node(*pods),
            made_up_node(pod("x", container(14)), pod("y", container(16 - cpus)), name="n2"),
            *pods,
        ]

    assert plan(with_free(11), cpus=15).status == 1
    assert "Moving 2 pods off n1" in plan(with_free(12), cpus=15).out


def test_a_pod_that_fits_needs_no_plan_and_an_old_object_is_named(plan):
    assert "kubectl" not in plan(cluster(), cpus=2).out
    old = [made_up_node(*cluster()[2:4]), *cluster()[2:4]]
    assert "1 node whose object does not say" in plan(old).out


def test_the_search_is_bounded(plan, monkeypatch):
    monkeypatch.setattr(make_room, "MAX_STEPS", 10)
    assert "stopped at its limit" in plan(cluster()).out


@pytest.mark.parametrize("name", [HOSTILE, "a; rm -rf b", "--all"])
def test_a_name_stays_text_in_a_command(plan, name):
    (line,) = (line for line in plan(cluster(name=name)).out.split("\n") if "Eviction" in line)
    _, _, body, pipe, *command = shlex.split(line)
    assert (is_inert(line), json.loads(body)["metadata"]["name"], pipe) == (True, name, "|")
    assert command == [
        "kubectl",
        "create",
        "--raw",
        f"/api/v1/namespaces/a/pods/{quote(name, safe='')}/eviction",
        "-f",
        "-",
    ]


@settings(max_examples=60)
@given(st.lists(st.integers(1, 7), min_size=3, max_size=8), st.integers(6, 16))
def test_no_smaller_set_of_pods_would_do(sizes, need):
    simulated = SimulatedNode("n1", idle_object())
    pods = [body for index, cpus in enumerate(sizes) if simulated.admit(body := bound(f"p{index}", "n1", cpus))]
    source = NodeInfo.of(simulated.topology).with_bound_pods(list(map(pod_info, pods)), 0)
    counted = source.usage.counted
    held = [counted.get(body["metadata"]["uid"]).holdings[0] for body in pods]
    free = source.state.cpus.available
    if need <= max(free):
        return

    def frees_enough(chosen):
        return any(
            free[zone] + sum(len(each.cpus) for each in chosen if each.memory[0].zones == (zone,)) >= need
            for zone in (0, 1)
        )

    fewest = next(
        (count for count in range(1, make_room.MAX_MOVES + 1) if any(map(frees_enough, combinations(held, count)))), 0
    )
    snapshot = Snapshot([source, NodeInfo.of(made_up_node(name="empty"))])
    assert (
        len(make_room.make_room(snapshot, pod_info(pod("big", container(need))), Evictions(Budgets())).moves) == fewest
    )
