"""The scheduler's wake-up. $NRT_SCHEDULER names a kube-scheduler with the NodeResourceTopologyMatch plugin."""

import os
import time
from pathlib import Path

import pytest

from benchmarks.scheduler import SCHEDULER_NAME, SETTINGS, topology_scheduler
from sandbox import PODS, container, create_pod, delete_pods, pod, run_pod, start_agent, wait_for_phase, wait_until
from tests.e2e.controllers import WOKEN, zones

SCHEDULER = Path(os.environ.get("NRT_SCHEDULER", "")).resolve()
needs_scheduler = pytest.mark.skipif(not os.environ.get("NRT_SCHEDULER"), reason="NRT_SCHEDULER is not set")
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


def published_node(add_node, recorder, scene):
    node = add_node()
    run_pod(node, pod(f"daemon-{node.name}", container("100m", guaranteed=False)))
    start_agent(node, "--namespace", scene.namespace)
    recorder.wait_for_object(node)
    return node


@needs_scheduler
@pytest.mark.parametrize("setting", ["no-cache", "cache"])
def test_every_pod_that_fits_runs(cluster, add_node, recorder, scene, setting):
    nodes = [published_node(add_node, recorder, scene) for _ in range(2)]
    scene.controller().wait_acting()
    with topology_scheduler(cluster, SCHEDULER, SETTINGS[setting]):
        for node in nodes:
            run_pod(node, pod(f"job-{node.name}", container(exits=0), restartPolicy="Never"), "Succeeded")
        running = []
        for index in range(10):  # each takes most of a zone, and one of the four zones is always free
            containers = {"init": [container(10)]} if index % 3 == 0 else {}
            manifest = pod(f"w{index}", container(2 if containers else 9), **containers, schedulerName=SCHEDULER_NAME)
            running.append(run_pod(cluster, manifest, timeout=120))
            if len(running) > 3:
                delete_pods(cluster, running.pop(0))


@needs_scheduler
def test_a_pod_that_fits_no_zone_waits_and_runs_once_one_is_free(cluster, add_node, recorder, scene):
    node = published_node(add_node, recorder, scene)
    holders = [run_pod(node, pod(f"holder{cpus}", container(cpus))) for cpus in (11, 13)]
    recorder.wait_for(node, "cpu", [3, 3])
    controller = scene.controller().wait_acting()
    with topology_scheduler(cluster, SCHEDULER, SETTINGS["cache"]):
        waiting = create_pod(cluster, pod("four", container(4), schedulerName=SCHEDULER_NAME))
        wait_until(lambda: controller.metric("wakeups_total") >= 2, "two retries", 60)
        assert "nodeName" not in cluster.api.get(f"{PODS}/four")["spec"]
        delete_pods(node, holders[0])
        wait_for_phase(cluster, waiting, "Running")
