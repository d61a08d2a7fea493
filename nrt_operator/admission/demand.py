"""What a pod asks of each of the kubelet's managers.

It follows `guaranteedCPUs`, `podGuaranteedCPUs`, `getPodRequestedResources` and `getPodDeviceRequest` of kubelet 1.34.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nrt_operator.model.pod import Container, Pod
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt.names import is_extended, is_memory
from nrt_operator.nrt.pinning import has_pinned_cpus_or_memory, pinned_requests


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

    @classmethod
    def of(cls, pod: Pod) -> "Demand":
        inits = [_request(container, container.is_sidecar, pod) for container in pod.init_containers]
        apps = [_request(container, True, pod) for container in pod.containers]
        containers = (*inits, *apps)
        # The memory manager overlooks a type of memory that only init containers ask for.
        in_apps = {name for app in apps for name in app.memory}
        memory = {name: size for name, size in _peak(containers, lambda each: each.memory).items() if name in in_apps}
        cpus = _peak(containers, lambda each: {"cpu": each.cpus}).get("cpu", 0)
        devices = _peak(containers, lambda each: each.devices)
        whole = Request("", True, cpus, memory, devices, any(each.split_byte for each in containers))
        totals = {name: amount for name, amount in pod.total_requests.items() if amount}
        return cls(containers, whole, totals)


def _request(container: Container, long_running: bool, pod: Pod) -> Request:
    requested = container.resources.requested if has_pinned_cpus_or_memory(pod) else {}
    cpus = int(pinned_requests(pod, container).get("cpu", 0))
    # The managers give hints even for a request of 0, so those are kept.
    memory = {name: math.ceil(size) for name, size in requested.items() if is_memory(name)}
    devices = {name: math.ceil(count) for name, count in container.resources.limits.items() if is_extended(name)}
    split_byte = requested.get("memory", 0).denominator != 1
    return Request(container.name, long_running, cpus, memory, devices, split_byte)


def _peak(containers: Sequence[Request], part: Callable[[Request], Mapping[str, int]]) -> dict[str, int]:
    running: Counter[str] = Counter()
    peak: dict[str, int] = {}
    for container in containers:
        for name, amount in part(container).items():
            peak[name] = max(peak.get(name, 0), running[name] + amount)
        if container.long_running:
            running.update(part(container))
    return peak
