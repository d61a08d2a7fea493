"""The verbs on a cache that the test fills. tests/e2e/test_extender.py has the real scheduler and kubelets."""

import asyncio
import random
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.scheduling.scoring import packing_scores
from sandbox import container, pod
from sandbox.made_up_nodes import holding_node
from tests.support.commands import bound, gb200
from tests.support.extender_scene import Scene, terminating, waiting
from tests.support.fake_clock import run_simulated
from tests.support.simulation.world import World


def test_filter_gives_the_reasons_of_fit():
    scene = Scene(holding_node(bound("a", "n1", 8), bound("b", "n1", 7)), holding_node(name="n2"))
    reply = scene.ask("filter", pod("p", container(12)), "n1", "n2")
    reason = "node(s) would reject the pod: needs 12 exclusive CPUs in one zone; node-0 has 6, node-1 has 9"
    assert (reply["NodeNames"], reply["FailedAndUnresolvableNodes"]) == (["n2"], {"n1": reason})


@pytest.mark.parametrize(
    ("setting", "passed"), [("refuse", ["none"]), ("allow", ["absent", "memory", "none", "stale"])]
)
def test_nodes_that_cannot_be_judged(setting, passed):
    scene, nodes = Scene(when_unknown=setting), ("absent", "memory", "none", "stale")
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
    assert scene.ask("prioritize", pod("p", container(10)), "n1", "n2") == [{"Host": "n2", "Score": 20_010}]
    spread = [{"whenUnsatisfiable": "ScheduleAnyway"}]
    own_spreading = pod("p", container(10), topologySpreadConstraints=spread)
    assert scene.ask("prioritize", own_spreading, "n1", "n2") == [{"Host": "n2", "Score": 30}]


@given(st.sets(st.floats(0, 1)), st.booleans())
def test_packing_scores_are_in_range_and_in_order(leftovers, pack):
    points = [packing_scores(leftovers, pack=pack)[each] for each in sorted(leftovers)]
    assert all(1 <= each <= 10 for each in points)
    assert points == sorted(points, reverse=pack)


def test_only_the_selected_nodes_must_have_an_object():
    scene, nodes = Scene(numa_nodes="pool=numa; gpu"), ["gpu", "late", "ordinary", "unseen"]
    for name, labels in (("gpu", {"gpu": "a100"}), ("late", {"pool": "numa"}), ("ordinary", {"pool": "web"})):
        scene.see_node(name, labels)
    assert scene.ask("filter", pod("p", container("100m")), *nodes)["NodeNames"] == ["ordinary"]
    scene.see_node("ordinary", {"pool": "numa"})
    assert scene.ask("filter", pod("p", container("100m")), *nodes)["NodeNames"] == []


def test_a_daemon_sets_pod_needs_no_object_but_is_refused_where_it_cannot_fit():
    scene = Scene(holding_node(name="small"))
    assert scene.ask("filter", bound("plain", None, 20), "joining", "small")["NodeNames"] == []
    assert scene.ask("filter", bound("cni", None, 20, "DaemonSet"), "joining", "small")["NodeNames"] == ["joining"]


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (pod("p", container("1e200")), "'1e200' is not a quantity"),
        (pod("p", *[container()] * 300), "more than 256 containers"),
    ],
)
def test_a_pod_that_cannot_be_read_gets_the_cause_as_its_reason(manifest, words):
    reply = Scene(holding_node()).ask("filter", manifest, "n1")
    assert (reply["Error"], words in reply["FailedAndUnresolvableNodes"]["n1"]) == ("", True)


@pytest.mark.parametrize(
    ("scoring", "manifest"),
    [
        ("spread", pod("p")),
        ("pack", pod("p", container(guaranteed=False))),
        ("pack", pod("p", affinity={"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{}]}})),
    ],
)
def test_a_large_cluster_is_sampled_in_turn(scoring, manifest):
    scene = Scene(scoring=scoring)
    nodes = scene.publish_copies(holding_node(), 300)
    samples = [scene.ask("filter", manifest, *nodes)["NodeNames"] for _ in range(3)]
    assert ([len(each) for each in samples], set().union(*samples)) == ([144] * 3, set(nodes))


def test_the_sample_for_packing_is_taken_from_all_parts_of_the_list():
    scene = Scene()
    nodes = scene.publish_copies(holding_node(), 300)
    sample = set(scene.ask("filter", pod("p"), *nodes)["NodeNames"])
    assert all(sample & set(nodes[start : start + 50]) for start in range(0, 300, 50))


def test_a_daemon_sets_pod_that_would_crash_the_kubelet_is_refused_on_a_stale_object_too():
    scene, body = Scene(), bound("cni", None, 1, "DaemonSet")
    scene.publish(holding_node(), **{"nrt-operator.io/problem": "stale"})
    body["spec"]["containers"] = [container(1, "1Gi", {"hugepages-32Mi": 0})]
    assert "would crash" in scene.ask("filter", body, "n1")["FailedAndUnresolvableNodes"]["n1"]


def test_sampling_finds_the_one_node_that_has_room():
    scene = Scene(holding_node(name="spare"))
    nodes = scene.publish_copies(holding_node(bound("a", "n1", 9), bound("b", "n1", 9)), 1000)
    for position in (0, 500, 1000):
        asked = *nodes[:position], "spare", *nodes[position:]
        assert scene.ask("filter", pod("p", container(9)), *asked)["NodeNames"] == ["spare"]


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


def test_of_two_nominated_pods_that_exclude_each_other_one_goes():
    scene = Scene(holding_node(bound("a", "n1", 7)))
    scene.see(bound("a", "n1", 7), *(both := [waiting(name, 10, 5, nominatedNodeName="n1") for name in "xy"]))
    assert [scene.ask("filter", each, "n1")["NodeNames"] for each in both] == [["n1"], []]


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


def test_a_binding_is_refused_if_another_scheduler_has_taken_the_totals_while_it_waited():
    with closing(World()) as world:
        world.add_node("n0")
        world.advance(2)
        world.lags["agent"] = 2
        for name in ("first", "second"):
            world.create_pod(pod(name, container(9)))
            world.advance(0.2)
        world.create_pod(pod("of-another", container(15, guaranteed=False), nodeName="n0"))
        world.advance(10)
        assert (world.rejected, list(world.waiting)) == ([], ["second"])
