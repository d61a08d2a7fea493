"""The KubeletConfiguration of a sandbox node."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypedDict

from sandbox.api import Json
from sandbox.hardware import Hardware, cpu_list


class KubeletSettings(TypedDict, total=False):
    """The first value of each is the default."""

    topology_policy: Literal["single-numa-node", "restricted", "best-effort", "none"]
    scope: Literal["container", "pod"]
    cpu_policy: Literal["static", "none"]
    memory_policy: Literal["Static", "None"]
    config: Json
    """KubeletConfiguration fields that replace the sandbox's; `featureGates` are merged, and None drops a field."""
    flags: Sequence[str]


# The managers' state files record these, and a kubelet refuses to start on a file made under other values.
STATE_FILES = {
    "cpu_manager_state": ("cpuManagerPolicy", "cpuManagerPolicyOptions", "reservedSystemCPUs"),
    "memory_manager_state": ("memoryManagerPolicy", "reservedMemory"),
}

WITHOUT_A_REAL_MACHINE = {
    "containerRuntimeEndpoint": "unix:///run/runtime.sock",
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "imageGCHighThresholdPercent": 100,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    "resolvConf": "",
    "volumePluginDir": "/var/lib/volume-plugins",
}


def kubelet_config(settings: KubeletSettings, hardware: Hardware, address: str, manifests: Path, ca: Path) -> Json:
    """Reserves the first core, and 1 GiB of the first zone."""
    memory_policy = settings.get("memory_policy", "Static")
    overrides = settings.get("config", {})
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        **WITHOUT_A_REAL_MACHINE,
        "address": address,
        "healthzPort": 0,
        "authentication": {"x509": {"clientCAFile": str(ca)}},
        "staticPodPath": str(manifests),
        "maxPods": 250,
        # New devices reach the Node sooner than in the usual 10 s. Only changes are written, as ever.
        "nodeStatusUpdateFrequency": "500ms",
        "nodeStatusReportFrequency": "5m",
        "topologyManagerPolicy": settings.get("topology_policy", "single-numa-node"),
        "topologyManagerScope": settings.get("scope", "container"),
        "cpuManagerPolicy": settings.get("cpu_policy", "static"),
        "reservedSystemCPUs": cpu_list(hardware.cpus_of_core(0)),
        "memoryManagerPolicy": memory_policy,
        "evictionHard": {"memory.available": "100Mi"},
        "systemReserved": {"memory": "924Mi"},
        "reservedMemory": [{"numaNode": 0, "limits": {"memory": "1Gi"}}] if memory_policy == "Static" else None,
        **overrides,
        "featureGates": {"KubeletInUserNamespace": True, **overrides.get("featureGates", {})},
    }
    return {name: value for name, value in config.items() if value is not None}
