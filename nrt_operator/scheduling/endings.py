"""Whether an admission holds, whichever of a node's terminating pods and init containers end first.

More room can get a pod rejected, because its first container may then take the zone that its second needs. Trying every
subset of the endings would take too long. So the search takes a range of subsets, proves the whole range from its two
ends where it can, and splits it where it cannot.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from heapq import nlargest

from nrt_operator.admission.demand import Demand, Request
from nrt_operator.admission.kubelet import preferred_zones, single_zones
from nrt_operator.admission.masks import Mask, members
from nrt_operator.admission.node import NodeState
from nrt_operator.admission.release import released
from nrt_operator.admission.verdict import Verdict
from nrt_operator.model.policies import STRICT_POLICIES, TopologyPolicy, TopologyScope
from nrt_operator.model.versions import DEVICE_HINTS_SKIP_EMPTY_ZONES
from nrt_operator.nrt.counted_pods import Holding
from nrt_operator.nrt.topology import zone_name
from nrt_operator.scheduling.usage import Usage, judge_managers

MOST_CONTAINERS_REPLAYED = 320
"""For one pod on one node. A pod of four containers is replayed on up to 80 states."""
_MIGHT_NOT_FIT = Verdict(False, "it fits now, but might not when a terminating pod or an init container there ends")
_TOO_MANY = Verdict.unknown("it depends on the order in which many pods or init containers there end")
_NOT_SAID = Verdict.unknown("a pod there is terminating, and the object does not say what it holds")

Ending = Sequence[Holding]
"""What is given back at one time."""
Counts = tuple[int, ...]
"""How many endings of each kind have happened."""


def objection(usage: Usage, demand: Demand) -> Verdict | None:
    """For a pod that the node admits now: why it might not after some endings, or None if it always would."""
    has_init_containers = "|^" in (usage.counted_text or "")
    demand = demand.on(usage.state)
    if not (usage.ending or has_init_containers) or _gains_by_room(usage.state, demand):
        return None
    if (holdings := usage.holdings()) is None or usage.without(usage.ending) is None:
        return _NOT_SAID
    endings: list[Ending] = []
    staying: list[Ending] = []
    for key, held in holdings.items():
        # The kubelet takes back an init container's memory, and keeps its CPUs and devices for as long as the pod.
        endings.append([Holding(each.container, memory=each.memory) for each in held if not each.long_running])
        rest = [each if each.long_running else each._replace(memory=()) for each in held]
        (endings if key in usage.ending else staying).append(rest)
    return _search(usage.state, demand, _by_kind(usage.state, demand, endings), staying)


def _search(state: NodeState, demand: Demand, kinds: list[list[Ending]], staying: list[Ending]) -> Verdict | None:
    @cache
    def after(counts: Counts) -> NodeState:
        gone = [each for kind, count in zip(kinds, counts, strict=True) for each in kind[:count]]
        left = [each for kind, count in zip(kinds, counts, strict=True) for each in kind[count:]]
        return released(state, gone, [*staying, *left]) or state

    none = (0,) * len(kinds)
    admitted, ranges = {none}, [(none, tuple(map(len, kinds)))]
    while ranges:
        fewest, most = ranges.pop()
        if fewest not in admitted:
            if len(admitted) * len(demand.containers) >= MOST_CONTAINERS_REPLAYED:
                return _TOO_MANY
            if not judge_managers(after(fewest), demand).admitted:
                return _MIGHT_NOT_FIT
            admitted.add(fewest)
        if fewest == most or _gains_by_room(after(fewest), demand) or _placed_alike(after(fewest), after(most), demand):
            continue
        widest = max(range(len(kinds)), key=lambda kind: most[kind] - fewest[kind])
        middle = (fewest[widest] + most[widest]) // 2
        ranges.append((fewest, (*most[:widest], middle, *most[widest + 1 :])))
        ranges.append(((*fewest[:widest], middle + 1, *fewest[widest + 1 :]), most))
    return None


def _by_kind(state: NodeState, demand: Demand, endings: Sequence[Ending]) -> list[list[Ending]]:
    """Groups the endings that make the same difference to the pod, and leaves out those that make none."""
    kinds: dict[tuple[Hashable, ...], list[Ending]] = {}
    merged: dict[tuple[Hashable, ...], Ending] = {}
    whole = _sum(demand.containers)
    for ending in endings:
        if amounts := tuple(_amounts_freed(state, demand, whole, ending)):
            kinds.setdefault((*amounts, *_memory_zones(whole, ending)), []).append(ending)
        elif zones := _memory_zones(whole, ending):  # only the last of these matters, since it ends a memory group
            merged[zones] = [*merged.get(zones, ()), *ending]
    return [*kinds.values(), *([ending] for ending in merged.values())]


def _amounts_freed(state: NodeState, demand: Demand, whole: Request, ending: Ending) -> Iterator[Hashable]:
    for holding in ending:
        if state.cpus and whole.cpus and holding.cpus:
            # Which CPUs are free decides how a wide container is split, and so what is left for the next.
            ids_matter = sum(bool(each.cpus) for each in demand.containers) > 1
            yield holding.cpus if ids_matter else state.cpus.layout.counts(sum(1 << cpu for cpu in holding.cpus))
        yield from (each for each in holding.devices if each.resource in whole.devices)
        for block in holding.memory if state.memory else ():
            assert state.memory
            free = dict(zip(state.zones, state.memory.row(state.memory.free, block.resource), strict=True))
            if any(free.get(zone_name(zone), 0) < whole.memory.get(block.resource, 0) for zone in block.zones):
                yield block


def _memory_zones(whole: Request, ending: Ending) -> tuple[Hashable, ...]:
    return tuple(sorted({block.zones for holding in ending for block in holding.memory})) if whole.memory else ()


def _sum(containers: Sequence[Request]) -> Request:
    memory: Counter[str] = Counter()
    devices: Counter[str] = Counter()
    for each in containers:
        memory.update(each.memory)
        devices.update(each.devices)
    return Request("", True, sum(each.cpus for each in containers), memory, devices, False)


def _aligning(state: NodeState) -> NodeState:
    """The managers whose choice of zones can get a pod rejected. Under the policy `none`, that is memory alone."""
    if state.policy != TopologyPolicy.NONE:
        return state
    return state._replace(cpus=None, devices={}, scope=TopologyScope.CONTAINER)


def _has_ties(state: NodeState, demand: Demand) -> bool:
    """Whether an init container's CPUs or devices tie the next container to its zone."""
    return any(
        (state.cpus and each.cpus) or not state.devices.keys().isdisjoint(each.devices)
        for each in demand.containers
        if not each.long_running
    )


def _reuse_decides(state: NodeState, demand: Demand) -> bool:
    """`full-pcpus-only` counts only free CPUs, so it can matter whether a container takes over an init container's."""
    if not (
        state.cpus and state.cpus.whole_cores and any(each.cpus and not each.long_running for each in demand.containers)
    ):
        return False
    return (state.cpus.free & ~state.cpus.layout.reserved_cores).bit_count() < _sum(demand.containers).cpus


def _gains_by_room(state: NodeState, demand: Demand) -> bool:
    """Whether a pod that this state admits is surely admitted with any more room too."""
    if _reuse_decides(state, demand):
        return False
    if demand.must_align:  # with more room, its first container may go to a zone that the next does not get
        is_placed_whole = state.scope == TopologyScope.POD or len(demand.containers) == 1
        return is_placed_whole and state.policy != TopologyPolicy.NONE and bool(preferred_zones(state, demand.whole))
    if state.policy not in STRICT_POLICIES and not (state.memory and any(each.memory for each in demand.containers)):
        return True
    if state.policy == TopologyPolicy.NONE and len(demand.containers) == 1:
        return True
    if state.policy not in STRICT_POLICIES and _memory_fits_any_mask(state, demand):
        return True
    state, whole = _aligning(state), _sum(demand.containers)
    if whole.memory.keys() != demand.whole.memory.keys():
        return False  # the kubelet overlooks a type of memory that only init containers ask for
    if state.scope == TopologyScope.POD or len(demand.containers) == 1:
        return bool(preferred_zones(state, demand.whole))
    if _has_ties(state, demand):
        return _fits_wherever_it_starts(state, demand)
    # Wherever the first containers go, a zone that could hold them all still has room for the next.
    return bool(single_zones(state, whole))


def _memory_fits_any_mask(state: NodeState, demand: Demand) -> bool:
    """Under `best-effort`, memory follows a part of a mask that its manager has offered.

    That fails only if the part lacks the memory, or is two or more zones of a still wider memory group.
    """
    whole, zones = _sum(demand.containers), len(state.zones)
    assert state.memory
    is_ample = all(min(state.memory.row(state.memory.free, name)) >= size for name, size in whole.memory.items())
    pools = [(pool, whole.devices[name]) for name, pool in state.devices.items() if name in whole.devices]
    # Newer device managers leave zones out, so that their masks may have nothing in common with the others.
    may_disagree = pools and (state.kubelet_minor or 0) >= DEVICE_HINTS_SKIP_EMPTY_ZONES
    if not is_ample or may_disagree or any(group.bit_count() > 2 for group in state.memory.groups):
        return False
    if zones <= 2 or len(demand.containers) == 1:
        return True
    needs = [(pool.by_zone(pool.free, zones), count) for pool, count in pools]
    needs += [(state.cpus.layout.counts(state.cpus.free), whole.cpus)] if state.cpus else []
    return not _has_ties(state, demand) and all(sum(nlargest(2, free)) >= need for free, need in needs)


def _fits_wherever_it_starts(state: NodeState, demand: Demand) -> bool:
    """Whether each zone that the first init container may get has what the pod needs beyond that container's share."""
    first, peak, lasting = demand.containers[0], demand.whole, [each.long_running for each in demand.containers]
    if not (state.cpus and all(each.cpus for each in demand.containers) and lasting == sorted(lasting)):
        return False
    more = peak._replace(
        cpus=peak.cpus if peak.cpus > first.cpus else 0,
        memory={name: size for name, size in peak.memory.items() if size > first.memory.get(name, -1)},
        devices={name: count for name, count in peak.devices.items() if count > first.devices.get(name, -1)},
    )
    fitting = single_zones(state, first)
    # The kubelet takes the lowest zone that fits, so more room can only move it to a lower one.
    return bool(fitting) and not (fitting ^ (fitting - 1)) & ~single_zones(state, more)


def _placed_alike(least: NodeState, most: NodeState, demand: Demand) -> bool:
    """Whether each container gets the same single zone at both ends of a range of room, and so in between."""
    if demand.must_align and least.policy == TopologyPolicy.NONE:
        return False
    placed = None if _reuse_decides(least, demand) else _single_zones(least, demand)
    if placed is None or (_has_ties(_aligning(least), demand) and len(set(placed) - {0}) > 1):
        return False
    return placed == _single_zones(most, demand)


def _single_zones(state: NodeState, demand: Demand) -> tuple[Mask, ...] | None:
    outcome = judge_managers(_aligning(state)._replace(policy=TopologyPolicy.SINGLE_NUMA_NODE), demand).outcome
    if outcome is None or outcome.nondeterministic:
        return None
    groups = state.memory.groups if state.memory else [0] * len(state.zones)
    in_wide_group = any(groups[zone].bit_count() > 1 for mask in outcome.placed for zone in members(mask))
    return None if in_wide_group else outcome.placed
