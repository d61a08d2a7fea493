"""The kubelet's admission of one pod, in its order: hints, policy, devices, CPUs, memory, then the plain totals.

It follows `Admit` of the topology manager's two scopes, and `predicateAdmitHandler.Admit`, in kubelet 1.34.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import islice, product
from operator import and_, or_
from typing import NamedTuple

from nrt_operator.admission.cpus import CpuHints
from nrt_operator.admission.demand import Demand, Request
from nrt_operator.admission.devices import DeviceHints
from nrt_operator.admission.hints import Affinity, Hints, merge
from nrt_operator.admission.masks import Mask, TooWide
from nrt_operator.admission.memory import MemoryHints
from nrt_operator.admission.node import NodeState
from nrt_operator.admission.reasons import (
    EMPTY_POOL,
    TOPOLOGY,
    UNEXPECTED,
    Refusal,
    amount_of,
    joined,
    listed,
    misalignment,
)
from nrt_operator.model.policies import STRICT_POLICIES, TopologyPolicy, TopologyScope
from nrt_operator.model.quantity import readable
from nrt_operator.model.versions import DEVICE_HINTS_SKIP_EMPTY_ZONES

MAX_OUTCOMES = 128


class Outcome(NamedTuple):
    """One way in which an admission can go, so far."""

    node: NodeState
    placed: tuple[Mask, ...] = ()
    """For each container, the zones of its CPUs, memory and devices."""
    long_running_memory: Mask = 0
    nondeterministic: bool = False
    """The kubelet could have picked devices in other zones."""


def possible_outcomes(node: NodeState, demand: Demand) -> list[Outcome | Refusal]:
    """How the admission can end. There are several ways if one container's devices bear on the next container."""
    try:
        _check_budget(node, demand)
        shared = (
            _affinity(node, demand.whole)
            if node.scope == TopologyScope.POD or node.policy == TopologyPolicy.NONE
            else None
        )
    except Refusal as refusal:
        return [_with_totals(refusal, node, demand)]
    going, refused = [Outcome(node)], []
    for index, request in enumerate(demand.containers):
        forks = shared is None and _devices_matter(node, demand, index)
        following: list[Outcome] = []
        for outcome in going:
            try:
                most = max(MAX_OUTCOMES + 1 - len(following), 1) if forks else 1
                following += _allocations(
                    outcome, request, shared or _affinity(outcome.node, request), most, exact=demand.must_align
                )
            except Refusal as refusal:
                who = f"container {request.name} " if len(demand.containers) > 1 else ""
                refused.append(Refusal(refusal.code, who + refusal.reason, refusal.resources))
        if len(going := following) > MAX_OUTCOMES:
            break
    if not going:
        return [_with_totals(refused[0], node, demand)]
    if short := list(_short_in_total(node, demand)):
        return [joined(short)]
    if len(going) > MAX_OUTCOMES:
        raise TooWide(f"the kubelet could pick its devices in more than {MAX_OUTCOMES} ways")
    return [*going, *refused]


def _devices_matter(node: NodeState, demand: Demand, index: int) -> bool:
    """Under best-effort a different mask can fail only in the memory manager."""
    if node.policy == TopologyPolicy.BEST_EFFORT and not (node.memory and demand.whole.memory):
        return False
    devices = demand.containers[index].devices.keys()
    return bool(devices) and any(devices & later.devices.keys() for later in demand.containers[index + 1 :])


def _affinity(node: NodeState, request: Request) -> Affinity:
    if node.policy in (TopologyPolicy.NONE, None):
        return Affinity(0, False)
    # With no mask at all the memory manager keeps quiet here, and fails later.
    lists = [each for each in _hints(node, request) if each.singles or not isinstance(each, MemoryHints) or each.family]
    if affinity := merge(lists, str(node.policy), len(node.zones), node.distances):
        return affinity
    raise misalignment(lists, str(node.policy), node.zones)


def preferred_zones(node: NodeState, request: Request) -> Mask:
    """The narrowest zones in which every manager has room for the request, or 0 if they agree on none."""
    affinity = merge(_hints(node, request), TopologyPolicy.RESTRICTED, len(node.zones), node.distances)
    return affinity.mask if affinity else 0


def single_zones(node: NodeState, request: Request) -> Mask:
    """The zones that could each take the whole request."""
    return reduce(and_, (each.singles for each in _hints(node, request)), (1 << len(node.zones)) - 1)


def _hints(node: NodeState, request: Request) -> list[Hints]:
    lists: list[Hints] = [CpuHints(node.cpus, request.cpus)] if node.cpus and request.cpus else []
    if node.memory and request.memory and not request.split_byte:
        lists.append(MemoryHints(node.memory, request.memory))
    # Devices go last: outcomes differ only in them, so the merge of the others is worked out once.
    skips = (node.kubelet_minor or 0) >= DEVICE_HINTS_SKIP_EMPTY_ZONES
    for name, count in request.devices.items():
        if name in node.devices and node.devices[name].has_zones:
            lists.append(DeviceHints(node.devices[name], count, len(node.zones), skips_empty_zones=skips))
    return lists


def _allocations(
    outcome: Outcome, request: Request, affinity: Affinity, most: int, *, exact: bool
) -> Iterator[Outcome]:
    """With `exact`, a container's zones include every zone from which it could get a device."""
    node, tried = outcome.node, MAX_OUTCOMES if exact else max(most, 2)
    options = [
        list(islice(node.devices[name].allocations(count, affinity.mask, request.long_running), tried))
        for name, count in request.devices.items()
        if name in node.devices
    ]
    cpus, memory, used, lasting = node.cpus, node.memory, 0, outcome.long_running_memory
    if cpus and request.cpus:
        cpus, used = cpus.allocate(request.cpus, affinity.mask, request.long_running, node.zones)
    if memory and request.split_byte:
        cause = "asks for memory that is no whole number of bytes, which the memory manager cannot take"
        raise Refusal(UNEXPECTED, f"{cause}; write it in Mi")
    if memory and request.memory:
        memory, mask = memory.allocate(request.memory, affinity, request.long_running, node.zones)
        used |= mask
        lasting |= mask if request.long_running else 0
    for ways in options:
        used |= reduce(or_, (zones for _, zones in ways)) if exact or len(ways) == 1 else affinity.mask
    nondeterministic = outcome.nondeterministic or any(len(ways) > 1 for ways in options)
    for picked in islice(product(*options), most):
        devices = {**node.devices, **{pool.resource: pool for pool, _ in picked}}
        after = node._replace(cpus=cpus, memory=memory, devices=devices)
        yield Outcome(after, (*outcome.placed, used), lasting, nondeterministic)


def _check_budget(node: NodeState, demand: Demand) -> None:
    if used_up := [name for name in demand.used_up if (node.cpus if name == "cpu" else node.memory)]:
        reason = f"its exclusive containers use all of the pod's {listed(used_up)}, which leaves none for the others"
        raise Refusal(TOPOLOGY if node.policy in STRICT_POLICIES else EMPTY_POOL, reason)


def _with_totals(refusal: Refusal, node: NodeState, demand: Demand) -> Refusal:
    """The kubelet stops at its first reason, but the user needs to know of every resource that is short."""
    return joined(
        [refusal, *(each for each in _short_in_total(node, demand) if not each.resources & refusal.resources)]
    )


def _short_in_total(node: NodeState, demand: Demand) -> Iterator[Refusal]:
    for name, amount in demand.totals.items():
        if amount <= (free := node.totals.get(name, amount if node.missing.totals else 0)):
            continue
        if name == "pods":
            reason = "the node has as many pods as its kubelet allows"
        elif name not in node.totals:
            # A kubelet overlooks an extended resource that it has never heard of, but no scheduler sends the pod there.
            reason = f"needs {amount_of(amount, name)}; the node has none"
        else:
            has = f"{'at most ' * node.missing.totals}{readable(free, name, like=amount)} not yet requested"
            reason = f"requests {amount_of(amount, name)} in all; the node has {has}"
        yield Refusal(f"OutOf{name}", reason, [name])


def finished(outcome: Outcome, demand: Demand) -> NodeState:
    """The node with the pod admitted. What its init containers took stays taken."""
    node = outcome.node
    return node._replace(
        cpus=node.cpus._replace(reusable=0) if node.cpus else None,
        memory=node.memory._replace(credit={}) if node.memory else None,
        devices={name: pool._replace(reusable=(0,) * len(pool.places)) for name, pool in node.devices.items()},
        totals={name: free - demand.totals.get(name, 0) for name, free in node.totals.items()},
    )


def initialised(before: NodeState, outcome: Outcome, demand: Demand) -> NodeState:
    """The node once the pod's init containers have ended, and have given their memory back."""
    memory = outcome.node.memory
    if memory and before.memory:
        memory = memory.after_init(before.memory.groups, outcome.long_running_memory)
    return finished(outcome, demand)._replace(memory=memory)
