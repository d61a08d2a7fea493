"""Which zone a device is in: what its attributes say, else what sysfs says of its PCI address."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeAlias

from nrt_operator.accounting.dra.objects import Device, Slice, qualified
from nrt_operator.errors import InputError
from nrt_operator.model.schema import Json
from nrt_operator.text.printable import quoted

NUMA_ATTRIBUTES = (
    "resource.kubernetes.io/numaNode",
    "dra.net/numaNode",
    "dra.cpu/numaNodeID",
    "numaNode",
    "numa",
)
PCI_ATTRIBUTES = (
    "resource.kubernetes.io/pciBusID",
    "dra.net/pciAddress",
    "pciBusID",
    "pciAddress",
    "pciAddr",
    "resource.kubernetes.io/pcieRoot",
    "pcieRoot",
)

PciZone: TypeAlias = Callable[[str], int | None]
"""The zone of a PCI function (`0000:3b:00.0`) or of a root bus (`0000:3a`)."""

_NUMBER = re.compile(r"-1|\d{1,9}", re.ASCII)
_PCI = re.compile(r"(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])|pci([0-9a-f]{4,8}):([0-9a-f]{2})")


@dataclass(frozen=True)
class LocatedSlice:
    slice: Slice
    zones: Mapping[str, int]
    """By device name, for those that have one."""
    skipped: tuple[str, ...]
    """One message for each malformed attribute, however many devices have it."""


def locate_slice(body: Json, numa_attribute: str | None, pci_zone: PciZone) -> LocatedSlice:
    metadata = body.get("metadata")
    source = f"ResourceSlice {metadata.get('name') if isinstance(metadata, dict) else None}"
    pci_zone = cache(pci_zone)  # many devices share a root, and each look-up reads all that is under it
    parsed = Slice.parse(body, source)
    readers: dict[str, Callable[[object], int | None]] = {
        **dict.fromkeys(filter(None, (numa_attribute, *NUMA_ATTRIBUTES)), _numa_node),
        **{name: partial(_zone_by_pci, pci_zone) for name in PCI_ATTRIBUTES if name != numa_attribute},
    }
    zones: dict[str, int] = {}
    malformed: dict[str, list[tuple[str, InputError]]] = {}
    for device in parsed.devices:
        for name, value in _present(device, parsed.driver, readers):
            try:
                zone = readers[name](value)
            except InputError as error:
                malformed.setdefault(name, []).append((device.name, error))
                continue
            if zone is not None:
                zones[device.name] = zone
                break
    skipped = [
        f"skipping the attribute {name} of {some_devices([device for device, _ in found])} in {source}: {found[0][1]}"
        for name, found in malformed.items()
    ]
    # Attributes are most of a slice's bulk, and have served their purpose.
    bare = tuple(device.model_copy(update={"attributes": {}}) for device in parsed.devices)
    return LocatedSlice(parsed.model_copy(update={"devices": bare}), zones, tuple(skipped))


def some_devices(names: list[str]) -> str:
    return f"device {names[0]}" + (f" and {len(names) - 1} more" if len(names) > 1 else "")


def _present(device: Device, driver: str, wanted: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    attributes = {qualified(name, driver): value for name, value in device.attributes.items()}
    # Under some drivers two of the wanted names are one attribute.
    for name in wanted:
        if (value := attributes.pop(qualified(name, driver), None)) is not None:
            yield name, value


def _numa_node(attribute: object) -> int | None:
    match attribute:
        # A list starts with the physical node. -1 is the kernel's word for no affinity.
        case {"int": value} | {"ints": [value, *_]} | {"string": value} if _NUMBER.fullmatch(str(value)):
            return None if int(value) < 0 else int(value)
    raise InputError(f"{quoted(attribute)} is not a NUMA node id; the driver should publish one like {{'int': 0}}")


def _zone_by_pci(pci_zone: PciZone, attribute: object) -> int | None:
    """A device with a list of addresses has a zone if they are all in the same one."""
    match attribute:
        case {"strings": list(texts)}:
            zones = {pci_zone(_pci_address({"string": text})) for text in texts} - {None}
            return zones.pop() if len(zones) == 1 else None
    return pci_zone(_pci_address(attribute))


def _pci_address(attribute: object) -> str:
    """As sysfs spells it."""
    match attribute:
        case {"string": str(text)} if found := _PCI.fullmatch(text.lower()):
            return f"{int(found[1] or found[3] or '0', 16):04x}:{found[2] or found[4]}"
    raise InputError(f"{quoted(attribute)} is not a PCI address; the driver should publish one like 0000:3b:00.0")
