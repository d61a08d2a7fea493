"""Refusals, each as a sentence with numbers."""

from collections.abc import Iterable, Sequence

from nrt_operator.admission.hints import Hints, Shortfall
from nrt_operator.admission.masks import Mask, members
from nrt_operator.model.policies import TopologyPolicy
from nrt_operator.model.quantity import Amount, counts_bytes, format_quantity, readable

TOPOLOGY = "TopologyAffinityError"
SMT = "SMTAlignmentError"
UNEXPECTED = "UnexpectedAdmissionError"

_MOST_ZONES = 4


class Refusal(Exception):
    def __init__(self, code: str, reason: str) -> None:
        """`code` is the `status.reason` that the kubelet would give the pod."""
        self.code = code
        self.reason = reason


def listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def zone_names(mask: Mask, names: Sequence[str]) -> str:
    return listed(names[zone] for zone in members(mask))


def amount_of(amount: Amount, resource: str) -> str:
    return f"{format_quantity(amount, resource)}{' of' if counts_bytes(resource) else ''} {resource}"


def need(shortfall: Shortfall) -> str:
    if shortfall.resource == "cpu":
        return f"{shortfall.need} exclusive CPU{'s' * (shortfall.need != 1)}"
    return amount_of(shortfall.need, shortfall.resource)


def by_zone(resource: str, free: Sequence[Amount], names: Sequence[str]) -> str:
    """Of many zones, the best few."""
    ranked = sorted(range(len(free)), key=lambda zone: -free[zone])
    shown = len(ranked) if len(ranked) <= _MOST_ZONES else _MOST_ZONES - 1
    parts = [f"{names[zone]} has {readable(free[zone], resource)}" for zone in sorted(ranked[:shown])]
    if rest := ranked[shown:]:
        parts.append(f"the other {len(rest)} at most {readable(free[rest[0]], resource)}")
    return ", ".join(parts)


def shortage(lists: Sequence[Hints], where: str, names: Sequence[str]) -> str:
    """Such as `needs 12 exclusive CPUs in one zone; node-0 has 6, node-1 has 10`."""
    shortfalls = [shortfall for hints in lists for shortfall in hints.shortfalls()]
    figures = [
        (f"{each.resource}: " if len(shortfalls) > 1 else "") + by_zone(each.resource, each.free, names)
        for each in shortfalls
    ]
    obstacles = [obstacle for hints in lists for obstacle in hints.obstacles(names)]
    return "; ".join([f"needs {listed(map(need, shortfalls))}{where}", *figures, *obstacles])


def misalignment(lists: Sequence[Hints], policy: str, names: Sequence[str]) -> str:
    """Why no preferred mask suits every resource."""
    single = policy == TopologyPolicy.SINGLE_NUMA_NODE
    for hints in lists:
        if not hints.singles and (single or not hints.preferred):
            return shortage(
                [hints], " in one zone" if single or hints.width == 1 else f" in {hints.width} zones", names
            )
    if len({hints.width for hints in lists}) > 1:
        spans = (
            f"{listed(map(need, hints.shortfalls()))} in {hints.width} zone{'s' * (hints.width > 1)}" for hints in lists
        )
        return f"needs {listed(spans)}; restricted wants the same zones for all, and no more than each needs"
    # A resource that fits everywhere is not to blame.
    narrow = [hints for hints in lists if hints.singles != (1 << len(names)) - 1]
    return shortage(narrow, f" in the same {'zone' if lists[0].width == 1 else f'{lists[0].width} zones'}", names)
