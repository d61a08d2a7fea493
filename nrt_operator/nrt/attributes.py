"""Each attribute of the object, with its encoder and its decoder. No other code takes an attribute's text apart."""

import re
from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from functools import lru_cache
from types import MappingProxyType
from typing import Generic, TypeVar

from nrt_operator.errors import InputError
from nrt_operator.model.cpuset import format_cpu_list, parse_cpu_list
from nrt_operator.model.policies import CpuPolicy, MemoryPolicy, TopologyPolicy, TopologyScope
from nrt_operator.model.quantity import Amount
from nrt_operator.model.versions import minor_version
from nrt_operator.nrt import layout, names
from nrt_operator.nrt.counted_pods import CountedPods
from nrt_operator.text.printable import quoted

T = TypeVar("T")
Choice = TypeVar("Choice", bound=StrEnum)


class Attribute(Generic[T]):
    """One attribute's name and format. Decoded values are immutable, so objects with the same text share one."""

    def __init__(self, name: str, encode: Callable[[T], str], decode: Callable[[str], T]) -> None:
        self.name = name
        self.encode = encode
        self.decode: Callable[[str], T] = lru_cache(maxsize=256)(decode)
        """Raises InputError for text that is not in the format."""

    def entry(self, value: T) -> dict[str, str]:
        """The attribute, ready to be merged into others. An empty value is left out."""
        text = self.encode(value)
        return {self.name: text} if text else {}

    def get(self, attributes: Mapping[str, object]) -> T | None:
        """Its value among these attributes, or None if it is absent or unreadable."""
        text = attributes.get(self.name)
        try:
            return self.decode(text) if isinstance(text, str) else None
        except InputError:
            return None


def _choice(name: str, choices: type[Choice]) -> Attribute[Choice]:
    def decode(text: str) -> Choice:
        try:
            return choices(text)
        except ValueError:
            raise InputError(f"{quoted(text)} is none of {', '.join(choices)}") from None

    return Attribute(name, str, decode)


def _flag(name: str) -> Attribute[bool]:
    def decode(text: str) -> bool:
        if text not in ("true", "false"):
            raise InputError(f"{quoted(text)} is neither true nor false")
        return text == "true"

    return Attribute(name, lambda value: "true" if value else "false", decode)


def _number(name: str) -> Attribute[int]:
    def decode(text: str) -> int:
        if not re.fullmatch("[0-9]{1,19}", text):
            raise InputError(f"{quoted(text)} is not a whole number")
        return int(text)

    return Attribute(name, str, decode)


def _minor(text: str) -> int:
    if (minor := minor_version(text)) is None:
        raise InputError(f"{quoted(text)} is not a version such as 1.34")
    return minor


def _words(name: str) -> Attribute[frozenset[str]]:
    return Attribute(name, lambda words: ",".join(sorted(words)), lambda text: frozenset(text.split(",")) - {""})


def _ids(name: str) -> Attribute[frozenset[int]]:
    return Attribute(name, format_cpu_list, parse_cpu_list)


def _options(name: str) -> Attribute[Mapping[str, str]]:
    return Attribute(name, names.format_pairs, lambda text: MappingProxyType(names.parse_pairs(text)))


def amounts(name: str) -> Attribute[Mapping[str, Amount]]:
    """An attribute that holds quantities by resource, such as `cpu=4,memory=2Gi`."""
    return Attribute(name, names.format_amounts, lambda text: MappingProxyType(names.parse_amounts(text)))


def _sequence(
    name: str, encode: Callable[[Iterable[T]], str], decode: Callable[[str], Iterable[T]]
) -> Attribute[tuple[T, ...]]:
    return Attribute(name, encode, lambda text: tuple(decode(text)))


# Of the object.
POLICY = _choice(names.POLICY, TopologyPolicy)
SCOPE = _choice(names.SCOPE, TopologyScope)
MAX_NUMA_NODES = _number(names.MAX_NUMA_NODES)
TOPOLOGY_OPTIONS = _options(names.TOPOLOGY_OPTIONS)
CPU_POLICY = _choice(names.CPU_POLICY, CpuPolicy)
CPU_OPTIONS = _options(names.CPU_OPTIONS)
MEMORY_POLICY = _choice(names.MEMORY_POLICY, MemoryPolicy)
MEMORY_GROUPS_ENFORCED = _flag(names.MEMORY_GROUPS_ENFORCED)
POD_LEVEL_MANAGERS = _flag(names.POD_LEVEL_MANAGERS)
KUBELET_MINOR = Attribute(names.KUBELET_VERSION, "1.{}".format, _minor)
EXCLUSIVE_CPUS = _flag(names.EXCLUSIVE_CPUS)
EXCLUSIVE_MEMORY = _flag(names.EXCLUSIVE_MEMORY)
EXCLUSIVE_DEVICES = _flag(names.EXCLUSIVE_DEVICES)
NODE_FREE = amounts(names.NODE_FREE)
CPU_CORES = _sequence(names.CPU_CORES, layout.format_cores, layout.parse_cores)
CPU_SOCKETS = _sequence(names.CPU_SOCKETS, layout.format_cpu_lists, layout.parse_cpu_lists)
RESERVED_CPUS = _ids(names.RESERVED_CPUS)
FREE_CPUS = _ids(names.FREE_CPUS)
DEVICE_GROUPS = _sequence(names.DEVICE_GROUPS, layout.format_device_groups, layout.parse_device_groups)
UNLOCATED_DEVICES = amounts(names.UNLOCATED_DEVICES)
EXCLUDED_RESOURCES = _words(names.EXCLUDED_RESOURCES)
UNREAD_STATE_FILES = _words(names.UNREAD_STATE_FILES)
KUBELET_DOWN = _flag(names.KUBELET_DOWN)
PARTIAL_PAGE_SIZES = _words(names.PARTIAL_PAGE_SIZES)
COUNTED_PODS: Attribute[CountedPods | None] = Attribute(
    names.COUNTED_PODS, lambda pods: (pods and pods.encode()) or "", CountedPods.decode
)

# Of a zone.
CPUSET = _ids(names.CPUSET)
MEMORY_GROUP = _ids(names.MEMORY_GROUP)
MEMORY_GROUP_FREE = amounts(names.MEMORY_GROUP_FREE)
