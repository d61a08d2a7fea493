"""The policies of the kubelet's resource managers, spelled as in a KubeletConfiguration."""

from enum import StrEnum


class TopologyPolicy(StrEnum):
    """How closely the topology manager aligns what the other managers hand out."""

    NONE = "none"
    BEST_EFFORT = "best-effort"
    RESTRICTED = "restricted"
    SINGLE_NUMA_NODE = "single-numa-node"


STRICT_POLICIES = (TopologyPolicy.SINGLE_NUMA_NODE, TopologyPolicy.RESTRICTED)
"""Those under which the kubelet rejects a pod that it cannot align."""


class TopologyScope(StrEnum):
    """Whether the topology manager aligns each container by itself, or all of a pod's together."""

    CONTAINER = "container"
    POD = "pod"


class CpuPolicy(StrEnum):
    """Whether the CPU manager gives containers CPUs of their own."""

    NONE = "none"
    STATIC = "static"


class MemoryPolicy(StrEnum):
    """Whether the memory manager ties containers' memory to NUMA zones."""

    NONE = "None"
    STATIC = "Static"


FULL_PCPUS_ONLY = "full-pcpus-only"
PREFER_CLOSEST_NUMA_NODES = "prefer-closest-numa-nodes"
MAX_ALLOWABLE_NUMA_NODES = "max-allowable-numa-nodes"
STRICT_CPU_RESERVATION = "strict-cpu-reservation"
ALIGN_BY_SOCKET = "align-by-socket"
ACROSS_NUMA = "distribute-cpus-across-numa"
ACROSS_CORES = "distribute-cpus-across-cores"
BY_UNCORE_CACHE = "prefer-align-cpus-by-uncorecache"

CPU_OPTIONS = (FULL_PCPUS_ONLY, STRICT_CPU_RESERVATION, ALIGN_BY_SOCKET, ACROSS_NUMA, ACROSS_CORES, BY_UNCORE_CACHE)
TOPOLOGY_OPTIONS = (PREFER_CLOSEST_NUMA_NODES, MAX_ALLOWABLE_NUMA_NODES)
"""These two lists have all the policy options of the newest kubelet that we know."""

MOST_SEARCHED_ZONES = 20
"""The kubelet tries every subset of the NUMA zones, empty ones included. With more zones than this it stalls."""
