"""Parsers for the three state files of the kubelet's resource managers. Checksums are ignored."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from pydantic import AliasPath, Field, NonNegativeInt, ValidationError

from nrt_operator.errors import InputError
from nrt_operator.model.kubelet import (
    CPU_STATE,
    DEVICE_STATE,
    MEMORY_STATE,
    WHOLE_POD,
    MemoryBlock,
    Resources,
    StateFile,
    ZoneMemoryState,
)
from nrt_operator.model.policies import CpuPolicy, MemoryPolicy
from nrt_operator.model.schema import CpuList, Value, explain, field_path

Shape = TypeVar("Shape", bound=Value)


@dataclass(frozen=True)
class DeviceStateFile(StateFile):
    registered: frozenset[str] = frozenset()
    """The resources that have a device plugin. A restarted kubelet refuses each until its plugin registers again."""


class _Envelope(Value):
    data: str = ""
    """From 1.37, the content as a JSON string. The keys beside it are an incomplete copy, for downgrades."""


class _PodCpus(Value):
    cpu_set: CpuList = frozenset()


class _CpuFile(Value):
    policy_name: CpuPolicy
    default_cpu_set: CpuList = frozenset()
    entries: dict[str, dict[str, CpuList]] | None = None
    pod_entries: dict[str, _PodCpus] | None = None


class _Block(Value):
    numa_affinity: tuple[NonNegativeInt, ...]
    type: str
    size: NonNegativeInt


class _MemoryTable(Value):
    reserved: NonNegativeInt
    total: NonNegativeInt = 0
    system_reserved: NonNegativeInt = 0
    allocatable: NonNegativeInt = 0


class _MemoryZone(Value):
    cells: tuple[int, ...]
    memory_map: dict[str, _MemoryTable]
    number_of_assignments: int | None = None


class _PodMemory(Value):
    memory_blocks: tuple[_Block, ...] | None = None


class _MemoryFile(Value):
    policy_name: MemoryPolicy
    machine_state: dict[int, _MemoryZone] | None = None
    entries: dict[str, dict[str, tuple[_Block, ...] | None]] | None = None
    pod_entries: dict[str, _PodMemory] | None = None


class _DeviceEntry(Value):
    pod_uid: str = Field(alias="PodUID")
    container: str = Field(alias="ContainerName")
    resource: str = Field(alias="ResourceName")
    by_zone: dict[int, tuple[str, ...]] = Field(alias="DeviceIDs")


class _DeviceFile(Value):
    entries: tuple[_DeviceEntry, ...] | None = Field(validation_alias=AliasPath("Data", "PodDeviceEntries"))
    registered: dict[str, object] | None = Field(None, validation_alias=AliasPath("Data", "RegisteredDevices"))


def _load(shape: type[Shape], data: bytes) -> Shape:
    try:
        return shape.model_validate_json(data)
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "json_invalid":
            raise InputError("it is cut short or is not JSON") from None
        raise InputError(f"{field_path(first['loc'])} {explain(first)}".strip()) from None


def _content(data: bytes) -> bytes:
    return _load(_Envelope, data).data.encode() or data


def parse_cpu_state(data: bytes) -> StateFile:
    file = _load(_CpuFile, _content(data))
    pods = {
        uid: {name: Resources(cpus=cpus) for name, cpus in containers.items()}
        for uid, containers in (file.entries or {}).items()
    }
    for uid, budget in (file.pod_entries or {}).items():
        pods.setdefault(uid, {})[WHOLE_POD] = Resources(cpus=budget.cpu_set)
    return StateFile(pods, file.policy_name, shared_cpus=file.default_cpu_set)


def parse_memory_state(data: bytes) -> StateFile:
    file = _load(_MemoryFile, _content(data))
    pods = {
        uid: {name: Resources(memory=_blocks(blocks or ())) for name, blocks in containers.items()}
        for uid, containers in (file.entries or {}).items()
    }
    for uid, budget in (file.pod_entries or {}).items():
        pods.setdefault(uid, {})[WHOLE_POD] = Resources(memory=_blocks(budget.memory_blocks or ()))
    zones = {
        numa_id: ZoneMemoryState(
            tuple(sorted(zone.cells)),
            reserved={resource: table.reserved for resource, table in zone.memory_map.items()},
            total={resource: table.total for resource, table in zone.memory_map.items()},
            system_reserved={resource: table.system_reserved for resource, table in zone.memory_map.items()},
            allocatable={resource: table.allocatable for resource, table in zone.memory_map.items()},
            assignments=zone.number_of_assignments,
        )
        for numa_id, zone in (file.machine_state or {}).items()
    }
    return StateFile(pods, file.policy_name, zones)


def _blocks(blocks: tuple[_Block, ...]) -> tuple[MemoryBlock, ...]:
    return tuple(sorted(MemoryBlock(block.type, block.size, tuple(sorted(block.numa_affinity))) for block in blocks))


def parse_device_state(data: bytes) -> StateFile:
    pods: defaultdict[str, defaultdict[str, dict[str, dict[str, frozenset[int]]]]]
    pods = defaultdict(lambda: defaultdict(dict))
    file = _load(_DeviceFile, data)
    for entry in file.entries or ():
        by_id = pods[entry.pod_uid][entry.container].setdefault(entry.resource, {})
        for zone, devices in entry.by_zone.items():
            for device in devices:  # zone -1 stands for none
                by_id[device] = by_id.get(device, frozenset()).union([zone] if zone >= 0 else [])
    return DeviceStateFile(
        {uid: {name: Resources(devices=devices) for name, devices in held.items()} for uid, held in pods.items()},
        registered=frozenset(file.registered or ()),
    )


PARSERS: dict[str, Callable[[bytes], StateFile]] = {
    CPU_STATE: parse_cpu_state,
    MEMORY_STATE: parse_memory_state,
    DEVICE_STATE: parse_device_state,
}
