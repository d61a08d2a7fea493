"""How fragmented a node is: the largest pod that still fits, and the free capacity that no pod can use.

Both are computed for a Guaranteed pod with one container and whole CPUs, which is what the kubelet's managers align.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from nrt_operator.model.policies import STRICT_POLICIES, TopologyPolicy
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt.decoded import Decoded, DecodedZone
from nrt_operator.nrt.names import is_device, is_extended, is_memory

Amounts: TypeAlias = dict[str, Amount]

_BASICS = ("cpu", "memory")


@dataclass(frozen=True, slots=True)
class Fragmentation:
    """What a node's free capacity is worth to one pod."""

    largest: Amounts
    """The requests of the pod with the most CPUs, and then the most memory. Empty if none fits."""
    zones: tuple[int, ...]
    """The NUMA zones that this pod would get. Empty if no manager would tie it to zones."""
    stranded: Amounts
    """What is free, but lost to the way in which it is split among the zones."""


class _Candidate(NamedTuple):
    """The largest pod for one set of zones."""

    basics: list[Amount]
    """Its CPUs and memory, of those that the zones list."""
    zones: tuple[int, ...]
    memory_zones: tuple[int, ...]


def fragmentation_of(decoded: Decoded) -> Fragmentation | None:
    """Measures one node. None if its object gives no policy, or no NUMA zone with CPUs or memory."""
    node = _Node(decoded)
    if node.policy is None or not node.basics:
        return None
    fitting = [each for each in node.candidates() if min(each.basics) > 0] if node.free.get("pods", 1) > 0 else []
    if not fitting:
        return Fragmentation({}, (), node.stranded())
    best = max(fitting, key=lambda each: each.basics)
    zones, pod = best.zones, node.requests(best)
    largest = {name: amount for name, amount in pod.items() if amount > 0}
    return Fragmentation(largest, zones if node.aligned.intersection(largest) else (), node.stranded())


def _whole_cores(node: Decoded) -> tuple[int, Amount | float]:
    """What `full-pcpus-only` demands: a multiple of a core's threads, and no more than is free off reserved cores."""
    if not node.whole_cores_only or not node.cores:
        return 1, math.inf
    usable = (core for core in node.cores if node.reserved_cpus.isdisjoint(core))
    return sum(map(len, node.cores)) // len(node.cores), sum(cpu in node.free_cpus for core in usable for cpu in core)


class _Node:
    """An object's figures, by resource and zone."""

    def __init__(self, decoded: Decoded) -> None:
        self.policy = decoded.policy
        self.zones = decoded.zones
        self.free = decoded.node_free or {}
        self.available: dict[str, dict[int, Amount]] = {}
        self.allocatable: dict[str, dict[int, Amount]] = {}
        for numa_id, zone in self.zones.items():
            for name, figures in zone.resources.items():
                if figures.allocatable > 0:
                    self.available.setdefault(name, {})[numa_id] = max(figures.available, 0)
                    self.allocatable.setdefault(name, {})[numa_id] = figures.allocatable
        self.resources = [name for name in self.available if name == "cpu" or is_memory(name) or is_device(name)]
        self.aligned = set(filter(decoded.managers.pins, self.resources))
        self.basics = [name for name in _BASICS if name in self.available]
        self._whole_cores = _whole_cores(decoded)

    def candidates(self) -> Iterator[_Candidate]:
        if self.policy not in STRICT_POLICIES:
            yield from (self._candidate(tuple(self.zones), group) for group in self._memory_groups())
            return
        yield from (self._candidate((zone,), (zone,)) for zone in self.zones)
        if self.policy == TopologyPolicy.RESTRICTED:
            yield from self._spanning()

    def _candidate(self, zones: tuple[int, ...], memory_zones: tuple[int, ...]) -> _Candidate:
        basics = [self._most(name, memory_zones if name == "memory" else zones) for name in self.basics]
        return _Candidate(basics, zones, memory_zones)

    def requests(self, pod: _Candidate) -> Amounts:
        # Across zones, `restricted` refuses any further resource that would fit into fewer.
        resources = self.basics if self.policy == TopologyPolicy.RESTRICTED and len(pod.zones) > 1 else self.resources
        return {name: self._most(name, pod.memory_zones if is_memory(name) else pod.zones) for name in resources}

    def _most(self, name: str, zones: Iterable[int]) -> Amount:
        by_zone = self.available[name]
        if name not in self.aligned:
            return self.free.get(name, sum(by_zone.values()))
        parts = [by_zone.get(zone, 0) for zone in zones]
        if is_extended(name) and name not in self.free:
            return max(parts)  # a device on several zones counts in each
        most = min(sum(parts), self.free.get(name, sum(parts)))
        if name != "cpu":
            return most
        threads, limit = self._whole_cores
        return math.floor(min(most, limit)) // threads * threads

    def _memory_groups(self) -> Iterable[tuple[int, ...]]:
        """The sets of zones over which one pod's memory can be spread: each memory group, and all zones in none."""
        groups: dict[frozenset[int], list[int]] = {}
        for numa_id, zone in self.zones.items():
            groups.setdefault(zone.memory_group, []).append(numa_id)
        return map(tuple, groups.values())

    def _spanning(self) -> Iterator[_Candidate]:
        """`restricted` gives several zones only to a pod whose CPUs and memory each need that many."""
        binding = [name for name in self.basics if name in self.aligned]
        if not binding:
            return
        open_zones = [numa_id for numa_id, zone in self.zones.items() if not zone.memory_group]
        open_zones.sort(key=lambda zone: [self.available[name].get(zone, 0) for name in binding], reverse=True)
        bases = {name: sorted((_basis(zone, name) for zone in self.zones.values()), reverse=True) for name in binding}
        for count in range(2, len(open_zones) + 1):
            zones = tuple(sorted(open_zones[:count]))
            if all(self._most(name, zones) > sum(bases[name][: count - 1]) for name in binding):
                yield self._candidate(zones, zones)

    def stranded(self) -> Amounts:
        """What is free in zones that have run out of CPUs or memory, plus what the best zone would gain by packing."""
        if self.policy not in STRICT_POLICIES:
            return {}
        binding = [self.available[name] for name in self.basics if name in self.aligned]
        spent = {zone for by_zone in binding for zone, amount in by_zone.items() if not amount}
        usable = [zone for zone in self.zones if zone not in spent and all(zone in by_zone for by_zone in binding)]
        closed = [self.zones[zone].memory_group_free for zone in spent]
        stranded = {}
        for name in self.resources:
            if name in self.aligned:
                by_zone = self.available[name]
                lost = sum(by_zone.get(zone, 0) for zone in spent) + sum(free.get(name, 0) for free in closed)
                stranded[name] = self._stranded(name, lost, {zone: by_zone.get(zone, 0) for zone in usable})
        return {name: amount for name, amount in stranded.items() if amount > 0}

    def _stranded(self, name: str, lost: Amount, usable: Mapping[int, Amount]) -> Amount:
        best = max(usable.values(), default=0)
        if_packed = min(sum(usable.values()), max((self.allocatable[name].get(zone, 0) for zone in usable), default=0))
        return math.floor(min(lost + max(if_packed - best, 0), self.free.get(name, math.inf) - best))


def _basis(zone: DecodedZone, name: str) -> Amount:
    """What the resource's manager counts when it decides how many zones a request needs."""
    figures = zone.resources.get(name)
    return 0 if figures is None else figures.capacity if name == "cpu" else figures.allocatable
