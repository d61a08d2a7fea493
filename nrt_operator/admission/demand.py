"""What a pod asks of each of the kubelet's managers.

It follows `guaranteedCPUs`, `podGuaranteedCPUs`, `getPodRequestedResources` and `getPodDeviceRequest` of kubelet 1.34,
and for pod-level resources `AllocatePod` and `validatePodScopeResources` of kubelet 1.37.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nrt_operator.admission.node import NodeState
from nrt_operator.model.pod import Container, Pod
from nrt_operator.model.policies import TopologyPolicy, TopologyScope
from nrt_operator.model.quantity import Amount
from nrt_operator.model.versions import POD_LIMITS_DEFAULTED
from nrt_operator.nrt.names import is_extended, is_memory
from nrt_operator.nrt.pinning import ALL_MANAGERS, Managers, exclusive_cpus, is_managed


class Request(NamedTuple):
    """What one container, or under the pod scope all together, asks of the managers that are on."""

    name: str
    long_running: bool
    """False for an init container that ends, whose resources the later containers may reuse."""
    cpus: int
    memory: Mapping[str, int]
    devices: Mapping[str, int]
    split_byte: bool
    """Its pinned memory is no whole number of bytes, as 1.1Gi is not."""


@dataclass(frozen=True)
class Demand:
    """All that admission needs to know of a pod."""

    containers: tuple[Request, ...]
    """In the order of admission."""
    whole: Request
    totals: Mapping[str, Amount]
    by_scope: Mapping[TopologyScope, "Demand"] = field(default_factory=dict)
    """What the pod asks instead of a kubelet that has pod-level resource managers."""
    used_up: tuple[str, ...] = ()
    """The resources of a pod-level budget of which nothing is left for the containers that share it."""
    by_scope_from: int = 0
    """The first minor version for which `by_scope` holds. Earlier ones do not make the pod Guaranteed."""
    shares_budget: bool = False
    """Each container is admitted on its own, and some pin no memory of the pod-level budget."""
    must_align: bool = False
    """An admission counts only if it puts all that the pod pins into the fewest zones."""

    @classmethod
    def of(cls, pod: Pod) -> "Demand":
        demand = _by_container(pod, ALL_MANAGERS)
        if not pod.has_pod_level_resources or (defaulted := pod.with_default_limits()).qos_class != "Guaranteed":
            return demand
        own = _by_container(defaulted, Managers(pod_level=True))
        by_scope = {
            TopologyScope.CONTAINER: replace(own, shares_budget=not all(each.memory for each in own.containers)),
            TopologyScope.POD: _with_budget(defaulted, own),
        }
        since = 0 if pod.qos_class == "Guaranteed" else POD_LIMITS_DEFAULTED
        return replace(demand, by_scope=by_scope, by_scope_from=since)

    def aligned(self, must_align: bool) -> "Demand":
        if must_align == self.must_align:
            return self
        by_scope = {scope: each.aligned(must_align) for scope, each in self.by_scope.items()}
        return replace(self, must_align=must_align, by_scope=by_scope)

    def on(self, node: NodeState) -> "Demand":
        """The demand as this node's kubelet reads it."""
        if not (self.by_scope and node.pod_level_managers) or (node.kubelet_minor or 0) < self.by_scope_from:
            return self
        as_whole = node.scope == TopologyScope.POD and node.policy != TopologyPolicy.NONE
        return self.by_scope[TopologyScope.POD if as_whole else TopologyScope.CONTAINER]

    @property
    def may_pin(self) -> bool:
        """Whether some kubelet would pin something for the pod."""
        return bool(self.by_scope) or any(each.cpus or each.memory or each.devices for each in self.containers)

    def pins_on(self, node: NodeState) -> bool:
        """Whether any manager that is on in this node would take part in the pod's admission."""
        return any(
            (node.cpus and each.cpus)
            or (node.memory and each.memory)
            or not node.devices.keys().isdisjoint(each.devices)
            or not node.missing.excluded.isdisjoint((*each.devices, *each.memory, *(["cpu"] if each.cpus else ())))
            for each in self.on(node).containers
        )

    def without(self, resources: Collection[str]) -> "Demand":
        """The demand less these resources, which something other than the kubelet's managers serves."""
        totals = {name: amount for name, amount in self.totals.items() if name not in resources}
        by_scope = {scope: each.without(resources) for scope, each in self.by_scope.items()}
        *containers, whole = (
            each._replace(devices={name: count for name, count in each.devices.items() if name not in resources})
            for each in (*self.containers, self.whole)
        )
        return replace(self, containers=tuple(containers), whole=whole, totals=totals, by_scope=by_scope)


def _by_container(pod: Pod, managers: Managers) -> Demand:
    inits = [_request(container, container.is_sidecar, pod, managers) for container in pod.init_containers]
    apps = [_request(container, True, pod, managers) for container in pod.containers]
    containers = (*inits, *apps)
    # The memory manager overlooks a type of memory that only init containers ask for.
    in_apps = {name for app in apps for name in app.memory}
    memory = {name: size for name, size in _peak(containers, lambda each: each.memory).items() if name in in_apps}
    cpus = _peak(containers, lambda each: {"cpu": each.cpus}).get("cpu", 0)
    devices = _peak(containers, lambda each: each.devices)
    whole = Request("", True, cpus, memory, devices, any(each.split_byte for each in containers))
    return Demand(containers, whole, {name: amount for name, amount in pod.total_requests.items() if amount})


def _with_budget(pod: Pod, own: Demand) -> Demand:
    """The managers take the whole budget at once. The first long-running container stands for it here."""
    requests = pod.pod_requests
    cpus = exclusive_cpus(requests.get("cpu", 0))
    memory = {name: math.ceil(size) for name, size in requests.items() if is_memory(name) and size}
    if requests.get("memory", 0).denominator != 1:  # the memory manager then leaves the pod alone
        memory = {}
    containers = [each._replace(cpus=0, memory={}, split_byte=False) for each in own.containers]
    first = next(index for index, each in enumerate(containers) if each.long_running)
    containers[first] = containers[first]._replace(cpus=cpus, memory=memory)
    used_up = [
        *_used_up({"cpu": cpus} if cpus else {}, own.containers, lambda each: {"cpu": each.cpus} if each.cpus else {}),
        *_used_up(memory, own.containers, lambda each: each.memory),
    ]
    whole = own.whole._replace(cpus=cpus, memory=memory, split_byte=False)
    return Demand(tuple(containers), whole, own.totals, used_up=tuple(used_up))


def _used_up(
    budget: Mapping[str, int], containers: Sequence[Request], part: Callable[[Request], Mapping[str, int]]
) -> list[str]:
    taken: Counter[str] = Counter()
    before_sharing: Counter[str] = Counter()
    for container in containers:
        if container.long_running:
            taken.update(part(container))
        elif not part(container):
            before_sharing = taken.copy()
    if any(each.long_running and not part(each) for each in containers):
        before_sharing = taken
    return [name for name, amount in budget.items() if before_sharing[name] >= amount]


def _request(container: Container, long_running: bool, pod: Pod, managers: Managers) -> Request:
    requested = container.resources.requested if is_managed(pod, container, managers) else {}
    # The managers give hints even for a request of 0, so those are kept.
    memory = {name: math.ceil(size) for name, size in requested.items() if is_memory(name)}
    devices = {name: math.ceil(count) for name, count in container.resources.limits.items() if is_extended(name)}
    split_byte = requested.get("memory", 0).denominator != 1
    return Request(container.name, long_running, exclusive_cpus(requested.get("cpu", 0)), memory, devices, split_byte)


def _peak(containers: Sequence[Request], part: Callable[[Request], Mapping[str, int]]) -> dict[str, int]:
    running: Counter[str] = Counter()
    peak: dict[str, int] = {}
    for container in containers:
        for name, amount in part(container).items():
            peak[name] = max(peak.get(name, 0), running[name] + amount)
        if container.long_running:
            running.update(part(container))
    return peak
