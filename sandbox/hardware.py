"""A made-up NUMA machine, and the files in which Linux would describe it."""

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
NIC, WIDE, FLAT = "example.com/nic", "example.com/wide", "example.com/flat"
CPUS, ZONES = "sys/devices/system/cpu", "sys/devices/system/node"
Files = Iterator[tuple[str, object]]


@dataclass(frozen=True)
class Device:
    id: str
    zones: Sequence[int] = ()
    healthy: bool = True


Devices = Mapping[str, Sequence[Device]]


@dataclass(frozen=True)
class Hardware:
    """CPUs are numbered as on x86: the first thread of every core, then the second of every core."""

    sockets: int = 2
    zones_per_socket: int = 1
    cores_per_zone: int = 8
    threads_per_core: int = 2
    memory_per_zone: int = 32 * GIB
    hugepages_per_zone: Mapping[int, int] = field(default_factory=lambda: {2 * MIB: 512, GIB: 2})
    """Pages, by their size in bytes."""

    @property
    def zones(self) -> range:
        return range(self.sockets * self.zones_per_socket)

    @property
    def cores(self) -> range:
        return range(len(self.zones) * self.cores_per_zone)

    @property
    def cpus(self) -> range:
        return range(len(self.cores) * self.threads_per_core)

    def cpus_of_core(self, core: int) -> list[int]:
        return list(self.cpus[core :: len(self.cores)])

    def cpus_of_zone(self, zone: int) -> list[int]:
        return self._cpus_of_group(zone, self.cores_per_zone)

    def cpus_of_socket(self, socket: int) -> list[int]:
        return self._cpus_of_group(socket, self.cores_per_zone * self.zones_per_socket)

    def distance(self, zone: int, other: int) -> int:
        if zone == other:
            return 10
        return 12 if zone // self.zones_per_socket == other // self.zones_per_socket else 21

    def default_devices(self) -> Devices:
        """Four NICs in each zone, two devices that span the first two zones, and two that have no zone."""
        return {
            NIC: [Device(f"nic{zone}-{index}", [zone]) for zone in self.zones for index in range(4)],
            WIDE: [Device(f"wide{index}", list(self.zones[:2])) for index in range(2)],
            FLAT: [Device(f"flat{index}") for index in range(2)],
        }

    def write(self, root: Path) -> None:
        """Fills `root/sys` and `root/proc`."""
        for name, content in _machine_files(self):
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                path.symlink_to(content)
            else:
                path.write_text(f"{content}\n")
        for name in ("block", "class/net", "fs/cgroup", "bus/pci/devices"):
            (root / "sys" / name).mkdir(parents=True)

    def _cpus_of_group(self, group: int, cores: int) -> list[int]:
        return sorted(cpu for core in self.cores[group * cores :][:cores] for cpu in self.cpus_of_core(core))


def cpu_list(numbers: Iterable[int]) -> str:
    """[0, 1, 2, 5] as `0-2,5`."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _cpu_mask(hardware: Hardware, cpus: Iterable[int]) -> str:
    words = -(-len(hardware.cpus) // 32)
    return sum(1 << cpu for cpu in cpus).to_bytes(4 * words).hex(",", 4)


def _machine_files(hardware: Hardware) -> Files:
    """Each file's name with its content, or with a Path if it is a link."""
    for zone in hardware.zones:
        yield f"sys/bus/node/devices/node{zone}", Path(f"../../../devices/system/node/node{zone}")
    for name in ("online", "possible", "present"):
        yield f"{CPUS}/{name}", cpu_list(hardware.cpus)
    for name in ("online", "possible", "has_cpu", "has_memory", "has_normal_memory"):
        yield f"{ZONES}/{name}", cpu_list(hardware.zones)
    for cpu in hardware.cpus:
        yield from _cpu_files(hardware, cpu)
    for zone in hardware.zones:
        yield from _zone_files(hardware, zone)
    yield from _hugepage_files(hardware, "sys/kernel/mm", len(hardware.zones))
    yield "sys/class/dmi/id/product_uuid", uuid.uuid4()
    yield "proc/cpuinfo", "\n".join(_cpuinfo(hardware, cpu) for cpu in hardware.cpus)
    yield "proc/meminfo", _meminfo(hardware)
    yield "proc/swaps", "Filename Type Size Used Priority"


def _socket_and_core(hardware: Hardware, cpu: int) -> tuple[int, int]:
    return divmod(cpu % len(hardware.cores), hardware.cores_per_zone * hardware.zones_per_socket)


def _cpu_files(hardware: Hardware, cpu: int) -> Files:
    folder, core = f"{CPUS}/cpu{cpu}", cpu % len(hardware.cores)
    socket, core_id = _socket_and_core(hardware, cpu)
    zone = core // hardware.cores_per_zone
    threads, package = hardware.cpus_of_core(core), hardware.cpus_of_socket(socket)
    yield f"{folder}/online", 1
    yield f"{folder}/node{zone}", Path(f"../../node/node{zone}")
    yield f"{ZONES}/node{zone}/cpu{cpu}", Path(f"../../cpu/cpu{cpu}")
    yield f"sys/bus/cpu/devices/cpu{cpu}", Path(f"../../../devices/system/cpu/cpu{cpu}")
    yield f"{folder}/topology/core_id", core_id
    yield f"{folder}/topology/physical_package_id", socket
    groups = {"thread_siblings": threads, "core_cpus": threads, "core_siblings": package, "package_cpus": package}
    for name, cpus in groups.items():
        yield f"{folder}/topology/{name}", _cpu_mask(hardware, cpus)
        yield f"{folder}/topology/{name}_list", cpu_list(cpus)
    for level, size, cache_id, cpus in ((2, "1024K", core, threads), (3, "32768K", socket, package)):
        cache = {"id": cache_id, "level": level, "type": "Unified", "size": size}
        sharers = {"shared_cpu_map": _cpu_mask(hardware, cpus), "shared_cpu_list": cpu_list(cpus)}
        for name, content in (cache | sharers).items():
            yield f"{folder}/cache/index{level}/{name}", content


def _zone_files(hardware: Hardware, zone: int) -> Files:
    folder, cpus, total = f"{ZONES}/node{zone}", hardware.cpus_of_zone(zone), hardware.memory_per_zone // KIB
    yield f"{folder}/cpulist", cpu_list(cpus)
    yield f"{folder}/cpumap", _cpu_mask(hardware, cpus)
    yield f"{folder}/distance", " ".join(str(hardware.distance(zone, other)) for other in hardware.zones)
    yield f"{folder}/meminfo", f"Node {zone} MemTotal: {total:>14} kB\nNode {zone} MemFree: {total // 2:>15} kB"
    yield from _hugepage_files(hardware, folder, 1)


def _hugepage_files(hardware: Hardware, folder: str, zones: int) -> Files:
    for size, pages in hardware.hugepages_per_zone.items():
        for name, count in (("nr", pages * zones), ("free", pages * zones), ("surplus", 0)):
            yield f"{folder}/hugepages/hugepages-{size // KIB}kB/{name}_hugepages", count


def _cpuinfo(hardware: Hardware, cpu: int) -> str:
    socket, core_id = _socket_and_core(hardware, cpu)
    return f"processor\t: {cpu}\ncpu MHz\t\t: 2000.000\nphysical id\t: {socket}\ncore id\t\t: {core_id}\n"


def _meminfo(hardware: Hardware) -> str:
    total = hardware.memory_per_zone * len(hardware.zones)
    huge = sum(size * pages for size, pages in hardware.hugepages_per_zone.items()) * len(hardware.zones)
    rows = {"MemTotal": total, "MemFree": total // 2, "MemAvailable": total // 2, "SwapTotal": 0, "SwapFree": 0}
    rows |= {"Hugepagesize": 2 * MIB, "Hugetlb": huge}
    return "\n".join(f"{name + ':':<16}{size // KIB:>12} kB" for name, size in rows.items())
