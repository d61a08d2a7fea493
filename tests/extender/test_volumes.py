"""The room that is held for a pod whose volume is being made. Each node has room for one of these pods."""

import asyncio

import pytest

from sandbox.made_up_nodes import holding_node
from tests.support.commands import bound
from tests.support.extender_scene import Scene, waiting
from tests.support.fake_clock import run_simulated

DB = bound("db", None, 9, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])


def free_nodes_after(steps, seconds):
    """The nodes that another pod may use, some seconds after the steps."""

    async def run():
        scene = Scene(*(holding_node(bound("a", name, 14), name=name) for name in ("n1", "n2")))
        loops = [asyncio.create_task(each) for each in scene.extender.loops()]
        await asyncio.sleep(1)
        for step in steps:
            match step:
                case "the pod shows":
                    scene.see(DB)
                case "a gated pod shows":
                    scene.see(DB | {"spec": DB["spec"] | {"schedulingGates": [{"name": "example.com/wait"}]}})
                case "another pod of the claim shows":
                    scene.see(DB | {"metadata": DB["metadata"] | {"name": "second", "uid": "second"}})
                case "n1 is selected":
                    scene.see_claim("data", {"volume.kubernetes.io/selected-node": "n1"})
                case "ten minutes pass":
                    await asyncio.sleep(600)
                case nodes:
                    await scene.filter(DB, *nodes)
        await asyncio.sleep(seconds)
        assert not any(each.done() for each in loops)
        return (await scene.filter(waiting("other", 9), "n1", "n2"))["NodeNames"]

    return run_simulated(run())


@pytest.mark.parametrize("seconds", [1, 100])
@pytest.mark.parametrize(
    "steps",
    [
        ["the pod shows", ("n1", "n2"), "n1 is selected"],
        [("n1", "n2"), "n1 is selected", "the pod shows"],
        ["n1 is selected", "the pod shows", ("n1",)],
        ["the pod shows", ("n1", "n2"), "n1 is selected", "ten minutes pass", ("n1",)],
    ],
    ids=["in order", "a late watch", "a pod that was made again", "a second wait"],
)
def test_only_the_selected_node_stays_held(steps, seconds):
    assert free_nodes_after(steps, seconds) == ["n2"]


def test_a_claim_that_two_pods_share_holds_room_for_no_pod_that_filter_has_not_passed():
    assert free_nodes_after(["the pod shows", "another pod of the claim shows", "n1 is selected"], 1) == ["n1", "n2"]


def test_a_gated_pod_holds_nothing():
    assert free_nodes_after(["a gated pod shows", "n1 is selected"], 1) == ["n1", "n2"]
