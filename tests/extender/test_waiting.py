"""Pods that wait for room: when they are woken, and what they cost."""

import asyncio
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.extender.answers import NOT_JUDGED
from nrt_operator.extender.node_sets import NodeIndex
from nrt_operator.nrt import names
from nrt_operator.scheduling import usage
from nrt_operator.scheduling.pod_info import pod_info
from sandbox import NIC, Hardware, container, pod
from sandbox.made_up_nodes import holding_node
from tests.support.commands import bound
from tests.support.extender_scene import Scene, terminating, waiting
from tests.support.fake_clock import LoopClock, run_simulated

FULL = bound("a", "n1", 14), bound("b", "n1", 16)


class Replays(LoopClock):
    """Counts the replays of an admission. As a clock, it lets each take `seconds`."""

    count, seconds = 0, 0.0

    def now(self):
        return super().now() + self.count * self.seconds


@pytest.fixture
def replays(monkeypatch):
    counter, judge = Replays(), usage.judge

    def counted(*arguments):
        counter.count += 1
        return judge(*arguments)

    monkeypatch.setattr(usage, "judge", counted)
    return counter


def running(scene, test):
    async def beside_the_loops():
        loops = [asyncio.create_task(each) for each in scene.extender.loops()]
        await asyncio.sleep(1)
        await test()
        assert not any(each.done() for each in loops)

    run_simulated(beside_the_loops())


async def refuse(scene, body, *nodes):
    scene.see(body)
    assert (await scene.filter(body, *nodes))["NodeNames"] == []


def test_only_as_many_are_woken_as_fit_and_the_urgent_ones_first():
    scene = Scene(holding_node(*FULL))

    async def test():
        for name, priority in (("old", 0), ("new", 0), ("urgent", 5)):
            await refuse(scene, waiting(name, 9, priority), "n1")
            await asyncio.sleep(1)
        assert scene.patched == []
        scene.publish(holding_node())
        await asyncio.sleep(0.5)
        assert scene.patched == ["urgent", "old"]
        await asyncio.sleep(60)  # those two went elsewhere
        assert scene.patched == ["urgent", "old", "new"]

    running(scene, test)


def test_room_on_a_node_that_the_scheduler_ruled_out_wakes_nobody():
    scene = Scene(holding_node(*FULL), holding_node(*FULL, name="n2"))

    async def test():
        await refuse(scene, waiting("p", 9), "n1")
        await refuse(scene, waiting("control", 9), "n2")
        scene.publish(holding_node(name="n2"))
        await asyncio.sleep(60)
        assert scene.patched == ["control"]

    running(scene, test)


def test_after_a_restart_a_pod_that_fits_by_now_is_woken():
    scene = Scene(holding_node(FULL[0]))
    conditions = [{"type": "PodScheduled", "reason": "Unschedulable", "message": f"1 {names.WOULD_REJECT}: ..."}]
    scene.see(waiting("fits", 9, conditions=conditions), waiting("large", 20, conditions=conditions))

    async def test():
        assert (scene.patched, len(scene.extender.requeuer.waits)) == (["fits"], 2)

    running(scene, test)


def test_a_containers_name_makes_no_new_shape():
    shapes = {pod_info(pod("p", container(20, name=f"job{index}"))).shape for index in range(50)}
    assert len(shapes) == 1


def test_a_large_cluster_refuses_many_shapes_without_a_replay(replays):
    scene = Scene()
    nodes = scene.publish_copies(holding_node(), 200)

    async def test():
        for index in range(100):
            body = pod("p", container(20, f"{100 + index}Mi")) | {"metadata": {"name": f"p{index}", "uid": index}}
            reasons = set((await scene.filter(body, *nodes))["FailedAndUnresolvableNodes"].values())
            assert reasons == {f"{names.WOULD_REJECT}: needs 20 exclusive CPUs in one zone"}
        scene.publish_copies(holding_node(FULL[0]), 200)
        await asyncio.sleep(5)
        assert (replays.count, len(scene.extender.requeuer.waits)) == (0, 100)

    running(scene, test)


def test_a_waiting_pod_keeps_a_bit_for_each_node():
    scene = Scene()
    nodes = scene.publish_copies(holding_node(), 2000)

    async def refuse_from(first, last):
        for index in range(first, last):
            await refuse(scene, waiting(f"p{index}", 20), *nodes[:index], *nodes[index + 1 :])

    run_simulated(refuse_from(0, 2))
    tracemalloc.start()
    run_simulated(refuse_from(2, 102))
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert grown / 100 < 8000  # their names alone would take 120 kB


@given(st.lists(st.sets(st.text(max_size=2), max_size=9), max_size=5))
def test_a_node_set_gives_back_its_names(sets):
    index = NodeIndex()
    encoded = [index.set_of(each) for each in sets]
    assert [{name for name, _ in index.members(each)} for each in encoded] == sets


def test_a_costly_pod_gets_a_bounded_call_and_a_node(replays):
    scene, nodes = Scene(clock=replays), [f"n{index}" for index in range(10)]
    wide = {"hardware": Hardware(zones_per_socket=4), "topology_manager_policy": "restricted"}
    for name in nodes:
        old = [bound(f"{name}-old{index}", name, 1) for index in range(6)]
        scene.publish(holding_node(*old, name=name, memory_manager_policy="None", **wide))
        scene.see(*map(terminating, old))
    replays.count, replays.seconds = 0, 0.007
    assert scene.ask("filter", pod("p", *[container(18, "8Gi", {NIC: 5})] * 4), *nodes)["NodeNames"] == ["n0"]
    assert replays.count < 200


def test_a_search_that_ran_out_of_time_goes_on_and_wakes_the_pod(replays):
    scene = Scene(clock=replays)
    nodes = scene.publish_copies(holding_node(*FULL), 50)
    scene.publish(holding_node(name="spare"))

    async def test():
        replays.count, replays.seconds = 0, 0.1
        scene.see(body := waiting("p", 9))
        reasons = (await scene.filter(body, *nodes, "spare"))["FailedAndUnresolvableNodes"]
        assert (len(reasons), set(reasons.values()), replays.count < 10) == (51, {NOT_JUDGED.refusal}, True)
        await asyncio.sleep(10)
        assert scene.patched == ["p"]
        assert (await scene.filter(body, *nodes, "spare"))["NodeNames"] == ["spare"]

    running(scene, test)
