"""Which of a node's pods its object does not count yet."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime

from nrt_operator.accounting.attributes import NO_SUCH_POD
from nrt_operator.admission.demand import Demand
from nrt_operator.admission.node import NodeState
from nrt_operator.nrt.counted_pods import CountedPods
from nrt_operator.nrt.fingerprint import fingerprint
from nrt_operator.scheduling.pod_info import PodInfo

LONGEST_POLL = 90.0
"""NFD and RTE read the kubelet once a minute unless they are told otherwise."""


def pins_on(node: NodeState, demand: Demand) -> bool:
    """Whether any manager that is on in this node would take part in the pod's admission."""
    return any(
        (node.cpus and each.cpus)
        or (node.memory and each.memory)
        or not node.devices.keys().isdisjoint(each.devices)
        or not node.missing.excluded.isdisjoint((*each.devices, *each.memory, *(["cpu"] if each.cpus else ())))
        for each in demand.on(node).containers
    )


def unreported_pods(
    node: NodeState, counted: CountedPods | None, published: str | None, pods: Collection[PodInfo], now: float
) -> list[PodInfo]:
    """The pods that pin something on the node which its figures may still show as free.

    `pods` are all that are bound there, `published` is the object's fingerprint, and `now` is the Unix time.
    """
    pinning = [pod for pod in pods if pod.may_pin and not pod.finished and pins_on(node, pod.demand)]
    if counted is not None:
        return [pod for pod in pinning if not ((entry := counted.get(pod.uid)) and entry.admitted)]
    # The object does not say. A pod counts if the fingerprint includes it, or if any publisher has had time to see it.
    recent = [pod for pod in pinning if not started_before(pod, now - LONGEST_POLL)]
    included = _fingerprinted(published, pods) if recent and published else ()
    return [pod for pod in recent if not (pod.started_at and pod.uid in included)]


def started_before(pod: PodInfo, moment: float) -> bool:
    """`moment` is a Unix time."""
    with suppress(ValueError):
        return datetime.fromisoformat(pod.started_at or "").timestamp() < moment
    return False


def _fingerprinted(published: str, pods: Collection[PodInfo]) -> set[str]:
    for chosen in _selections(pods):
        if any(fingerprint([*(pod.key for pod in chosen), *more]) == published for more in ((), (NO_SUCH_POD,))):
            return {pod.uid for pod in chosen}
    return set()


def _selections(pods: Collection[PodInfo]) -> Iterator[list[PodInfo]]:
    """The sets of pods over which our agent, NFD and RTE take their fingerprints."""
    yield [pod for pod in pods if pod.phase != "Pending"]
    yield [pod for pod in pods if pod.phase == "Running"]
    yield [pod for pod in pods if not pod.finished]
    yield list(pods)
    yield [pod for pod in pods if pod.may_pin and not pod.finished]
