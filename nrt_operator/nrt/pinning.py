"""Which of a container's requests the kubelet pins, that is, serves from particular CPUs, NUMA zones or devices."""

import math
from collections.abc import Collection
from typing import NamedTuple

from nrt_operator.model.pod import Container, Pod
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt.names import is_extended, is_memory


class Managers(NamedTuple):
    """Which of a kubelet's managers are on. The device manager always is."""

    cpu: bool = True
    memory: bool = True
    pod_level: bool = False
    """Whether those two attend to pods with pod-level resources."""

    def pins(self, resource: str) -> bool:
        """False for a resource whose manager is off, so that the zones do not show its use."""
        return self.cpu if resource == "cpu" else self.memory or not is_memory(resource)


ALL_MANAGERS = Managers()


def pinned_requests(pod: Pod, container: Container, managers: Managers = ALL_MANAGERS) -> dict[str, Amount]:
    """The container's exclusive CPUs, pinned memory and hugepages, and extended resources. None of them is 0."""
    return _pinned(container, managers, is_managed(pod, container, managers))


def is_managed(pod: Pod, container: Container, managers: Managers = ALL_MANAGERS) -> bool:
    """Whether the CPU and memory managers attend to the container's own requests."""
    if pod.qos_class != "Guaranteed":
        return False
    return not pod.has_pod_level_resources or (managers.pod_level and container.is_guaranteed)


def exclusive_cpus(request: Amount) -> int:
    """The CPUs that a request gets for itself: all of them if it is a whole number of CPUs, else none."""
    cpus, fraction = divmod(math.ceil(request * 1000), 1000)  # the kubelet counts in millicores
    return 0 if fraction else cpus


def pinned_containers(pod: Pod, devices: Collection[str], managers: Managers = ALL_MANAGERS) -> list[str]:
    """The long-running containers that the kubelet ties to a NUMA zone. `devices` are the resources that have zones."""
    return [each.name for each in pod.long_running_containers if _tied(pinned_requests(pod, each, managers), devices)]


def exclusive_to_scheduler(pod: Pod, devices: Collection[str], managers: Managers = ALL_MANAGERS) -> bool:
    """Whether the upstream scheduler plugin takes the pod to be pinned. It knows nothing of pod-level resources."""
    guaranteed = pod.qos_class == "Guaranteed"
    return any(_tied(_pinned(each, managers, guaranteed), devices) for each in pod.long_running_containers)


def _pinned(container: Container, managers: Managers, guaranteed: bool) -> dict[str, Amount]:
    pinned: dict[str, Amount] = {}
    for name, amount in container.resources.requested.items():
        if name == "cpu":
            amount = exclusive_cpus(amount)
        if amount and (
            is_extended(name) or (guaranteed and (name == "cpu" or is_memory(name)) and managers.pins(name))
        ):
            pinned[name] = amount
    return pinned


def _tied(pinned: Collection[str], devices: Collection[str]) -> bool:
    return any(name in devices or not is_extended(name) for name in pinned)
