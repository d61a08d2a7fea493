"""The NUMA node of PCI devices, from the kernel's Documentation/ABI/testing/sysfs-bus-pci."""

from pathlib import Path

from nrt_operator.errors import InputError, NrtError
from nrt_operator.machine.sysfs import Sysfs


def pci_zone(sysfs_root: Path, address: str) -> int | None:
    """Of a function, or of a root bus, which has no such file but passes its node on to the functions on it."""
    devices = "bus/pci/devices"
    functions = [address] if "." in address else [path.name for path in (sysfs_root / devices).glob(f"{address}:*")]
    try:
        zones = {Sysfs(sysfs_root).read(f"{devices}/{function}/numa_node", int) for function in functions}
    except NrtError as error:
        raise InputError(str(error)) from None
    zones -= {None, -1}
    return zones.pop() if len(zones) == 1 else None
