"""Sets of zones, and sets of those.

A *mask* has bit i set for the node's i-th zone. A *family* has bit m set for each mask m that it holds. The kubelet
walks all 65,535 masks of 16 zones, and then every combination of them across resources. Here a family is one 8 KiB
integer, and a few operations on it do the same work.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate, compress
from operator import add, or_
from typing import TypeAlias

Mask: TypeAlias = int
Family: TypeAlias = int
Distances: TypeAlias = tuple[tuple[int, ...], ...]

MAX_SPANNED_ZONES = 20
_DIGITS_TO_FLAGS = bytes.maketrans(b"01", b"\0\1")


class TooWide(Exception):
    """The answer would take a search that is past the stated limits."""


def members(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


@cache
def every_mask(zones: int) -> Family:
    if zones > MAX_SPANNED_ZONES:
        raise TooWide(f"it does not fit one zone, and wider placements are judged up to {MAX_SPANNED_ZONES} zones")
    return (1 << (1 << zones)) - 1


@lru_cache(maxsize=256)
def within(mask: Mask, zones: int) -> Family:
    """The subsets of the mask, the empty one included."""
    family = every_mask(zones) & 1
    for zone in members(mask):
        family |= family << (1 << zone)
    return family


def touching(mask: Mask, zones: int) -> Family:
    return every_mask(zones) ^ within(((1 << zones) - 1) & ~mask, zones)


@cache
def by_size(zones: int) -> tuple[Family, ...]:
    """The masks of no zone, of one zone, of two, and so on."""
    sizes = [every_mask(zones) & 1]
    for zone in range(zones):
        sizes = [same | fewer << (1 << zone) for same, fewer in zip([*sizes, 0], [0, *sizes], strict=True)]
    return tuple(sizes)


def narrowest(family: Family, zones: int) -> int:
    """The size of the family's smallest mask; 0 if it has none."""
    return next((size for size, masks in enumerate(by_size(zones)) if size and family & masks), 0)


def _subset_sums(amounts: Sequence[int]) -> list[int]:
    sums = [0]
    for amount in amounts:
        sums += [total + amount for total in sums]
    return sums


@lru_cache(maxsize=256)
def holding(amounts: tuple[int, ...], need: int) -> Family:
    """The masks over which the zones' amounts add up to the need."""
    if sum(amounts) < need or not every_mask(len(amounts)):
        return 0
    # Each subset of the upper zones leaves a remainder, which a tail of the lower zones' sorted subsets covers.
    split = max(len(amounts) // 2, 3)
    lower = sorted((total, 1 << mask) for mask, total in enumerate(_subset_sums(amounts[:split])))
    totals = [total for total, _ in lower]
    tails = [*reversed([*accumulate((bit for _, bit in reversed(lower)), or_)]), 0]
    rows = (tails[bisect_left(totals, need - upper)] for upper in _subset_sums(amounts[split:]))
    return int.from_bytes(b"".join(row.to_bytes(1 << (split - 3), "little") for row in rows), "little")


@lru_cache(maxsize=32)
def intersections(first: Family, second: Family, zones: int) -> Family:
    """Every `a & b` with a mask from each family. Parts of `second` that look alike are worked out once."""
    without = [within(((1 << zones) - 1) ^ (1 << zone), zones) for zone in range(zones)]
    known: dict[tuple[Family, int], Family] = {}

    def meet(part: Family, undecided: int) -> Family:
        if not part or not undecided:
            return first if part else 0
        if (part, undecided) not in known:
            zone = undecided - 1
            having = part >> (1 << zone)
            dropped = meet(part ^ (having << (1 << zone)), zone)
            known[part, undecided] = meet(having, zone) | (dropped | dropped >> (1 << zone)) & without[zone]
        return known[part, undecided]

    try:
        return meet(second, zones)
    finally:
        known.clear()  # the closure refers to itself, so it would keep these megabytes until the next collection


@lru_cache(maxsize=32)
def best(family: Family, distances: Distances | None = None) -> Mask:
    """Of masks of one size, the lowest; or given distances, the one whose zones are closest together."""
    if distances is None:
        return next(members(family))
    flags = f"{family:b}"[::-1].encode().translate(_DIGITS_TO_FLAGS)
    return min(compress(range(len(flags)), flags), key=_spreads(distances).__getitem__)


@lru_cache(maxsize=8)
def _spreads(distances: Distances) -> list[int]:
    """For each mask, the sum of the distances between all pairs of its zones."""
    spreads = [0]
    for zone, row in enumerate(distances):
        added = [row[zone]]
        for other in range(zone):
            both_ways = row[other] + distances[other][zone]
            added += [total + both_ways for total in added]
        spreads += list(map(add, spreads, added))
    return spreads
