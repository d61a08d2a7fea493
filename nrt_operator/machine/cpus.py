"""CPUs, from the files in the kernel's Documentation/admin-guide/cputopology.rst."""

from nrt_operator.machine.sysfs import Sysfs
from nrt_operator.model.cpuset import parse_cpu_list
from nrt_operator.model.machine import Cpu

_CPUS = "devices/system/cpu"


def read_online_cpus(sysfs: Sysfs) -> frozenset[int]:
    online = sysfs.read(f"{_CPUS}/online", parse_cpu_list)
    if online is not None:
        return online
    # A CPU that cannot be taken offline has no `online` file.
    present = sysfs.numbers(_CPUS, r"cpu(\d+)")
    return frozenset(cpu for cpu in present if sysfs.read(f"{_CPUS}/cpu{cpu}/online", str) != "0")


def read_cpu(sysfs: Sysfs, cpu: int, online: frozenset[int]) -> Cpu:
    topology = f"{_CPUS}/cpu{cpu}/topology"
    threads = sysfs.cpus(f"{topology}/thread_siblings_list", f"{topology}/thread_siblings") or frozenset()
    socket = sysfs.read(f"{topology}/physical_package_id", int)
    cache = _last_level_cache(sysfs, cpu) & online
    return Cpu(
        id=cpu,
        core=min(threads & online, default=cpu),
        socket=max(socket or 0, 0),  # -1 where the firmware does not say
        cache=min(cache, default=None),
    )


def _last_level_cache(sysfs: Sysfs, cpu: int) -> frozenset[int]:
    caches = f"{_CPUS}/cpu{cpu}/cache"
    indexes = [f"{caches}/index{index}" for index in sysfs.numbers(caches, r"index(\d+)")]
    last = max(indexes, key=lambda index: sysfs.read(f"{index}/level", int) or 0, default=None)
    return (last and sysfs.cpus(f"{last}/shared_cpu_list", f"{last}/shared_cpu_map")) or frozenset()
