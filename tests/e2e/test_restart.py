"""`doctor` names just those running pods that the real kubelet fails at its next start."""

from signal import SIGCONT, SIGSTOP

import pytest
import yaml

from nrt_operator.model.pod import TOPOLOGY_REJECTIONS
from sandbox import NIC, NODES, WIDE, Hardware, Node, container, pod, run_pod, wait_until
from sandbox.start_up import doctor

REJECTIONS = (*TOPOLOGY_REJECTIONS, "OutOfmemory", "OutOfpods", "NodeAffinity")


def store(name, size, init_cpu=2):
    return pod(name, container(2, size), init=[container(init_cpu, size)])


def restarted(node, pods, labels=None, while_down=lambda node: None, start=Node.spawn_kubelet, **config):
    """Returns the pods that doctor names, and those that the kubelet then fails."""
    node.cluster.api.patch(f"{NODES}/{node.name}", {"metadata": {"labels": {"pool": "a"}}})
    for each in pods:
        run_pod(node, each)
    node.cluster.api.patch(f"{NODES}/{node.name}", {"metadata": {"labels": labels or {}}})
    path = node.kubelet_dir / "config.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | config))
    (finding,) = (each for each in doctor(node) if each["check"] == "restart")
    assert finding["level"] != "note"
    node.stop_kubelet()
    while_down(node)
    start(node)
    node.kubelet.wait_for_log('"SyncLoop ADD" source="api"')
    run_pod(node, pod("last", container(None, None, guaranteed=False)), None)
    named = {each["name"].removeprefix("default/") for each in finding["subjects"]}

    def failed():
        events = node.cluster.api.items("/api/v1/namespaces/default/events")
        own = (each for each in events if each["source"].get("host") == node.name and each["reason"] in REJECTIONS)
        return {each["involvedObject"]["name"] for each in own} - {"last"}

    wait_until(lambda: failed() >= named, lambda: f"{named} to fail, and not only {failed()}", 20)
    return named, failed()


def publish_allocatable(node):
    """The kubelet admits by the Node's status, so a new setting counts only once a start has written it there."""

    def allocatable():
        amounts = node.cluster.api.get(f"{NODES}/{node.name}")["status"]["allocatable"]
        return amounts["memory"], amounts["pods"]

    before = allocatable()
    node.spawn_kubelet()
    wait_until(lambda: allocatable() != before, "the new allocatable amounts")
    node.stop_kubelet()


def start_with_the_device_plugins_first(node):
    node.cluster.api_server.signal(SIGSTOP)
    try:
        node.spawn_kubelet()
        node.kubelet.wait_for_log(f'"Processed device updates for resource" resourceName="{NIC}"')
    finally:
        node.cluster.api_server.signal(SIGCONT)


SCENES = {
    "init containers and labels": (
        {},
        [
            store("a-large", "20Gi"),
            store("b-small", "1Gi"),
            store("c-unpinned-init", "9Gi", "500m"),
            pod("d-device", container(1, extra={NIC: 1})),
            pod("e-label", nodeSelector={"pool": "a"}),
        ],
        {"labels": {"pool": "b"}},
        {"a-large", "e-label"},
    ),
    "whole cores under the pod scope": (
        {"scope": "pod", "config": {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}},
        [pod("a-wide", container(14)), store("b-large", "20Gi"), store("c-small", "1Gi"), pod("d", container(4))],
        {},
        {"a-wide", "b-large"},
    ),
    "a stricter policy": (
        {"topology_policy": "none"},
        [pod("a-narrow", container(2)), pod("b-wide", container(20))],
        {"topologyManagerPolicy": "single-numa-node"},
        {"b-wide"},
    ),
    "a larger reservation": (
        {"memory_policy": "None"},
        [pod("a", container(1, "25Gi")), pod("b", container(1, "25Gi"))],
        {"kubeReserved": {"memory": "20Gi"}, "while_down": publish_allocatable},
        {"b"},
    ),
    "a lower limit on pods": (
        {},
        [pod(name, container("100m")) for name in "abc"],
        {"maxPods": 2, "while_down": publish_allocatable},
        {"c"},
    ),
    "a limit on pods per core": (
        {"hardware": Hardware(cores_per_zone=1, threads_per_core=1)},
        [pod(name, container("100m")) for name in "abc"],
        {"podsPerCore": 1, "while_down": publish_allocatable},
        {"c"},
    ),
    "devices under a stricter policy": (
        {"topology_policy": "none"},
        [pod("a", container(1, extra={WIDE: 1})), pod("b", container(1, extra={NIC: 5}))],
        {"topologyManagerPolicy": "single-numa-node", "start": start_with_the_device_plugins_first},
        {"b"},
    ),
    "a late device plugin": (
        {},
        [
            pod("a", container(1, extra={NIC: 1}), init=[container(1, extra={NIC: 1})]),
            pod("b", container(1, extra={NIC: 1})),
        ],
        {"while_down": lambda node: node.set_devices(NIC, None, wait=False)},
        {"a"},
    ),
}


@pytest.mark.parametrize("scene", SCENES)
def test_the_pods_that_a_restart_fails_are_named_beforehand(add_node, scene):
    settings, pods, change, doomed = SCENES[scene]
    assert restarted(add_node(**settings), pods, **change) == (doomed, doomed)
