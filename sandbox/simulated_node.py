"""A stand-in for a kubelet and its agent, for where real ones would be too many or too slow."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from nrt_operator.admission.demand import Demand
from nrt_operator.admission.kubelet import Outcome, possible_outcomes
from nrt_operator.admission.masks import Mask, members
from nrt_operator.admission.memory import Memory
from nrt_operator.admission.node import NodeState
from nrt_operator.admission.reading import read_state
from nrt_operator.model.kubelet import MemoryBlock
from nrt_operator.model.pod import Pod
from nrt_operator.model.quantity import Amount
from nrt_operator.nrt.attributes import COUNTED_PODS
from nrt_operator.nrt.counted_pods import CountedPod, CountedPods, HeldDevices, Holding, pod_hash
from nrt_operator.nrt.topology import Topology
from nrt_operator.scheduling.templates.figures import with_state
from sandbox.api import Json


class _Taken(NamedTuple):
    """What one pod, or its init containers, took from the node."""

    cpus: int = 0
    memory: tuple[tuple[str, int, int, Mask], ...] = ()
    """The resource, the zone, the size, and the zone's memory group."""
    devices: tuple[tuple[str, Mask, int], ...] = ()
    totals: Mapping[str, Amount] = {}


class SimulatedNode:
    """Admits pods by our `admission/`, which real kubelets check. It keeps its own books, apart from `scheduling/`."""

    def __init__(self, name: str, idle: Topology) -> None:
        self.name, self._idle, self._empty = name, idle, read_state(idle)
        self.taken: dict[tuple[str, bool], _Taken] = {}
        """By the pod's UID, and by whether it outlasts the init containers."""

    def state(self, without: Collection[tuple[str, bool]] = ()) -> NodeState:
        """The state of the managers, as if these entries of `taken` had been given back."""
        node, held = self._empty, [each for key, each in self.taken.items() if key not in without]
        cpus = node.cpus and node.cpus._replace(free=node.cpus.free & ~sum(each.cpus for each in held))
        devices = dict(node.devices)
        for name, place, count in (entry for each in held for entry in each.devices):
            devices[name] = devices[name].with_more(place, 0, -count)
        memory = node.memory
        if memory:
            free, groups = {name: list(row) for name, row in memory.free.items()}, list(memory.groups)
            for name, zone, size, group in (entry for each in held for entry in each.memory):
                free[name][zone] -= size
                groups[zone] = group
            memory = memory._replace(free={name: tuple(row) for name, row in free.items()}, groups=tuple(groups))
        totals = {name: all - sum(each.totals.get(name, 0) for each in held) for name, all in node.totals.items()}
        return node._replace(cpus=cpus, memory=memory, devices=devices, totals=totals)

    def admit(self, manifest: Json, pick: int = 0) -> bool:
        """`pick` chooses among the ways in which the kubelet may take devices."""
        demand, before = Demand.of(Pod.parse(manifest, "pod")), self.state()
        outcomes = possible_outcomes(before, demand)
        if not isinstance(outcome := outcomes[pick % len(outcomes)], Outcome):
            return False
        uid, after = manifest["metadata"]["uid"], outcome.node
        lasting: tuple[tuple[str, int, int, Mask], ...] = ()
        if before.memory and after.memory:
            # What the init containers give back must not exceed what this pod took from a zone.
            capped = after.memory._replace(allocatable=before.memory.free)
            settled = capped.after_init(before.memory.groups, outcome.long_running_memory)
            lasting = tuple(_memory_between(before.memory, settled))
            if of_init := tuple(_memory_between(settled, after.memory)):
                self.taken[uid, False] = _Taken(memory=of_init)
        devices = tuple(
            (name, place, had - has)
            for name, pool in before.devices.items()
            for place, had, has in zip(pool.places, pool.free, after.devices[name].free, strict=True)
            if had > has
        )
        cpus = before.cpus.free ^ after.cpus.free if before.cpus and after.cpus else 0
        self.taken[uid, True] = _Taken(cpus, lasting, devices, demand.totals)
        return True

    def end_init_containers(self, uid: str) -> None:
        self.taken.pop((uid, False), None)

    def remove(self, uid: str) -> None:
        self.end_init_containers(uid)
        self.taken.pop((uid, True), None)

    @property
    def topology(self) -> Topology:
        holdings: dict[str, list[Holding]] = {}
        for (uid, lasting), taken in self.taken.items():
            holdings.setdefault(pod_hash(uid), []).extend(_holdings(taken, lasting))
        counted = CountedPods({key: CountedPod(True, tuple(held)) for key, held in holdings.items()})
        drafted = with_state(self._idle, self.name, self.state())
        return drafted.model_copy(update={"attributes": drafted.attributes | COUNTED_PODS.entry(counted)})


def _memory_between(before: Memory, after: Memory) -> Iterator[tuple[str, int, int, Mask]]:
    for name, row in before.free.items():
        taken = [had - has for had, has in zip(row, after.free[name], strict=True)]
        groups = {after.groups[zone] or 1 << zone for zone, size in enumerate(taken) if size}
        yield from ((name, zone, taken[zone], group) for group in sorted(groups) for zone in members(group))


def _holdings(taken: _Taken, lasting: bool) -> Iterator[Holding]:
    sizes: dict[tuple[str, Mask], int] = {}
    for name, _, size, group in taken.memory:
        sizes[name, group] = sizes.get((name, group), 0) + size
    memory = tuple(MemoryBlock(name, size, tuple(members(group))) for (name, group), size in sizes.items())
    devices = tuple(HeldDevices(name, tuple(members(place)), count) for name, place, count in taken.devices)
    if taken.cpus or memory or devices:
        yield Holding("app0" if lasting else "init0", lasting, frozenset(members(taken.cpus)), memory, devices)
