"""What a kubelet says of its node at one moment, through the pod-resources API and its state files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from nrt_operator.model.kubelet_config import KubeletConfig
from nrt_operator.model.pod import PodName

CPU_STATE = "cpu_manager_state"
MEMORY_STATE = "memory_manager_state"
DEVICE_STATE = "kubelet_internal_checkpoint"

WHOLE_POD = ""
"""In place of a container's name, for what a pod-level resource manager gave the pod as a whole."""


class MemoryBlock(NamedTuple):
    resource: str
    size: int
    zones: tuple[int, ...]


DeviceZones: TypeAlias = Mapping[str, Mapping[str, frozenset[int]]]
"""Resource name, then device id, to the zones that the device sits on; none for a device without topology.

An allocatable device has the ids that its plugin gave, which may be -1 or of no zone of the machine.
"""


@dataclass(frozen=True, slots=True)
class Resources:
    """CPUs, memory and devices: what one container holds, or all that the kubelet may hand out."""

    cpus: frozenset[int] = frozenset()
    memory: tuple[MemoryBlock, ...] = ()
    devices: DeviceZones = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.cpus or self.memory or self.devices)


Containers: TypeAlias = Mapping[str, Resources]
"""A pod's containers by name."""


@dataclass(frozen=True)
class ZoneMemoryState:
    """One zone in the memory manager's `machineState`."""

    group: tuple[int, ...]
    reserved: Mapping[str, int]
    """What pods hold, in bytes by resource like the other tables."""
    total: Mapping[str, int] = field(default_factory=dict)
    system_reserved: Mapping[str, int] = field(default_factory=dict)
    allocatable: Mapping[str, int] = field(default_factory=dict)
    assignments: int | None = None
    """How many blocks lie in the zone, wholly or in part."""


@dataclass(frozen=True)
class StateFile:
    pods: Mapping[str, Containers]
    """By the UID that the kubelet uses. Pods that have ended linger here."""
    policy: str | None = None
    memory_zones: Mapping[int, ZoneMemoryState] = field(default_factory=dict)
    shared_cpus: frozenset[int] = frozenset()
    """The CPU manager's `defaultCpuSet`."""


@dataclass(frozen=True)
class KubeletView:
    config: KubeletConfig
    allocatable: Resources = field(default_factory=Resources)
    listed: Mapping[PodName, Containers] = field(default_factory=dict)
    files: Mapping[str, StateFile] = field(default_factory=dict)
    """By file name. One that can no longer be read is here as last read."""
    unread_files: tuple[str, ...] = ()
    """The state files that matter on this node and cannot be read now."""


@dataclass(frozen=True)
class Unread:
    """Why a state file could not be read."""

    cause: str
    fix: str
    absent: bool
    """There is no such file, as where only `pod-resources/` is mounted."""

    @property
    def message(self) -> str:
        return f"{self.cause}; {self.fix}"
