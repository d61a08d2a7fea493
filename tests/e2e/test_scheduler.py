"""The controller's wake-up of the upstream scheduler. tests/consumers runs it with the real one."""

import time

from sandbox import PODS, container, wait_until
from tests.support.controllers import WOKEN, zones

REFUSAL = "0/2 nodes are available: 1 Insufficient cpu, 1 cannot align container."


def test_refused_pods_cause_backed_off_writes_to_one_object(scene, recorder):
    def wakes():
        stamps = (version.topology["metadata"].get("annotations", {}).get(WOKEN) for version in recorder.versions("b"))
        return len(set(filter(None, stamps)))

    others = [scene.publish("a", "someone", scene.node("a")), scene.agent("b"), scene.agent("c")][::2]
    scene.refused_pod("plain", "0/2 nodes are available: 2 Insufficient cpu.")
    controller = scene.controller().wait_acting()
    assert controller.metric("waiting_pods") == 0

    started = time.monotonic()
    scene.refused_pod("huge", REFUSAL, container(20))
    wait_until(lambda: wakes() >= 2, "two wake-ups", 60)
    assert time.monotonic() - started >= 2 + 4
    assert controller.metric("waiting_pods") == 1
    assert [scene.find("a"), scene.find("c")] == others
    assert scene.find("b")["zones"] == zones()

    scene.api.delete(f"{PODS}/huge")
    wait_until(lambda: controller.metric("waiting_pods") == 0, "the pod to be forgotten")


def test_a_new_controller_wakes_the_scheduler_for_a_pod_refused_earlier(scene):
    scene.publish("a", "someone", scene.node("a"))
    scene.refused_pod("early", "0/1 nodes are available: 1 invalid node topology data.")
    scene.controller()
    wait_until(lambda: WOKEN in scene.find("a")["metadata"].get("annotations", {}), "a wake-up", 60)
