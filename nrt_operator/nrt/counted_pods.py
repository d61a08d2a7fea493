"""The attribute `countedPods`: which pods the zones' figures include, and what their containers hold.

    v1;0a1b2c3d4e;5f6a7b8c9d|db cpu=1-4 memory@0=4Gi example.com/nic@0=2|^setup cpu=5-8;9e8d7c6b5a?

Each entry starts with a hash of a pod's UID. A `?` after it marks a pod that may not have all that it pins yet.
Each `|` starts a container, where `^` marks an init container and `*` stands for the pod as a whole.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from xxhash import xxh64_hexdigest

from nrt_operator.errors import InputError
from nrt_operator.model.cpuset import MAX_ID, format_cpu_list, parse_cpu_list
from nrt_operator.model.kubelet import WHOLE_POD, MemoryBlock
from nrt_operator.model.quantity import format_quantity, parse_quantity
from nrt_operator.nrt.names import COUNTED_PODS
from nrt_operator.text.printable import quoted

MAX_BYTES = 2**15
"""The limit of the attribute's size. It has room for some 500 containers that pin something."""

_FULL, _BRIEF = "v1", "v1-brief"
_HEAD = re.compile(r"([0-9a-f]{10})(\??)")
_NAME = re.compile(r"\*|\^?[^\s|;^*]+")
_MEMORY = re.compile(r"(memory|hugepages-[^@/]+)@([\d,-]+)=(\d{1,20}(?:[KMGTPE]i)?)", re.ASCII)
_DEVICES = re.compile(r"([^@]+/[^@]+)@(\?|[\d,-]*)=(\d{1,9})(?:!(\d{1,9}))?", re.ASCII)


def pod_hash(uid: str) -> str:
    """The short hash by which the attribute names a pod."""
    return xxh64_hexdigest(uid.encode())[:10]


class HeldDevices(NamedTuple):
    """A container's devices of one resource that are in the same zones."""

    resource: str
    zones: tuple[int, ...]
    """Empty for devices without a zone."""
    total: int
    unhealthy: int = 0
    """These do not become free when the pod ends."""
    unknown_zone: bool = False
    """Their plugin names only zones that the machine lacks."""


class Holding(NamedTuple):
    """What one container holds. An init container lists only what no later container has taken over."""

    container: str
    """Its name, or WHOLE_POD for a pod-level budget, which overlaps the containers' own holdings."""
    long_running: bool = True
    cpus: frozenset[int] = frozenset()
    memory: tuple[MemoryBlock, ...] = ()
    devices: tuple[HeldDevices, ...] = ()


class CountedPod(NamedTuple):
    """One pod on the node."""

    admitted: bool
    """Whether the zones have all that it pins subtracted. If not, they have only its `holdings` subtracted so far."""
    holdings: tuple[Holding, ...] = ()


@dataclass(frozen=True, slots=True)
class CountedPods:
    """The node's pods that have not ended, by `pod_hash`."""

    pods: Mapping[str, CountedPod]
    has_holdings: bool = True
    """False where the holdings were left out to keep the attribute within its limit."""

    def get(self, uid: str) -> CountedPod | None:
        return self.pods.get(pod_hash(uid))

    def encode(self) -> str | None:
        """The attribute's value: without the holdings if they do not fit, and None if even the pods do not."""
        heads = {key: key if pod.admitted else f"{key}?" for key, pod in sorted(self.pods.items())}
        entries = ("|".join([head, *map(_encode, self.pods[key].holdings)]) for key, head in heads.items())
        forms = [";".join([_FULL, *entries])] if self.has_holdings else []
        return next((text for text in (*forms, ";".join([_BRIEF, *heads.values()])) if len(text) <= MAX_BYTES), None)

    @classmethod
    def decode(cls, text: str) -> Self | None:
        """None for a format that is newer than this release."""
        version, *entries = text.split(";")
        if version not in (_FULL, _BRIEF):
            return None
        if len(text) > MAX_BYTES:
            raise InputError(f"{COUNTED_PODS} is longer than {MAX_BYTES:,} bytes, which is the limit")
        decoder, pods = _Decoder(), {}
        for entry in entries:
            head, *containers = entry.split("|")
            if not (match := _HEAD.fullmatch(head)):
                raise _unreadable(head)
            pods[match[1]] = CountedPod(not match[2], tuple(map(decoder.holding, containers)))
        return cls(pods, version == _FULL)


def _encode(holding: Holding) -> str:
    def items() -> Iterator[str]:
        yield "*" if holding.container == WHOLE_POD else f"{'' if holding.long_running else '^'}{holding.container}"
        if holding.cpus:
            yield f"cpu={format_cpu_list(holding.cpus)}"
        for resource, size, zones in holding.memory:
            yield f"{resource}@{format_cpu_list(zones)}={format_quantity(size, resource)}"
        for devices in holding.devices:
            place = "?" if devices.unknown_zone else format_cpu_list(devices.zones)
            yield f"{devices.resource}@{place}={devices.total}{f'!{devices.unhealthy}' if devices.unhealthy else ''}"

    return " ".join(items())


class _Decoder:
    """Reads the containers of one attribute. A few characters can name thousands of ids, so it bounds their total."""

    def __init__(self) -> None:
        self._ids_left = 4 * MAX_ID

    def holding(self, text: str) -> Holding:
        name, *items = text.split(" ")
        if not _NAME.fullmatch(name):
            raise _unreadable(text)
        cpus, memory, devices = frozenset[int](), [], []
        for item in items:
            if item.startswith("cpu="):
                cpus = self._ids(item[4:])
            elif match := _MEMORY.fullmatch(item):
                memory.append(MemoryBlock(match[1], int(parse_quantity(match[3])), tuple(sorted(self._ids(match[2])))))
            elif (match := _DEVICES.fullmatch(item)) and int(match[3]) >= (unhealthy := int(match[4] or 0)):
                zones = tuple(sorted(self._ids(match[2].strip("?"))))
                devices.append(HeldDevices(match[1], zones, int(match[3]), unhealthy, match[2] == "?"))
            else:
                raise _unreadable(item)
        container = WHOLE_POD if name == "*" else name.removeprefix("^")
        return Holding(container, not name.startswith("^"), cpus, tuple(memory), tuple(devices))

    def _ids(self, text: str) -> frozenset[int]:
        ids = parse_cpu_list(text)
        self._ids_left -= len(ids)
        if self._ids_left < 0:
            raise InputError(f"{COUNTED_PODS} names more than {4 * MAX_ID:,} ids, which is the limit")
        return ids


def _unreadable(part: str) -> InputError:
    return InputError(f"{quoted(part)} in {COUNTED_PODS} is not a pod or a holding such as memory@0=4Gi")
