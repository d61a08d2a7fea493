"""Programs that are set up wrongly say why, and harm nothing."""

from sandbox import TOPOLOGIES, container, pod, run_pod, wait_until
from tests.support.agents import RunningAgent
from tests.support.controllers import zones


def test_a_controller_in_the_wrong_namespace_leaves_objects_alone(scene):
    elsewhere = {"annotations": {"nrt-operator.io/lease-namespace": "elsewhere"}}
    for name in ("a", "b", "c"):
        scene.agent(name)
    scene.api.delete(f"{scene.leases}/a")
    before = scene.api.patch(f"{TOPOLOGIES}/a?fieldManager=nrt-operator", {"metadata": elsewhere})
    controller = scene.controller("--stale-after=2s", "--delete-after=3s").wait_acting()
    controller.process.wait_for_log("give it and the agents the same --namespace")
    controller.wait_sweeps(15)  # they are 0.4 s apart, so this is twice --delete-after
    assert scene.find("a") == before


def test_an_invalid_object_with_no_room_for_annotations_is_still_flagged(scene):
    metadata = {"name": "full", "annotations": {"a": "x" * (2**18 - 1)}}
    scene.node("full")
    published = scene.publish("full", "someone", metadata=metadata, zones=zones(available=9))
    scene.controller()
    scene.wait_problem("full", "invalid")
    wait_until(lambda: scene.events(published), "an Event")


def test_a_missing_namespace_and_a_misspelt_exclusion_are_named(add_node, cluster, recorder):
    node = add_node()
    (config := cluster.folder / "exclusions.yaml").write_text("excludeList: {'*': [Memory, 'memory, cpu']}")
    agent = RunningAgent(node, "--namespace=not-yet", "--heartbeat=1s", "--config", config)
    agent.process.wait_for_log("not-yet")
    agent.process.wait_for_log("the nearest resource is 'memory'")
    run_pod(node, pod("published", container(4)))
    recorder.wait_for(node, "cpu", [10, 16])
    agent.wait_not_ready("not-yet")  # a write of the object does not clear the Lease's failure
    assert not agent.lines("recovered: Lease")
    cluster.api.create("/api/v1/namespaces", {"metadata": {"name": "not-yet"}})
    agent.process.wait_for_log("recovered: Lease")
