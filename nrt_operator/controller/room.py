"""Whether the topology plugin's filter might pass a pod, given an up-to-date object."""

import sys
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from nrt_operator.model.pod import Pod
from nrt_operator.model.policies import TopologyPolicy, TopologyScope
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt import names
from nrt_operator.nrt.attributes import NODE_FREE
from nrt_operator.nrt.topology import LEGACY_POLICIES, NUMA_ZONE_TYPE
from nrt_operator.validation.outline import Outline

Requests = tuple[tuple[str, Amount], ...]


class Room(NamedTuple):
    zones: tuple[Mapping[str, Amount], ...]
    """What is available in each zone by rising id, or in all together where a container may span them."""
    pod_scope: bool
    offered: frozenset[str] | None
    """The Node's resources, if the object says."""


class PluginRequests(NamedTuple):
    """The requests that the plugin holds against a zone."""

    init_containers: tuple[Requests, ...]
    containers: tuple[Requests, ...]
    whole_pod: Requests


def room_of(outline: Outline, writer: str | None) -> Room:
    zones = [
        {sys.intern(resource.name): resource.figures.get("available", 0) for resource in zone.resources}
        for zone in sorted(outline.zones, key=lambda zone: (len(zone.name), zone.name))
        if zone.type == NUMA_ZONE_TYPE
    ]
    policy, scope = LEGACY_POLICIES.get(str(outline.policies[0]) if outline.policies else "", (None, None))
    if outline.attributes.get(names.POLICY, policy) != TopologyPolicy.SINGLE_NUMA_NODE:
        total: Counter[str] = Counter()
        for zone in zones:
            total.update(zone)
        zones = [dict(total)]
    free = NODE_FREE.get(outline.attributes) if writer == names.AGENT_MANAGER else None
    offered = _shared(frozenset(free)) if free else None
    return Room(tuple(zones), outline.attributes.get(names.SCOPE, scope) == TopologyScope.POD, offered)


@lru_cache(maxsize=256)
def _shared(resources: frozenset[str]) -> frozenset[str]:
    """One copy for all nodes of a kind."""
    return resources


def plugin_requests(pod: Pod) -> PluginRequests:
    guaranteed = pod.qos_class == "Guaranteed"

    def held(requests: Mapping[str, Amount]) -> Requests:
        return tuple((name, amount) for name, amount in requests.items() if amount and (guaranteed or "/" in name))

    whole: Counter[str] = Counter()
    for container in pod.containers:
        whole.update(container.resources.requested)
    for container in pod.init_containers:
        whole |= Counter(container.resources.requested)
    whole.update(pod.overhead)
    return PluginRequests(
        tuple(held(container.resources.requested) for container in pod.init_containers),
        tuple(held(container.resources.requested) for container in pod.containers),
        held(whole),
    )


def may_fit(pod: PluginRequests, room: Room) -> bool:
    """False only if the pod surely does not fit. A resource that no zone lists need only be on the Node."""
    listed = {name for zone in room.zones for name in zone}
    if room.offered and any(name not in listed and name not in room.offered for name, _ in pod.whole_pod):
        return False
    zones = [dict(zone) for zone in room.zones]

    def first_zone(requests: Requests) -> dict[str, Amount] | None:
        bound = [(name, amount) for name, amount in requests if name in listed]
        return next((zone for zone in zones if all(amount <= zone.get(name, 0) for name, amount in bound)), None)

    if room.pod_scope:
        return first_zone(pod.whole_pod) is not None
    if any(first_zone(requests) is None for requests in pod.init_containers):
        return False
    for requests in pod.containers:
        if (zone := first_zone(requests)) is None:
            return False
        zone.update({name: zone[name] - amount for name, amount in requests if name in zone})
    return True
