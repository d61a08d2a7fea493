"""What koord-manager picks a CPU normalization ratio by, from the files that koordlet reads."""

from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from nrt_operator.errors import NrtError
from nrt_operator.machine.sysfs import Sysfs

_FIRST_LINES = 40


class BasicInfo(NamedTuple):
    model: str
    vendor: str
    hyper_threads: bool | None
    """None where the kernel does not say."""
    turbo: bool
    l3_mask: str


def read_basic_info(sysfs_root: Path, proc_root: Path) -> BasicInfo:
    """As in koordlet, what cannot be read is unknown or off."""
    first_cpu = _first_cpu(proc_root / "cpuinfo")

    def read(path: str) -> str:
        with suppress(NrtError):
            return Sysfs(sysfs_root).read(path, str) or ""
        return ""

    return BasicInfo(
        model=first_cpu.get("model name", "unknown"),
        vendor=first_cpu.get("vendor_id", "unknown"),
        hyper_threads={"0": False, "1": True}.get(read("devices/system/cpu/smt/active")),
        turbo=read("devices/system/cpu/intel_pstate/no_turbo") == "0",
        l3_mask=read("fs/resctrl/info/L3/cbm_mask"),
    )


def _first_cpu(path: Path) -> dict[str, str]:
    """The kernel writes the file as it is read, which for all CPUs is slow."""
    with suppress(OSError), path.open(errors="replace") as lines:
        fields = (line.split(":") for line in islice(lines, _FIRST_LINES) if ":" in line)
        return {name.strip().lower(): value.strip() for name, value, *_ in reversed(list(fields))}
    return {}
