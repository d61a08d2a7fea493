"""The answer for one pod on one node, with what the object leaves open."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

from nrt_operator.admission.demand import Demand
from nrt_operator.admission.kubelet import Outcome, possible_outcomes
from nrt_operator.admission.masks import Mask, TooWide, members
from nrt_operator.admission.node import NodeState
from nrt_operator.admission.reasons import Refusal, amount_of, listed
from nrt_operator.model.policies import TopologyPolicy, TopologyScope
from nrt_operator.nrt.names import is_extended, is_memory


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a kubelet would do with one pod. If that cannot be told, it is neither `admitted` nor `certain`."""

    admitted: bool
    """True only if every way in which it could go admits the pod."""
    reason: str = ""
    code: str = ""
    """The kubelet's `status.reason` for a refusal."""
    certain: bool = True
    zones: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    outcome: Outcome | None = None

    @classmethod
    def unknown(cls, reason: str) -> "Verdict":
        return cls(False, f"cannot tell: {reason}", certain=False)


def zones_in(mask: Mask, node: NodeState) -> tuple[str, ...]:
    return tuple(node.zones[zone] for zone in members(mask))


def judge(node: NodeState, demand: Demand) -> Verdict:
    """Whether the kubelet of this node would admit the pod, with the zones that it would get or the reason why not."""
    if missing := _missing_resource(node, demand):
        return missing
    try:
        if node.policy and (node.scope or node.policy == TopologyPolicy.NONE):
            return _judge(node, demand)
        return _judge_under_each_setting(node, demand)
    except TooWide as error:
        return Verdict.unknown(str(error))


def _missing_resource(node: NodeState, demand: Demand) -> Verdict | None:
    pinned = {"cpu"} if demand.whole.cpus else set()
    if hidden := sorted(node.missing.excluded & pinned.union(demand.whole.memory, demand.whole.devices)):
        return Verdict.unknown(f"the agent is set to leave {listed(hidden)} out of the zones")
    for name, amount in demand.totals.items():
        if name in node.totals or not (is_extended(name) or name.startswith("hugepages-")):
            continue
        if node.missing.totals and name in node.devices:
            continue
        if not node.missing.totals:
            # A kubelet overlooks an extended resource that it has never heard of, but no scheduler sends the pod there.
            return Verdict(False, f"needs {amount_of(amount, name)}; the node has none", f"OutOf{name}")
        if not (is_memory(name) and node.memory):
            return Verdict.unknown(f"the object lists no {name}; the node has none, or none that is tied to a zone")
    return None


def _judge(node: NodeState, demand: Demand) -> Verdict:
    """The kubelet takes a request's preferred width from all devices, unhealthy ones too.

    Those in unknown zones are tried at both extremes: in no zone, and in every zone.
    """
    verdict = _replay(node, demand)
    unlocated = [each for each in node.missing.unlocated if each[0] in demand.whole.devices and each[0] in node.devices]
    if not unlocated:
        return verdict
    everywhere, fresh = (1 << len(node.zones)) - 1, node.missing.unlocated_free
    pools = {name: node.devices[name].with_more(everywhere, count, count * fresh) for name, count in unlocated}
    other = _replay(node._replace(devices={**node.devices, **pools}), demand)
    counts = listed(amount_of(count, name) for name, count in unlocated)
    gap = f"the object does not give the zones of {counts} that the agent has never seen healthy"
    if verdict.admitted and not other.admitted:
        return Verdict.unknown(f"{gap}; the kubelet counts those too, and may then want fewer zones for the pod")
    if other.admitted and not verdict.admitted:
        return Verdict.unknown(f"{gap}; without those: {verdict.reason.removeprefix('cannot tell: ')}")
    return replace(verdict, caveats=(*verdict.caveats, gap)) if verdict.zones != other.zones else verdict


def _replay(node: NodeState, demand: Demand) -> Verdict:
    outcomes = possible_outcomes(node, demand)
    admitted = [outcome for outcome in outcomes if isinstance(outcome, Outcome)]
    refusal = next((outcome for outcome in outcomes if isinstance(outcome, Refusal)), None)
    if refusal and admitted:
        reason = f"it depends on which devices the kubelet picks; with some, {refusal.reason}"
        return Verdict(False, f"cannot tell: {reason}", refusal.code, certain=False)
    if refusal:
        return Verdict(False, refusal.reason, refusal.code, caveats=tuple(_caveats(node, demand, None)))
    outcome = admitted[0]._replace(nondeterministic=admitted[0].nondeterministic or len(admitted) > 1)
    zones = zones_in(reduce(or_, outcome.placed), node)
    return Verdict(True, zones=zones, caveats=tuple(_caveats(node, demand, outcome)), outcome=outcome)


def _judge_under_each_setting(node: NodeState, demand: Demand) -> Verdict:
    """A fact that is missing does not matter if every value of it gives the same answer."""
    missing = "scope" if node.policy else "policy"
    verdicts = {
        (policy, scope): _judge(node._replace(policy=policy, scope=scope), demand)
        for policy in ([node.policy] if node.policy else reversed(TopologyPolicy))
        for scope in ([node.scope] if node.scope else TopologyScope)
    }
    gap = f"the object does not give the topology manager's {missing}"
    (policy, scope), first = min(verdicts.items(), key=lambda item: item[1].admitted)
    if not first.admitted and any(verdict.admitted for verdict in verdicts.values()):
        return Verdict.unknown(f"{gap}; under {policy} with scope {scope} it is refused: {first.reason}")
    outcome = first.outcome
    if outcome:
        outcome = outcome._replace(node=outcome.node._replace(policy=node.policy, scope=node.scope))
    zones = first.zones if len({verdict.zones for verdict in verdicts.values()}) == 1 else ()
    caveats = (f"{gap}, but each gives this answer", *first.caveats)
    return Verdict(first.admitted, first.reason, first.code, first.certain, zones, caveats, outcome)


def _caveats(node: NodeState, demand: Demand, outcome: Outcome | None) -> Iterator[str]:
    gaps = node.missing
    yield from gaps.warnings
    pinning = sum(bool(request.cpus) for request in demand.containers) if node.cpus else 0
    reuses = pinning > 1 and not all(each.long_running for each in demand.containers)
    may_span = node.policy != TopologyPolicy.SINGLE_NUMA_NODE
    unsaid = {
        "the node's free totals": gaps.totals and outcome,
        "the CPU and memory managers' settings": gaps.managers and (demand.whole.cpus or demand.whole.memory),
        "which CPUs share a core": gaps.cores and reuses,
        "memory groups": gaps.memory_groups and node.memory and demand.whole.memory and may_span,
        "the distances between zones": gaps.distances and may_span,
    }
    if facts := [fact for fact, matters in unsaid.items() if matters]:
        yield f"the object does not give {listed(facts)}"
    # All but align-by-socket change only which CPUs are picked, which leaves one container's verdict as it is.
    picks_matter = reuses or (may_span and (pinning > 1 or outcome)) or "align-by-socket" in gaps.cpu_options
    if pinning and gaps.cpu_options and picks_matter:
        yield f"{listed(gaps.cpu_options)} is not modelled"
