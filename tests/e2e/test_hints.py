"""Hints and extra zones, from one real kubelet that aligns nothing."""

import asyncio
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from nrt_operator.hints import ContainerHints, NrtError, get_hints, get_hints_async
from sandbox import FLAT, NIC, NRT_OPERATOR, WIDE, Device, attributes, container, delete_pods, pod, run_pod, wait_until
from tests.support.agents import RunningAgent

KEY = "topologyhints.resource-policy.nri.io"
FAR = "example.com/far"
METRIC = "nrt_agent_misaligned_containers"


def annotated(manifest, annotations):
    return manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}


def hint(resource):
    return f"podresourceapi:{resource}"


def test_hints_in_the_command_the_api_and_the_agent(cluster, add_node, recorder, caplog):
    devices = {
        NIC: [Device(f"nic{index}", [0]) for index in range(4)],
        FAR: [Device(f"far{index}", [1]) for index in range(4)],
        WIDE: [Device("wide", [0, 1])],
        FLAT: [Device("flat")],
    }
    # With no topology policy the kubelet fills zone 0 first, wherever the devices are.
    node = add_node(devices=devices, topology_policy="none")
    agent = RunningAgent(node, "--hints", "--socket-zones", "--cache-zones").wait_ready()
    deny_far = f"paths: ['{hint(FAR)}']"
    near = run_pod(node, pod("near", container(2, extra={NIC: 1, WIDE: 1, FLAT: 1})))
    two = pod("two", container(2, extra={FAR: 1}), container(2, extra={FAR: 1}))
    two = run_pod(node, annotated(two, {f"deny.{KEY}/container.app1": deny_far, f"allow.{KEY}": "type: regex"}))

    command = NRT_OPERATOR, "hints"
    shown = node.run(*command, "-o", "json")
    assert {(each["pod"], each["container"]): each["hints"] for each in json.loads(shown.stdout)} == {
        ("near", "app0"): {hint(NIC): {"NUMAs": "0"}, hint(WIDE): {"NUMAs": "0,1"}},
        ("two", "app0"): {hint(FAR): {"NUMAs": "1"}},
        ("two", "app1"): {},
    }
    assert shown.stderr.count("\n") == 1 and f"annotation allow.{KEY} of pod default/two" in shown.stderr
    absent = node.run(*command, "default/absent", "--wait", "100ms")
    assert absent.returncode == 0 and "lists no pod default/absent after 0.1s" in absent.stderr
    off = node.run(*command, "-o", "json", env={"NRT_POD_RESOURCES": "false"})
    assert json.loads(off.stdout) == [] and "podResources is false" in off.stderr

    def events():
        found = cluster.api.items("/api/v1/namespaces/default/events?fieldSelector=reason=AwayFromDevices")
        return [each for each in found if each["source"]["host"] == node.name]

    [event] = wait_until(events, "the Event")
    assert event["involvedObject"]["uid"] == two["metadata"]["uid"] != near["metadata"]["uid"]
    assert f"app0 has CPUs on NUMA node 0 and memory on NUMA node 0, but {FAR} on NUMA node 1" in event["message"]
    assert agent.metric(METRIC) == 1
    assert len(agent.lines(f"annotation allow.{KEY}")) == 1

    zones = recorder.wait_for_object(node)["zones"]
    assert [(zone["name"], zone.get("parent"), attributes(zone)["cpuset"]) for zone in zones[1::2]] == [
        ("node-1", "socket-1", "8-15,24-31"),
        ("socket-1", None, "8-15,24-31"),
        ("cache-8", "node-1", "8-15,24-31"),
    ]

    here = {"kubelet_dir": node.kubelet_dir, "kubeconfig": cluster.kubeconfig}
    with ThreadPoolExecutor() as threads:
        awaited = threads.submit(get_hints, "default/late", wait=120, **here)
        assert get_hints("default/late", wait=0.2, **here) == []
        run_pod(node, pod("late", container(None, None, {FAR: 1})))
        assert awaited.result() == [ContainerHints("default", "late", "app0", {hint(FAR): (1,)})]

    async def both_ways():
        given = {"annotations": {f"deny.{KEY}/pod": "{type: glob, paths: ['*/n?c']}"}, "wait": 30, **here}
        return await get_hints_async("default/near", **given), get_hints("default/near", **given)

    assert asyncio.run(both_ways()) == ([ContainerHints("default", "near", "app0", {hint(WIDE): (0, 1)})],) * 2
    assert all(each.hints for each in get_hints("default/two", wait=30, **here | {"kubeconfig": node.folder / "none"}))
    assert "annotations are not applied" in caplog.text
    with pytest.raises(NrtError, match="no kubelet socket"):
        get_hints(kubelet_dir=node.folder)

    assert agent.metric(METRIC) == 1, "a container with nothing pinned is in no zone"
    assert len(events()) == 1
    delete_pods(node, "two")
    wait_until(lambda: agent.metric(METRIC) == 0, "the metric to fall")

    # Without the client the agent goes on publishing CPUs and memory, and leaves out the devices.
    agent.process.stop()
    agent = RunningAgent(node, "--pod-resources=false").wait_ready()
    run_pod(node, pod("unasked", container(4)))
    recorder.wait_for(node, "cpu", [8, 16])
    assert recorder.amounts(node, NIC) == [None, None]

    node.kubelet.signal(signal.SIGSTOP)
    assert get_hints("default/near", wait=0.1, **here) == []
    assert "did not answer in time" in caplog.text
    node.kubelet.signal(signal.SIGCONT)
