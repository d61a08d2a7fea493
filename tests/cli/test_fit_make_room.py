"""`fit --make-room` on saved clusters. tests/e2e/test_make_room.py carries plans out on real kubelets."""

from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nrt_operator.scheduling import make_room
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
    assert (result.status, commands) == (
        0,
        ["kubectl cordon n1", "kubectl delete pod --namespace=a six", "kubectl uncordon n1"],
    )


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
    (line,) = (line for line in plan(cluster(name=name)).out.split("\n") if "delete pod" in line)
    assert is_inert(line)
    assert line.endswith(("'", "-- --all"))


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
    assert len(make_room.make_room(snapshot, pod_info(pod("big", container(need))), Evictions((), ())).moves) == fewest
