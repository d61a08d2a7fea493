"""The part of a KubeletConfiguration that decides admission, with the kubelet's defaults."""

import math
from collections.abc import Iterable
from ctypes import c_float
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from nrt_operator.model import policies
from nrt_operator.model.quantity import Amount, parse_quantity
from nrt_operator.model.schema import CpuList, Json, Quantity, Value
from nrt_operator.model.versions import POD_LEVEL_MANAGERS_ALPHA

DEFAULT_MAX_NUMA_NODES = 8
_DEFAULT_MAX_PODS = 110
_MEMORY_SIGNAL = "memory.available"
DEFAULT_EVICTION_HARD = {_MEMORY_SIGNAL: "100Mi"}


def is_true(option: str | None) -> bool:
    """Go's `strconv.ParseBool`, with which the kubelet reads policy options."""
    return option in ("1", "t", "T", "true", "True", "TRUE")


def _threshold_bytes(threshold: str, capacity: int) -> Amount:
    if not threshold.endswith("%"):
        return parse_quantity(threshold)
    percent = parse_quantity(threshold[:-1])
    if percent == 100:  # the kubelet reads that as "off"
        return 0
    # The kubelet keeps the share as a float32, and its memory manager compares the result to the byte.
    return int(capacity * c_float(c_float(float(min(max(percent, 0), 100))).value / 100).value)


def _readable_thresholds(thresholds: dict[str, str]) -> dict[str, str]:
    _threshold_bytes(thresholds.get(_MEMORY_SIGNAL, "0"), 0)
    return thresholds


class MemoryReservation(Value):
    numa_node: int = 0
    limits: dict[str, Quantity] = {}


class KubeletConfig(Value):
    cpu_manager_policy: policies.CpuPolicy = policies.CpuPolicy.NONE
    memory_manager_policy: policies.MemoryPolicy = policies.MemoryPolicy.NONE
    topology_manager_policy: policies.TopologyPolicy = policies.TopologyPolicy.NONE
    topology_manager_scope: policies.TopologyScope = policies.TopologyScope.CONTAINER
    cpu_manager_policy_options: dict[str, str] = {}
    topology_manager_policy_options: dict[str, str] = {}
    reserved_system_cpus: CpuList = Field(frozenset(), alias="reservedSystemCPUs")
    reserved_memory: tuple[MemoryReservation, ...] = ()
    kube_reserved: dict[str, Quantity] = {}
    system_reserved: dict[str, Quantity] = {}
    eviction_hard: Annotated[dict[str, str], AfterValidator(_readable_thresholds)] = DEFAULT_EVICTION_HARD
    merge_default_eviction_settings: bool = False
    feature_gates: dict[str, bool] = {}
    max_pods: int = _DEFAULT_MAX_PODS
    pods_per_core: int = 0

    @property
    def exclusive_cpus(self) -> bool:
        return self.cpu_manager_policy == policies.CpuPolicy.STATIC

    @property
    def exclusive_memory(self) -> bool:
        return self.memory_manager_policy == policies.MemoryPolicy.STATIC

    @property
    def whole_cores_only(self) -> bool:
        return self.exclusive_cpus and is_true(self.cpu_manager_policy_options.get(policies.FULL_PCPUS_ONLY))

    def pod_level_managers(self, minor: int | None) -> bool:
        """Whether the CPU and memory managers of this kubelet version attend to pods with pod-level resources."""
        group = {POD_LEVEL_MANAGERS_ALPHA: "AllAlpha", POD_LEVEL_MANAGERS_ALPHA + 1: "AllBeta"}.get(minor or 0, "")
        return self.gate("PodLevelResourceManagers", group)

    def gate(self, name: str, group: str, default: bool = False) -> bool:
        """Whether a feature gate is on. `group` is the gate that switches all gates of its maturity."""
        return self.feature_gates.get(name, self.feature_gates.get(group, default))

    @property
    def max_numa_nodes(self) -> int:
        limit = self.topology_manager_policy_options.get(policies.MAX_ALLOWABLE_NUMA_NODES, "")
        return int(limit) if limit.isdecimal() else DEFAULT_MAX_NUMA_NODES

    def pod_capacity(self, cpus: int) -> int:
        """How many pods a node with this many logical CPUs takes. The kubelet reads 0 as unset."""
        most = self.max_pods or _DEFAULT_MAX_PODS
        return min(cpus * self.pods_per_core, most) if self.pods_per_core > 0 else most

    def reserved(self, resource: str) -> Amount:
        return self.kube_reserved.get(resource, 0) + self.system_reserved.get(resource, 0)

    def reserved_memory_bytes(self, capacity: int) -> int:
        """What the kubelet keeps from pods on a node with this much memory."""
        default = DEFAULT_EVICTION_HARD[_MEMORY_SIGNAL] if self.merge_default_eviction_settings else "0"
        threshold = _threshold_bytes(self.eviction_hard.get(_MEMORY_SIGNAL, default), capacity)
        return math.ceil(self.reserved("memory") + threshold)


CONFIG_KEYS = frozenset(str(field.alias) for field in KubeletConfig.model_fields.values())
_BY_LOWER_CASE = {key.lower(): key for key in CONFIG_KEYS}


class ConfigFile(NamedTuple):
    """The kubelet's config file or one of its drop-ins, as it is written."""

    path: str
    document: Json
    is_drop_in: bool = False
    is_first_document: bool = True
    """The kubelet reads no further in a file."""

    @property
    def settings(self) -> Json:
        """The kubelet minds the case of a key in its main file alone."""
        spellings = _BY_LOWER_CASE if self.is_drop_in else {}
        return {spellings.get(str(key).lower(), key): value for key, value in self.document.items()}


def merged_settings(files: Iterable[ConfigFile]) -> Json:
    merged: Json = {}
    for file in files:
        merged = _merge_patch(merged, file.settings) if file.is_drop_in else file.settings
    return merged


def _merge_patch(base: Json, patch: Json) -> Json:
    """RFC 7386: mappings merge, null removes, all else replaces."""
    merged = base | patch
    for key, value in patch.items():
        if isinstance(value, dict):
            merged[key] = _merge_patch(base[key] if isinstance(base.get(key), dict) else {}, value)
    return {key: value for key, value in merged.items() if value is not None}
