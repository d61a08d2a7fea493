"""Refusals, each as a sentence with numbers."""

import re
from collections.abc import Iterable, Sequence

from nrt_operator.admission.hints import Hints, Shortfall
from nrt_operator.admission.masks import Mask, members
from nrt_operator.model.policies import TopologyPolicy
from nrt_operator.model.quantity import Amount, counts_bytes, format_quantity, readable
from nrt_operator.nrt.names import is_memory
from nrt_operator.text.printable import counted

TOPOLOGY = "TopologyAffinityError"
SMT = "SMTAlignmentError"
UNEXPECTED = "UnexpectedAdmissionError"
EMPTY_POOL = "EmptyPodSharedPoolError"
_MOST_ZONES = 4


class Refusal(Exception):
    """The kubelet's rejection of a pod.

    `code` is the `status.reason` that it would give the pod, and `resources` are those that `reason` names as short.
    """

    def __init__(self, code: str, reason: str, resources: Iterable[str] = ()) -> None:
        self.code = code
        self.reason = reason
        self.resources = frozenset(resources)


def listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def zone_names(mask: Mask, names: Sequence[str]) -> str:
    return listed(names[zone] for zone in members(mask))


def amount_of(amount: Amount, resource: str) -> str:
    """A request in words, such as `2G (1.9Gi) of memory`. The brackets give it in the unit of free amounts."""
    if not counts_bytes(resource):
        return f"{format_quantity(amount, resource)} {resource}"
    exact, rounded = format_quantity(amount, resource), readable(amount, resource, round_up=True)
    decimal = re.fullmatch(r"(\d+?)((?:000){1,6})", exact)
    exact = f"{decimal[1]}{'kMGTPE'[len(decimal[2]) // 3 - 1]}" if decimal else exact
    return f"{exact}{'' if exact == rounded else f' ({rounded})'} of {resource}"


def need(shortfall: Shortfall) -> str:
    if shortfall.resource == "cpu":
        return f"{shortfall.need} exclusive CPU{'s' * (shortfall.need != 1)}"
    return amount_of(shortfall.need, shortfall.resource)


def by_zone(resource: str, free: Sequence[Amount], names: Sequence[str], need: Amount = 0) -> str:
    """What each zone has free, in the unit of the need. Of many zones, it names the best few."""
    ranked = sorted(range(len(free)), key=lambda zone: -free[zone])
    shown = len(ranked) if len(ranked) <= _MOST_ZONES else _MOST_ZONES - 1
    parts = [f"{names[zone]} has {readable(free[zone], resource, like=need)}" for zone in sorted(ranked[:shown])]
    if rest := ranked[shown:]:
        parts.append(f"the other {len(rest)} at most {readable(free[rest[0]], resource, like=need)}")
    return ", ".join(parts)


def shortage(code: str, lists: Sequence[Hints], where: str, names: Sequence[str]) -> Refusal:
    """A refusal for lack of room, such as `needs 12 exclusive CPUs in one zone; node-0 has 6, node-1 has 10`."""
    shortfalls = [shortfall for hints in lists for shortfall in hints.shortfalls()]
    figures = [
        (f"{each.resource}: " if len(shortfalls) > 1 else "") + by_zone(each.resource, each.free, names, each.need)
        for each in shortfalls
    ]
    obstacles = [obstacle for hints in lists for obstacle in hints.obstacles(names)]
    reason = "; ".join([f"needs {listed(map(need, shortfalls))}{where}", *figures, *obstacles])
    return Refusal(code, reason, (each.resource for each in shortfalls))


def joined(refusals: Sequence[Refusal]) -> Refusal:
    """One refusal that gives all the reasons, with the code of the first."""
    resources = (name for each in refusals for name in each.resources)
    return Refusal(refusals[0].code, "; also ".join(each.reason for each in refusals), resources)


def misalignment(lists: Sequence[Hints], policy: str, names: Sequence[str]) -> Refusal:
    """Why the topology manager finds no set of zones that suits every resource."""
    single = policy == TopologyPolicy.SINGLE_NUMA_NODE
    short: dict[str, list[Hints]] = {}
    for hints in lists:
        if not hints.singles and (single or not hints.preferred):
            where = " in one zone" if single or hints.width == 1 else f" in {hints.width} zones"
            short.setdefault(where, []).append(hints)
    if short:
        return joined([shortage(TOPOLOGY, alike, where, names) for where, alike in short.items()])
    if len({hints.width for hints in lists}) > 1:
        return _unequal_widths(lists)
    # A resource that fits everywhere is not to blame.
    narrow = [hints for hints in lists if hints.singles != (1 << len(names)) - 1]
    where = f" in the same {'zone' if lists[0].width == 1 else f'{lists[0].width} zones'}"
    return shortage(TOPOLOGY, narrow, where, names)


def _unequal_widths(lists: Sequence[Hints]) -> Refusal:
    """The refusal of a request whose resources need different numbers of zones."""
    needs = listed(need(shortfall) for hints in lists for shortfall in hints.shortfalls())
    widths = listed(
        f"{_subject_and_verb(hints)} {hints.width if index else counted(hints.width, 'zone')}"
        for index, hints in enumerate(lists)
    )
    return Refusal(TOPOLOGY, f"needs {needs}; {widths}, but the policy restricted requires the same number")


def _subject_and_verb(hints: Hints) -> str:
    resource = hints.shortfalls()[0].resource
    if is_memory(resource):
        return "the memory needs"
    return "the CPUs need" if resource == "cpu" else f"the {resource} devices need"
