"""The answer for one pod on one node, with what the object leaves open."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

from nrt_operator.admission.alignment import lack_of_alignment
from nrt_operator.admission.crash import crash, unlisted_page_sizes
from nrt_operator.admission.demand import Demand
from nrt_operator.admission.kubelet import Outcome, possible_outcomes
from nrt_operator.admission.masks import Mask, TooWide, members
from nrt_operator.admission.node import NodeState
from nrt_operator.admission.reasons import Refusal, amount_of, listed
from nrt_operator.admission.stall import stall
from nrt_operator.model.policies import ALIGN_BY_SOCKET, CPU_OPTIONS, STRICT_POLICIES, TopologyPolicy, TopologyScope
from nrt_operator.model.versions import POD_LEVEL_MANAGERS_ALPHA
from nrt_operator.nrt.names import is_extended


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
    demand = demand.on(node)
    # An agent that has died cannot take its word back, so in a stale object the word is not certain.
    if node.kubelet_down and not node.missing.problem and demand.pins_on(node):
        return Verdict(False, "the kubelet is down or still starting")
    # A node's page sizes do not go stale.
    has_page_sizes = node.missing.problem != "invalid" and not (node.missing.managers or node.missing.excluded)
    if has_page_sizes and (harm := crash(node, demand)):
        return Verdict(False, harm)
    if unknown := _why_unknown(node, demand):
        return Verdict.unknown(unknown)
    if harm := (None if has_page_sizes else crash(node, demand)) or stall(node, demand):
        return Verdict(False, harm)
    try:
        if node.policy and (node.scope or node.policy == TopologyPolicy.NONE):
            return _judge(node, demand)
        return _judge_under_each_setting(node, demand)
    except TooWide as error:
        return Verdict.unknown(str(error))


def _why_unknown(node: NodeState, demand: Demand) -> str | None:
    if node.missing.problem:
        return f"the controller has flagged the object as {node.missing.problem}"
    if demand.shares_budget and node.memory and node.kubelet_minor == POD_LEVEL_MANAGERS_ALPHA:
        return f"kubelet 1.{POD_LEVEL_MANAGERS_ALPHA} may reject a container that shares the pod's memory budget"
    pinned = {"cpu"} if demand.whole.cpus else set()
    if hidden := sorted(node.missing.excluded & pinned.union(demand.whole.memory, demand.whole.devices)):
        return f"the agent is set to leave {listed(hidden)} out of the zones"
    # Other publishers may leave out a size that has no pages.
    for name in unlisted_page_sizes(node, demand) if node.missing.managers or node.missing.excluded else ():
        if node.missing.managers or name in node.missing.excluded:
            return f"the pod names 0 of {name}, which the object does not list; a kubelet that lacks it would crash"
    for name in demand.totals if node.missing.totals else ():
        is_optional = is_extended(name) or (name.startswith("hugepages-") and not node.memory)
        if is_optional and name not in node.totals and name not in node.devices:
            return f"the object lists no {name}; the node has none, or none that is tied to a zone"
    return None


def _deciding_options(node: NodeState, demand: Demand, admitted: Sequence[Outcome]) -> list[str]:
    """The kubelet's options that we do not model, and on which this pod's admission may depend."""
    gaps, aligns = node.missing, node.policy != TopologyPolicy.NONE
    options = list(gaps.topology_options) if aligns and demand.may_pin else []
    if not gaps.cpu_options or not (pinning := sum(bool(each.cpus) for each in demand.containers) if node.cpus else 0):
        return options
    # Under best-effort only the memory manager can refuse a placement, or else the pod's own demand.
    is_picky = demand.must_align or bool(node.memory and demand.whole.memory)
    placement_decides = node.policy in STRICT_POLICIES or (aligns and is_picky)
    spans = any(mask.bit_count() > 1 for each in admitted for mask in each.placed) or not admitted
    reuses = not all(each.long_running for each in demand.containers if each.cpus)
    picks_decide = pinning > 1 and (reuses or (spans and node.policy != TopologyPolicy.SINGLE_NUMA_NODE))
    return options + [
        name
        for name in gaps.cpu_options
        if name not in CPU_OPTIONS or (placement_decides and (picks_decide or name == ALIGN_BY_SOCKET))
    ]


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
    if options := _deciding_options(node, demand, admitted):
        return Verdict.unknown(f"the kubelet's option {listed(options)} is not modelled, and could change the answer")
    if refusal:
        return Verdict(False, refusal.reason, refusal.code, caveats=tuple(_caveats(node, demand, None)))
    if demand.must_align and node.policy == TopologyPolicy.NONE and (node.missing.cores or node.missing.cpu_options):
        return Verdict.unknown("it requires alignment, and we do not know which CPUs this kubelet picks")
    if demand.must_align and (lack := lack_of_alignment(node, demand, admitted)):
        return Verdict(False, lack)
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
    # These options change which CPUs are picked, and so the zones that a wide pod gets.
    if pinning and gaps.cpu_options and may_span and outcome:
        yield f"{listed(gaps.cpu_options)} is not modelled"
