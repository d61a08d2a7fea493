"""The verbs on a cache that the test fills. tests/e2e/test_extender.py has the real scheduler and kubelets."""

import asyncio
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.scheduling.scoring import scores
from sandbox import container, pod
from sandbox.made_up_nodes import holding_node
from tests.support.commands import bound, gb200
from tests.support.extender_scene import Scene, terminating, waiting
from tests.support.fake_clock import run_simulated


def test_filter_gives_the_reasons_of_fit():
    scene = Scene(holding_node(bound("a", "n1", 8), bound("b", "n1", 7)), holding_node(name="n2"))
    reply = scene.ask("filter", pod("p", container(12)), "n1", "n2")
    reason = "node(s) would reject the pod: needs 12 exclusive CPUs in one zone; node-0 has 6, node-1 has 9"
    assert (reply["NodeNames"], reply["FailedAndUnresolvableNodes"]) == (["n2"], {"n1": reason})


@pytest.mark.parametrize(
    ("setting", "passed"), [("refuse", ["none"]), ("allow", ["absent", "stale", "memory", "none"])]
)
def test_nodes_that_cannot_be_judged(setting, passed):
    scene, nodes = Scene(when_unknown=setting), ("absent", "stale", "memory", "none")
    for name, policy, memory in (
        ("stale", "restricted", "None"),
        ("memory", "none", "Static"),
        ("none", "none", "None"),
    ):
        made = holding_node(name=name, topology_manager_policy=policy, memory_manager_policy=memory)
        scene.publish(made, **{"nrt-operator.io/problem": "stale"})
    assert scene.ask("filter", pod("p"), *nodes)["NodeNames"] == passed
    assert scene.ask("filter", pod("p", container(guaranteed=False)), *nodes)["NodeNames"] == list(nodes)


def test_a_node_with_34_zones_takes_what_its_kubelet_can_admit():
    scene = Scene(gb200())
    assert scene.ask("filter", pod("p", container(12)), "n1")["NodeNames"] == ["n1"]
    assert scene.ask("filter", pod("p", container(1, "1Gi", {"example.com/gpu": 1})), "n1")["NodeNames"] == []


@pytest.mark.parametrize(("scoring", "best"), [("pack", "tight"), ("spread", "idle")])
def test_packing_keeps_large_zones_free(scoring, best):
    scene = Scene(holding_node(name="idle"), holding_node(bound("a", "tight", 9), name="tight"), scoring=scoring)
    assert (
        max(scene.ask("prioritize", pod("p", container(4)), "idle", "tight"), key=lambda each: each["Score"])["Host"]
        == best
    )


def test_best_effort_prefers_an_aligned_placement():
    loose = {"topology_manager_policy": "best-effort", "memory_manager_policy": "None"}
    scene = Scene(holding_node(bound("a", "n1", 9), bound("b", "n1", 9), **loose), holding_node(name="n2", **loose))
    assert scene.ask("prioritize", pod("p", container(10)), "n1", "n2") == [
        {"Host": "n1", "Score": 0},
        {"Host": "n2", "Score": 10},
    ]


@given(st.lists(st.none() | st.floats(0, 1)), st.booleans())
def test_scores_are_in_range_and_in_order(leftovers, pack):
    points = scores(leftovers, pack=pack)
    assert all((point == 0) == (left is None) and point <= 10 for point, left in zip(points, leftovers, strict=True))
    ranked = [
        point for _, point in sorted((left, point) for left, point in zip(leftovers, points, strict=True) if point)
    ]
    assert ranked == sorted(ranked, reverse=pack)


def test_a_binding_waits_until_the_previous_pod_is_counted_and_holds_up_no_other_node():
    async def burst():
        scene = Scene(holding_node(), holding_node(name="n2"))
        assert await scene.bind("first", 9) == ""
        second, third = (asyncio.create_task(scene.bind(name, 9)) for name in ("second", "third"))
        await asyncio.sleep(1)
        assert await scene.bind("elsewhere", 9, "n2") == ""
        assert scene.bindings == ["first", "elsewhere"]
        scene.publish(holding_node(bound("first", "n1", 9)))
        assert await second == ""
        scene.publish(holding_node(bound("first", "n1", 9), bound("second", "n1", 9)))
        return await third

    assert "node-0 has 5, node-1 has 7" in run_simulated(burst())


def test_a_pod_whose_binding_may_have_landed_is_not_bound_again():
    async def twice():
        scene = Scene(holding_node(), holding_node(name="n2"))
        return [await scene.bind("p", 9, node) for node in ("n1", "n2")], scene.bindings

    (first, second), bindings = run_simulated(twice())
    assert (first, "is not known yet" in second, bindings) == ("", True, ["p"])


def test_a_pod_that_another_scheduler_has_bound_is_counted():
    scene = Scene(holding_node(bound("a", "n1", 14)))
    scene.see(bound("foreign", "n1", 9) | {"status": {"phase": "Pending"}})
    assert scene.ask("filter", pod("p", container(9)), "n1")["NodeNames"] == []


def test_the_reply_is_the_same_in_any_order_of_the_nodes():
    used = [(first, second) for first in range(9, 14) for second in range(9, 15)]
    names = [f"n{first}-{second}" for first, second in used]
    scene = Scene(
        *(
            holding_node(bound("a", name, a), bound("b", name, b), name=name)
            for name, (a, b) in zip(names, used, strict=True)
        )
    )
    first, *others = (
        scene.ask("filter", pod("p", container(12)), *random.Random(seed).sample(names, 30)) for seed in range(4)
    )
    assert len(set(first["FailedAndUnresolvableNodes"].values())) == 21
    assert others == [first] * 3


@pytest.mark.parametrize(("priority", "passed"), [(0, []), (5, []), (6, ["n1"])])
def test_a_nominated_pod_keeps_its_room_from_pods_up_to_its_priority(priority, passed):
    scene = Scene(holding_node(bound("a", "n1", 14)))
    scene.see(bound("a", "n1", 14), nominated := waiting("urgent", 12, 5, nominatedNodeName="n1"))
    assert scene.ask("filter", waiting("p", 5, priority), "n1")["NodeNames"] == passed
    assert scene.ask("filter", waiting("small", 4, priority), "n1")["NodeNames"] == ["n1"]
    assert scene.ask("filter", nominated, "n1")["NodeNames"] == ["n1"]


def test_a_newcomer_is_judged_before_the_victim_leaves_and_the_preemptor_after():
    held = bound("victim", "n1", 4), bound("keeper", "n1", 11)  # 10 and 5 CPUs stay free
    scene = Scene(holding_node(*held))
    scene.see(terminating(held[0]), held[1], waiting("urgent", 12, 5, nominatedNodeName="n1"))
    # The kubelet would put either into node-0, though node-1 has room for both.
    assert [scene.ask("filter", waiting("p", cpus), "n1")["NodeNames"] for cpus in (2, 4)] == [["n1"], []]


def test_a_pod_that_is_both_nominated_and_being_bound_counts_once():
    async def while_it_is_bound():
        scene = Scene(holding_node())
        assert await scene.bind("first", 1) == ""
        binding = asyncio.create_task(scene.bind("urgent", 12, priority=5, nominatedNodeName="n1"))
        await asyncio.sleep(1)
        while_queued = await scene.filter(waiting("p", 12), "n1")
        scene.publish(holding_node(bound("first", "n1", 1)))
        assert await binding == ""
        return [each["NodeNames"] for each in (while_queued, await scene.filter(waiting("p", 12), "n1"))]

    assert run_simulated(while_it_is_bound()) == [["n1"], ["n1"]]


def test_filter_waits_for_the_object_when_a_pod_has_just_ended():
    async def retry_after_a_deletion():
        held = bound("a", "n1", 14), bound("b", "n1", 16)
        scene = Scene(holding_node(*held))
        scene.see(*held)
        scene.see(held[0], deleted=True)
        asyncio.get_running_loop().call_later(0.05, scene.publish, holding_node(held[1]))
        return await scene.filter(waiting("p", 9), "n1")

    assert run_simulated(retry_after_a_deletion())["NodeNames"] == ["n1"]


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["spec", "metadata", "status", "containers", "resources", "limits", "cpu", "name", "uid"]),
            inner,
        )
    ),
)


@given(st.sampled_from(["filter", "prioritize", "preempt"]), JUNK)
def test_any_pod_gets_an_answer_or_a_clear_error(verb, junk):
    body = {"Pod": junk, "NodeNames": ["n1"], "NodeNameToMetaVictims": {"n1": {}}}
    status, reply = run_simulated(Scene().call(verb, body))
    assert status == 200 or (status, "is malformed" in reply["Error"]) == (400, True)


@pytest.mark.parametrize(
    ("verb", "body", "status", "words"),
    [
        ("filter", b"{", 400, "Invalid JSON"),
        ("filter", b"[" * 10**5, 400, "Invalid JSON"),
        ("filter", {"Pod": pod("p"), "Nodes": {}}, 400, "nodeCacheCapable: true"),
        ("bind", {"PodName": "p"}, 400, "PodNamespace: is missing"),
        ("bind", {"PodName": "../p", "PodNamespace": "a", "PodUID": "", "Node": "n1"}, 400, "cannot be the name"),
        ("score", {}, 404, "/prioritize"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_request(verb, body, status, words):
    got, reply = run_simulated(Scene().call(verb, body))
    assert (got, words in reply["Error"]) == (status, True)
