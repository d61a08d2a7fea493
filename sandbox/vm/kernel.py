"""What each NUMA zone holds according to the guest's kernel. This judges the agent, so it reads none of its sources."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from sandbox.api import Json
from sandbox.hardware import MIB
from sandbox.topology import quantity
from sandbox.vm.cluster import VmCluster
from sandbox.vm.guest import RESERVED_CPU, RESERVED_MEMORY_MIB

ZONES = "/sys/devices/system/node"
Figures = dict[str, tuple[float, ...]]
"""By zone and resource: capacity, allocatable and available. Under `costs`, the distance to each zone."""

# Only Guaranteed pods are directly under kubepods.slice. grep fails when there is none.
_READ = f"""
grep -H . {ZONES}/node*/{{cpulist,distance,hugepages/hugepages-2048kB/nr_hugepages}}
grep -H MemTotal {ZONES}/node*/meminfo
pods=/sys/fs/cgroup/kubepods.slice/kubepods-pod*
grep -sH . $pods/{{hugetlb.2MB.max,cri-*/{{cpuset.cpus,cpuset.mems,memory.max}}}} || true
"""


class Container(NamedTuple):
    """The cgroup of a container in a Guaranteed pod."""

    pod_uid: str
    cpus: set[int]
    memory_zones: set[int]
    memory: int
    hugepages: int
    """containerd leaves this limit to the pod's cgroup, so it is right for pods of one container."""


@dataclass(frozen=True)
class Kernel:
    """One reading of sysfs and the cgroups."""

    files: Mapping[str, str]

    @classmethod
    def read(cls, cluster: VmCluster) -> "Kernel":
        return cls(dict(line.split(":", 1) for line in cluster.ssh(_READ).splitlines()))

    def containers(self) -> list[Container]:
        # A pause container has no limit.
        limited = [path for path, text in self.files.items() if path.endswith("/memory.max") and text != "max"]
        return [self._container(PurePosixPath(path).parent) for path in limited]

    def figures(self) -> Figures:
        zones = range(len(self.files[f"{ZONES}/node0/distance"].split()))
        return {f"node-{zone} {name}": values for zone in zones for name, values in self._zone(zone).items()}

    def _container(self, cgroup: PurePosixPath) -> Container:
        return Container(
            cgroup.parent.stem.removeprefix("kubepods-pod").replace("_", "-"),
            _ids(self.files.get(f"{cgroup}/cpuset.cpus", "")),
            _ids(self.files.get(f"{cgroup}/cpuset.mems", "")),
            int(self.files[f"{cgroup}/memory.max"]),
            int(self.files.get(f"{cgroup.parent}/hugetlb.2MB.max", "0").replace("max", "0")),
        )

    def _zone(self, zone: int) -> Figures:
        folder, containers = f"{ZONES}/node{zone}", self.containers()
        cpus = _ids(self.files[f"{folder}/cpulist"])
        total = int(self.files[f"{folder}/meminfo"].split()[-2]) * 1024
        huge = int(self.files[f"{folder}/hugepages/hugepages-2048kB/nr_hugepages"]) * 2 * MIB
        plain = total - huge - (RESERVED_MEMORY_MIB * MIB if zone == 0 else 0)
        # The shared pool includes the reserved CPU.
        exclusive = {cpu for each in containers if RESERVED_CPU not in each.cpus for cpu in each.cpus}
        here = [each for each in containers if each.memory_zones == {zone}]
        return {
            "cpu": (len(cpus), len(cpus - {RESERVED_CPU}), len(cpus - {RESERVED_CPU} - exclusive)),
            "memory": (total, plain, plain - sum(each.memory for each in here)),
            "hugepages-2Mi": (huge, huge, huge - sum(each.hugepages for each in here)),
            "costs": tuple(map(int, self.files[f"{folder}/distance"].split())),
        }


def published_figures(topology: Json) -> Figures:
    """A NodeResourceTopology in the form of `Kernel.figures`."""
    figures: Figures = {}
    for zone in topology["zones"]:
        figures[f"{zone['name']} costs"] = tuple(cost["value"] for cost in zone["costs"])
        for resource in zone["resources"]:
            values = tuple(quantity(resource[field]) for field in ("capacity", "allocatable", "available"))
            if any(values):  # the guest has no pages of 1 GiB
                figures[f"{zone['name']} {resource['name']}"] = values
    return figures


def _ids(text: str) -> set[int]:
    ranges = [part.split("-") for part in text.split(",") if part]
    return {number for bounds in ranges for number in range(int(bounds[0]), int(bounds[-1]) + 1)}
