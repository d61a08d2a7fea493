"""The verbs on a cache that the test fills. tests/e2e/test_extender.py has the real scheduler and kubelets."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.extender.scoring import scores
from nrt_operator.extender.verbs import Extender
from nrt_operator.service.health import Health
from nrt_operator.settings.extender import ExtenderSettings
from sandbox import container, pod
from sandbox.made_up_nodes import holding_node
from tests.cli.test_fit_nodes import gb200
from tests.support.commands import bound
from tests.support.fake_clock import FakeClock


class Scene:
    def __init__(self, *objects, **settings):
        self.clock, self.bindings, self._version = FakeClock(), [], 0
        api = SimpleNamespace(request=self._post, items=self._nothing, get=self._nothing)
        self.extender = Extender(ExtenderSettings(**settings), api, Health(60), self.clock)
        self.extender.reflectors = ()
        for each in objects:
            self.publish(each)

    async def _post(self, method, path, body):
        self.bindings.append(body["metadata"]["name"])

    async def _nothing(self, *_, **__):
        return []

    def _versioned(self, body):
        self._version += 1
        return body | {"metadata": body["metadata"] | {"resourceVersion": str(self._version)}}

    def publish(self, made, **labels):
        body = made if isinstance(made, dict) else made.to_wire("v1alpha2")
        self.extender.cache.objects.apply(self._versioned(body | {"metadata": body["metadata"] | {"labels": labels}}))

    def see(self, body):
        self.extender.cache.pods.apply(self._versioned(body))

    async def call(self, verb, body):
        request = SimpleNamespace(path=f"/{verb}", method="POST", transport=True)
        reply = await self.extender.handle(request, body if isinstance(body, bytes) else json.dumps(body).encode())
        return reply.status, json.loads(reply.body)

    def ask(self, verb, manifest, *nodes):
        return asyncio.run(self.call(verb, {"Pod": manifest, "NodeNames": nodes}))[1]

    async def bind(self, name, cpus, node="n1"):
        self.see(bound(name, None, cpus) | {"status": {}})
        return (await self.call("bind", {"PodName": name, "PodNamespace": "a", "PodUID": name, "Node": node}))[1][
            "Error"
        ]


def test_filter_gives_the_reasons_of_fit():
    scene = Scene(holding_node(bound("a", "n1", 8), bound("b", "n1", 7)), holding_node(name="n2"))
    reply = scene.ask("filter", pod("p", container(12)), "n1", "n2")
    reason = "node(s) would reject the pod: needs 12 exclusive CPUs in one zone; node-0 has 6, node-1 has 9"
    assert (reply["NodeNames"], reply["FailedAndUnresolvableNodes"]) == (["n2"], {"n1": reason})


@pytest.mark.parametrize(("setting", "passed"), [("refuse", ["none"]), ("allow", ["absent", "stale", "none"])])
def test_nodes_that_cannot_be_judged(setting, passed):
    scene, nodes = Scene(when_unknown=setting), ("absent", "stale", "none")
    for name, policy in (("stale", "restricted"), ("none", "none")):
        scene.publish(holding_node(name=name, topology_manager_policy=policy), **{"nrt-operator.io/problem": "stale"})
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
        await scene.clock.advance(1)
        assert await scene.bind("elsewhere", 9, "n2") == ""
        assert scene.bindings == ["first", "elsewhere"]
        scene.publish(holding_node(bound("first", "n1", 9)))
        assert await second == ""
        scene.publish(holding_node(bound("first", "n1", 9), bound("second", "n1", 9)))
        return await third

    assert "node-0 has 5, node-1 has 7" in asyncio.run(burst())


def test_a_pod_that_another_scheduler_has_bound_is_counted():
    scene = Scene(holding_node(bound("a", "n1", 14)))
    scene.see(bound("foreign", "n1", 9) | {"status": {"phase": "Pending"}})
    assert scene.ask("filter", pod("p", container(9)), "n1")["NodeNames"] == []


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
    status, reply = asyncio.run(Scene().call(verb, body))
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
    got, reply = asyncio.run(Scene().call(verb, body))
    assert (got, words in reply["Error"]) == (status, True)
