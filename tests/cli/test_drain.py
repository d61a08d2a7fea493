"""`drain` on saved clusters. tests/e2e/test_drain.py checks its answers with real drains."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import pod_info
from nrt_operator.scheduling.relocation import relocate
from sandbox import container
from sandbox.made_up_nodes import holding_node, idle_object
from sandbox.simulated_node import SimulatedNode
from tests.support.commands import HOSTILE, bound, is_inert, node, run_command, saved
from tests.support.extender_scene import terminating


def cluster(**pods_by_node):
    """Each pod is a body, or its number of CPUs."""
    items = []
    for name, pods in pods_by_node.items():
        held = [
            each if isinstance(each, dict) else bound(f"{name}-{index}", name, each) for index, each in enumerate(pods)
        ]
        items += [holding_node(*held, name=name).to_wire("v1alpha2"), node(name), *held]
    return items


@pytest.fixture
def drain(capsys, tmp_path):
    return lambda items, *words: run_command(capsys, "drain", *words, "-f", saved(tmp_path, *items))


def outcome(result):
    return result.status, {each["pod"]: (each["fits"], each["to"]) for each in result.json}


def test_pods_that_fit_one_by_one_need_not_fit_together(drain):
    items = cluster(n1=[9, 9], n2=[9])
    assert outcome(drain(items, "n1", "-o", "json")) == (1, {"n1-0": (True, "n2"), "n1-1": (False, None)})
    text = " ".join(drain(items, "n1").out.split())
    assert "on n2: needs 9 exclusive CPUs in one zone; node-0 has 5, node-1 has 7" in text
    assert "these would be left waiting: a/n1-1." in text


def test_nodes_that_are_drained_together_take_none_of_each_others_pods(drain):
    items = cluster(n1=[9], n2=[9], n3=[14])
    assert [drain(items, *nodes).status for nodes in (["n1"], ["node/n2"], ["n1", "n2"])] == [0, 0, 1]


def test_it_does_not_say_yes_where_the_order_decides(drain):
    result = drain(cluster(n1=[10, 5], n2=[4, bound("wide", "n2", 11)]), "n1", "-o", "json")
    assert outcome(result) == (1, {"n1-0": (None, "n2"), "n1-1": (True, "n2")})


def test_pods_that_do_not_come_back_elsewhere_need_no_room(drain):
    pods = [bound("daemon", "n1", 9, "DaemonSet"), bound("static", "n1", 4, "Node"), bound("bare", "n1", 9, None)]
    result = drain(cluster(n1=pods, n2=[14, 16]), "n1", "-o", "json")
    assert (result.status, [(each["pod"], each["replaced"]) for each in result.json]) == (0, [("bare", False)])
    assert "a drain would end them for good: a/bare" in result.err


def test_rules_that_are_not_judged_and_budgets_are_named(drain):
    rule = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}}
    budget = {"kind": "PodDisruptionBudget", "metadata": {"namespace": "a"}, "spec": {"selector": {}}}
    result = drain([*cluster(n1=[bound("db", "n1", 2, affinity=rule)], n2=[]), budget], "n1", "-o", "json")
    assert (result.status, result.json[0]["unjudged"]) == (0, ["pod anti-affinity"])
    assert "could still keep these from a node: a/db" in result.err
    assert "holds up the eviction of these now: a/db" in result.err


def test_a_pod_goes_to_no_node_where_another_repels_it_or_has_its_port(drain):
    term = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "web"}}}
    db = bound("db", "n2", 2, affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    web = bound("web", "n1", 2, labels={"app": "web"})
    assert outcome(drain(cluster(n1=[web], n2=[db]), "n1", "-o", "json")) == (1, {"web": (None, None)})
    (entry,) = drain(cluster(n1=[web], n2=[db], n3=[]), "n1", "-o", "json").json
    assert (entry["to"], entry["unjudged"]) == ("n3", ["other pods' anti-affinity"])
    proxies = {name: [bound(f"proxy-{name}", name, 1)] for name in ("n1", "n2")}
    for (each,) in proxies.values():
        each["spec"]["containers"][0]["ports"] = [{"hostPort": 80}]
    assert drain(cluster(**proxies), "n1").status == 1


@pytest.mark.parametrize(("owner", "status"), [("StatefulSet", 1), ("ReplicaSet", 0)])
def test_a_terminating_pod_needs_room_if_it_has_not_been_replaced_yet(drain, owner, status):
    assert drain(cluster(n1=[terminating(bound("db-0", "n1", 9, owner)), 9], n2=[9]), "n1").status == status


def test_cordons_and_selectors_count(drain):
    items = cluster(n1=[bound("db", "n1", 2, nodeSelector={"disk": "ssd"})], n2=[])
    assert drain(items, "n1").status == 1
    assert drain([*items, node("n2", disk="ssd")], "n1").status == 0
    assert drain([*items, node("n2", disk="ssd") | {"spec": {"unschedulable": True}}], "n1").status == 1


def test_a_node_without_an_object_takes_only_pods_that_pin_nothing(drain):
    plain = node("plain") | {"status": {"allocatable": {"cpu": "5", "memory": "8Gi", "pods": "110"}}}
    web = bound("web", "n1", 2)
    web["spec"]["containers"] = [container(2, guaranteed=False)]
    result = drain([*cluster(n1=[web, 2]), plain], "n1", "-o", "json")
    assert outcome(result) == (1, {"web": (True, "plain"), "n1-1": (None, None)})


@pytest.mark.parametrize(
    ("items", "name", "words"),
    [
        (cluster(node1=[2]), "node2", "there is no node 'node2'; did you mean node1?"),
        (cluster(n1=[]), "n1", "the files hold no pods; save them too"),
        ([*cluster(n1=[2]), bound("odd", "n1", "1e200")], "n1", "'odd' would be evicted, and cannot be read"),
    ],
)
def test_errors(drain, items, name, words):
    result = drain(items, name)
    assert (result.status, words in result.err) == (2, True)


def test_a_name_stays_text(drain):
    assert is_inert(drain(cluster(n1=[bound(HOSTILE, "n1", 9)], n2=[9, 9]), "n1").out)


@given(st.lists(st.integers(1, 12), max_size=8), st.lists(st.lists(st.integers(1, 12), max_size=2), max_size=3))
def test_each_kubelet_admits_the_pods_that_are_placed_on_it(sizes, loads):
    kubelets = {f"n{index}": SimulatedNode(f"n{index}", idle_object()) for index in range(len(loads))}
    for kubelet, load in zip(kubelets.values(), loads, strict=True):
        for index, cpus in enumerate(load):
            kubelet.admit(bound(f"old{index}", kubelet.name, cpus))
    bodies = {f"p{index}": bound(f"p{index}", None, cpus) for index, cpus in enumerate(sizes)}
    plan = relocate(list(map(pod_info, bodies.values())), [NodeInfo.of(each.topology) for each in kubelets.values()])
    assert all(kubelets[each.node].admit(bodies[each.pod.name]) for each in plan.placements if each.node)
    assert not any(kubelet.admit(bodies[each.pod.name]) for each in plan.waiting for kubelet in kubelets.values())
