"""The names that the product writes into clusters. Stored objects and other programs rely on each of them."""

from collections.abc import Mapping

from nrt_operator.model.quantity import Amount, format_quantity, parse_quantity

GROUP = "topology.node.k8s.io"
KIND = "NodeResourceTopology"
PLURAL = "noderesourcetopologies"
VERSIONS = ("v1alpha2", "v1alpha1")
"""Best first."""

AGENT_MANAGER = "nrt-operator"
"""The agent's field manager: an object is ours if this one last wrote its zones."""
CONTROLLER_MANAGER = "nrt-operator-controller"
EXTENDER_MANAGER = "nrt-operator-extender"
CONTROLLER_LEASE = "nrt-operator-controller"
LEASE_LABEL = "nrt-operator.io/lease"
"""`controller` on the controller's Lease, and `agent` on each agent's, which has its node's name."""
PROBLEM_LABEL = "nrt-operator.io/problem"
REASONS_ANNOTATION = "nrt-operator.io/reasons"
WAKE_ANNOTATION = "nrt-operator.io/woken-at"
ATTRIBUTES_ANNOTATION = "nrt-operator.io/attributes"
LEASE_NAMESPACE_ANNOTATION = "nrt-operator.io/lease-namespace"
"""On an object: where its agent keeps its Lease."""
ACCOUNT_ANNOTATION = "nrt-operator.io/service-account"
"""On a Lease: its holder's ServiceAccount, as `namespace/name`."""
REQUEUE_ANNOTATION = "nrt-operator.io/requeued-at"
"""On a waiting pod. An update of a pod makes the scheduler try it again."""
ALIGNMENT_ANNOTATION = "nrt-operator.io/alignment"
GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
MIN_MEMBER_ANNOTATION = "nrt-operator.io/min-member"
ROUTED_ANNOTATION = "nrt-operator.io/routed"
"""On a pod that is meant for our scheduler: `true`, or `false` if that could not place pods when the pod was made."""
WOULD_REJECT = "node(s) would reject the pod"
MIGHT_REJECT = "node(s) might reject the pod"
GROUP_WAITS = "node(s) wait for the pod's group"
"""How the extender's reasons start in a pod's status. The scheduler puts a count in front of each."""
EXTENDER_REFUSALS = (WOULD_REJECT, MIGHT_REJECT, GROUP_WAITS, "no candidate node for preemption")
"""The last is what the scheduler writes when `preempt` has dropped all its nodes."""
FINGERPRINT_ANNOTATION = "topology.node.k8s.io/fingerprint"

# Attributes of the object.
POLICY = "topologyManagerPolicy"
SCOPE = "topologyManagerScope"
MAX_NUMA_NODES = "topologyManagerMaxNUMANodes"
TOPOLOGY_OPTIONS = "topologyManagerPolicyOptions"
CPU_POLICY = "cpuManagerPolicy"
CPU_OPTIONS = "cpuManagerPolicyOptions"
MEMORY_POLICY = "memoryManagerPolicy"
MEMORY_GROUPS_ENFORCED = "memoryGroupsEnforced"
POD_LEVEL_MANAGERS = "podLevelResourceManagers"
KUBELET_VERSION = "kubeletVersion"
EXCLUSIVE_CPUS = "exclusiveCpus"
EXCLUSIVE_MEMORY = "exclusiveMemory"
EXCLUSIVE_DEVICES = "exclusiveDevices"
NODE_FREE = "nodeFree"
CPU_CORES = "cpuCores"
CPU_SOCKETS = "cpuSockets"
RESERVED_CPUS = "reservedCpus"
FREE_CPUS = "freeCpus"
DEVICE_GROUPS = "deviceGroups"
UNLOCATED_DEVICES = "unlocatedDevices"
EXCLUDED_RESOURCES = "excludedResources"
UNREAD_STATE_FILES = "unreadStateFiles"
KUBELET_DOWN = "kubeletDown"
PARTIAL_PAGE_SIZES = "partialPageSizes"
COUNTED_PODS = "countedPods"
FINGERPRINT = "nodeTopologyPodsFingerprint"
FINGERPRINT_METHOD = "nodeTopologyPodsFingerprintMethod"
PLACEMENT_METADATA = "topology.node.k8s.io/numaplacement-metadata"

# Attributes of a zone.
PLACEHOLDER = "placeholder"
PUBLISHER = "publisher"
MEMORY_GROUP = "memoryGroup"
MEMORY_GROUP_FREE = "memoryGroupFree"
CPUSET = "cpuset"
PLACEMENT_VECTOR = "topology.node.k8s.io/numaplacement-vector"

DRA_PREFIX = "dra.nrt-operator.io/"
"""With a driver's name, the zone resource that counts its devices. No Node has such a resource."""


def is_memory(resource: str) -> bool:
    return resource == "memory" or resource.startswith("hugepages-")


def is_extended(resource: str) -> bool:
    """A device plugin can register no other name. That leaves out Koordinator's tiers, under kubernetes.io."""
    return "/" in resource and "kubernetes.io/" not in resource


def is_device(resource: str) -> bool:
    """Whether a zone's resource is a device plugin's, rather than one of our counts of DRA devices."""
    return is_extended(resource) and not resource.startswith(DRA_PREFIX)


def format_pairs(pairs: Mapping[str, object]) -> str:
    """An attribute that holds a mapping: `a=1,b=2`, sorted."""
    return ",".join(f"{name}={value}" for name, value in sorted(pairs.items()))


def parse_pairs(text: str) -> dict[str, str]:
    return {name: value for name, _, value in (pair.partition("=") for pair in text.split(",") if pair)}


def format_amounts(amounts: Mapping[str, Amount]) -> str:
    return format_pairs({name: format_quantity(amount, name) for name, amount in amounts.items()})


def parse_amounts(text: str) -> dict[str, Amount]:
    return {name: parse_quantity(value) for name, value in parse_pairs(text).items()}
