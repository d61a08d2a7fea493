"""The choice of victims. The made-up node has zones of 14 and 16 CPUs, and its pods are admitted in their order."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.scheduling.budgets import Budgets, disruption_budget
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import pod_info
from nrt_operator.scheduling.victims import best_preemption, has_room, preemptions, select_victims
from sandbox.made_up_nodes import holding_node
from tests.support.commands import bound
from tests.support.extender_scene import terminating, waiting

NO_BUDGETS = Budgets()


def node_with(*bodies, name="n1"):
    return NodeInfo.of(holding_node(*bodies, name=name)).with_bound_pods(list(map(pod_info, bodies)), 0)


def urgent(cpus, **spec):
    return pod_info(bound("urgent", None, cpus, priority=100, **spec))


def names(plan):
    return plan and sorted(each.name for each in plan.victims)


def budget(allowed, **labels):
    body = {"metadata": {"namespace": "a"}, "spec": {"selector": {"matchLabels": labels}}}
    return Budgets([disruption_budget(body | {"status": {"disruptionsAllowed": allowed}})])


def test_the_victims_lie_in_one_zone():
    node = node_with(bound("a", "n1", 8), bound("b", "n1", 8), bound("c", "n1", 8), bound("d", "n1", 6))
    assert names(select_victims(node, urgent(12), NO_BUDGETS)) in (["a", "d"], ["b", "c"])


def test_lower_priorities_go_before_fewer_pods():
    small = [bound(name, "n1", 8) for name in "bc"]
    node = node_with(bound("a", "n1", 14, priority=50), *small)
    assert names(select_victims(node, urgent(12), NO_BUDGETS)) == ["b", "c"]


def test_of_equal_priorities_the_fewest_pods_go():
    node = node_with(bound("a", "n1", 7), bound("b", "n1", 7), bound("c", "n1", 16))
    assert names(select_victims(node, urgent(12), NO_BUDGETS)) == ["c"]


@pytest.mark.parametrize(("allowed", "victims"), [(0, ["b"]), (1, ["a"])])
def test_a_budget_counts_before_priority(allowed, victims):
    node = node_with(bound("a", "n1", 14, labels={"app": "db"}), bound("b", "n1", 16, priority=50))
    assert names(select_victims(node, urgent(12), budget(allowed, app="db"))) == victims


def test_a_budget_is_broken_if_there_is_no_other_way():
    node = node_with(bound("a", "n1", 14, labels={"app": "db"}), bound("b", "n1", 16, priority=100))
    plan = select_victims(node, urgent(12), budget(0, app="db"))
    assert (names(plan), plan.broken_budgets) == (["a"], 1)


@pytest.mark.parametrize("spared", [{"priority": 100}, {"owner": "DaemonSet"}, {"owner": "Node"}])
def test_some_pods_are_never_victims(spared):
    node = node_with(bound("a", "n1", 14, **spared), bound("b", "n1", 16, priority=200))
    assert select_victims(node, urgent(12), NO_BUDGETS) is None


def test_a_pod_that_the_preemptor_needs_beside_it_is_no_victim():
    node = node_with(bound("a", "n1", 14, labels={"app": "cache"}), bound("b", "n1", 16, priority=50))
    term = {"labelSelector": {"matchLabels": {"app": "cache"}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    assert names(select_victims(node, urgent(12, affinity=affinity), NO_BUDGETS)) == ["b"]


def test_no_pod_is_evicted_where_those_that_are_leaving_make_the_room():
    node = node_with(terminating(bound("a", "n1", 14, priority=200)), bound("b", "n1", 16))
    assert names(select_victims(node, urgent(12), NO_BUDGETS)) == []


def test_the_schedulers_own_victims_are_kept_and_added_to():
    node = node_with(bound("a", "n1", 14, priority=50), bound("port", "n1", 1), bound("b", "n1", 15, priority=200))
    assert names(select_victims(node, urgent(12), NO_BUDGETS, kept=["port"])) == ["a", "port"]


def test_the_node_with_the_least_important_victims_is_found_among_many():
    def full(name, priority):
        return node_with(bound("a", name, 14, priority=priority), bound("b", name, 16, priority=60), name=name)

    nodes = [full(f"n{index}", 10 if index == 140 else 50) for index in range(150)]
    assert best_preemption(preemptions(nodes, urgent(12), NO_BUDGETS)).node == "n140"


@given(st.lists(st.tuples(st.integers(1, 9), st.sampled_from([0, 50, 100])), max_size=9), st.integers(1, 16))
def test_the_victims_suffice_and_none_can_be_spared(held, cpus):
    bodies, pod = [], pod_info(waiting("urgent", cpus, 100))
    for index, (size, priority) in enumerate(held):
        if has_room(node_with(*bodies), pod_info(body := bound(f"p{index}", "n1", size, priority=priority))):
            bodies.append(body)
    node = node_with(*bodies)
    plan = select_victims(node, pod, NO_BUDGETS)
    assert (plan is not None) == has_room(node.without([each for each in node.pods if each.priority < 100]), pod)
    if plan:
        assert all(each.priority < 100 for each in plan.victims)
        assert has_room(node.without(plan.victims), pod)
        fewer = ([each for each in plan.victims if each is not spared] for spared in plan.victims)
        assert not any(has_room(node.without(each), pod) for each in fewer)
