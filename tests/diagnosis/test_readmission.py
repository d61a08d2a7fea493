"""The running pods that `doctor` expects a restarted kubelet to fail."""

import pytest

from nrt_operator.diagnosis.restart import check_restart
from nrt_operator.model.kubelet import CPU_STATE, DEVICE_STATE, Resources, StateFile
from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.machine import Cpu, Machine, NumaZone
from nrt_operator.model.pod import Pod

GPU, NIC = "example.com/gpu", "example.com/nic"
MACHINE = Machine(
    tuple(NumaZone(zone, frozenset(range(4 * zone, 4 * zone + 4)), 8 << 30, {}, {0: 10, 1: 10}) for zone in (0, 1)),
    {cpu: Cpu(cpu, cpu - cpu % 2, cpu // 4) for cpu in range(8)},
)


def running(name, containers=("a",)):
    spec = {"containers": [{"name": each} for each in containers]}
    return Pod.parse({"metadata": {"name": name, "uid": name}, "spec": spec, "status": {"phase": "Running"}}, "")


def restart(pods, files, **settings):
    config = KubeletConfig.model_validate({"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"} | settings)
    return check_restart(config, MACHINE, files, pods, {})


def state(cpus, devices, device_holder="a"):
    held = {name: {str(n): frozenset(zones) for n, zones in enumerate(each)} for name, each in devices.items()}
    return {
        CPU_STATE: StateFile({"p": {"a": Resources(cpus=frozenset(cpus))}}),
        DEVICE_STATE: StateFile({"p": {device_holder: Resources(devices=held)}}),
    }


@pytest.mark.parametrize(
    ("policy", "cpus", "devices", "fails"),
    [
        ("single-numa-node", [1], {GPU: [[1]]}, True),
        ("single-numa-node", [1], {GPU: [[0]]}, False),
        ("single-numa-node", [1], {GPU: [[]]}, False),
        ("single-numa-node", [1], {GPU: [[0, 1]]}, False),
        ("single-numa-node", [], {GPU: [[0], [1]]}, True),
        ("single-numa-node", [], {GPU: [[1]], NIC: [[1]]}, False),
        ("restricted", [1], {GPU: [[1]]}, True),
        ("restricted", [], {GPU: [[0]], NIC: [[1]]}, True),
        ("restricted", [], {GPU: [[0], [1]]}, False),
        ("restricted", range(2, 8), {GPU: [[0], [1]]}, False),
        ("restricted", range(2, 8), {GPU: [[1]]}, True),
        ("best-effort", [1], {GPU: [[1]]}, False),
    ],
)
def test_devices_must_be_aligned_if_their_plugin_is_back_first(policy, cpus, devices, fails):
    found = restart([running("p")], state(cpus, devices), topologyManagerPolicy=policy)
    assert (found.level, "if the device plugin is back first" in str(found)) == ("warning" if fails else "ok", fails)


@pytest.mark.parametrize(("scope", "level"), [("container", "ok"), ("pod", "warning")])
def test_the_device_of_another_container_counts_in_the_pod_scope(scope, level):
    settings = {"topologyManagerPolicy": "single-numa-node", "topologyManagerScope": scope}
    assert restart([running("p", "ab")], state([1], {GPU: [[1]]}, "b"), **settings).level == level


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({}, 110),
        ({"maxPods": 0}, 110),
        ({"maxPods": 250}, 112),
        ({"podsPerCore": 1}, 8),
        ({"podsPerCore": 1, "maxPods": 5}, 5),
    ],
)
def test_pods_beyond_the_limit_are_failed(settings, kept):
    pods = [running(f"p{number:03}") for number in range(112)]
    found = restart(pods, {CPU_STATE: StateFile({})}, **settings)
    assert list(found.subjects) == [str(each.key) for each in pods[kept:]]
