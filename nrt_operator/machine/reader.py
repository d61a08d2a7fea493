"""Reads the NUMA zones from the files in the kernel's Documentation/ABI/stable/sysfs-devices-node."""

import re
import warnings
from pathlib import Path

import psutil

from nrt_operator.errors import NrtError
from nrt_operator.machine.cpus import read_cpu, read_online_cpus
from nrt_operator.machine.sysfs import Sysfs
from nrt_operator.model.cpuset import parse_cpu_list
from nrt_operator.model.machine import Cpu, Machine, NumaZone

_NODES = "devices/system/node"
_LOCAL_DISTANCE = 10


class MachineReader:
    """Reads a `Machine` from sysfs. It keeps the CPUs' layout for as long as the same CPUs are online."""

    def __init__(self, sysfs_root: Path, proc_root: Path | None = None) -> None:
        self._sysfs = Sysfs(sysfs_root)
        self._proc_root = proc_root
        self._cpus: dict[int, Cpu] = {}

    def read(self) -> Machine:
        online = read_online_cpus(self._sysfs)
        if not online:
            raise NrtError(f"{self._sysfs.root} lists no CPUs", "mount the node's /sys there or set --sysfs-root")
        if online != self._cpus.keys():  # several files per CPU, which change only with hot-plug
            self._cpus = {cpu: read_cpu(self._sysfs, cpu, online) for cpu in sorted(online)}
        ids = self._online_zones()
        zones = tuple(self._zone(numa_id, ids, online) for numa_id in ids) or (self._whole_machine(online),)
        return Machine(zones, self._cpus)

    def _online_zones(self) -> list[int]:
        online = self._sysfs.read(f"{_NODES}/online", parse_cpu_list)
        return [node for node in self._sysfs.numbers(_NODES, r"node(\d+)") if online is None or node in online]

    def _zone(self, numa_id: int, ids: list[int], online: frozenset[int]) -> NumaZone:
        node = f"{_NODES}/node{numa_id}"
        memory = self._sysfs.read(f"{node}/meminfo", _mem_total)
        if memory is None:
            memory = self._machine_memory() if len(ids) == 1 else 0
        # The row follows the order of the online zones; one of another length cannot be matched to them.
        row = self._sysfs.read(f"{node}/distance", lambda text: [int(word) for word in text.split()]) or []
        return NumaZone(
            id=numa_id,
            cpus=online & (self._sysfs.cpus(f"{node}/cpulist", f"{node}/cpumap") or frozenset()),
            memory=memory,
            hugepages=self._hugepages(node) or (self._hugepages("kernel/mm") if len(ids) == 1 else {}),
            distances=dict(zip(ids, row, strict=True)) if len(row) == len(ids) else {},
        )

    def _whole_machine(self, online: frozenset[int]) -> NumaZone:
        return NumaZone(0, online, self._machine_memory(), self._hugepages("kernel/mm"), {0: _LOCAL_DISTANCE})

    def _hugepages(self, parent: str) -> dict[int, int]:
        return {
            kib * 1024: self._sysfs.read(f"{parent}/hugepages/hugepages-{kib}kB/nr_hugepages", int) or 0
            for kib in self._sysfs.numbers(f"{parent}/hugepages", r"hugepages-(\d+)kB")
        }

    def _machine_memory(self) -> int:
        root = self._proc_root or proc_beside(self._sysfs.root)
        own, psutil.PROCFS_PATH = psutil.PROCFS_PATH, str(root)
        try:
            with warnings.catch_warnings(action="ignore"):  # about figures other than the total
                return psutil.virtual_memory().total
        except (OSError, LookupError, ValueError):
            raise NrtError(
                f"sysfs has no memory figure and {root}/meminfo cannot be read", "set --proc-root to the node's /proc"
            ) from None
        finally:
            psutil.PROCFS_PATH = own


def proc_beside(sysfs_root: Path) -> Path:
    """The default of `--proc-root`."""
    beside = sysfs_root.parent / "proc"
    return beside if beside.is_dir() else Path("/proc")


def _mem_total(meminfo: str) -> int:
    if match := re.search(r"MemTotal:\s+(\d+) kB", meminfo):
        return int(match[1]) * 1024
    raise ValueError("it has no MemTotal line")
