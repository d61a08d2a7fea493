"""Families against a plain walk over every mask, and the merge against one over every combination of hints."""

from functools import reduce
from itertools import product
from operator import and_

from hypothesis import given
from hypothesis import strategies as st

from nrt_operator.admission import masks
from nrt_operator.admission.hints import Affinity, Hints, merge


def family_of(members):
    return sum(1 << mask for mask in set(members))


def zones_of(mask):
    return list(masks.members(mask))


@given(st.lists(st.integers(0, 20), min_size=1, max_size=9), st.integers(-1, 60))
def test_holding(amounts, need):
    expected = (mask for mask in range(1 << len(amounts)) if sum(amounts[zone] for zone in zones_of(mask)) >= need)
    assert masks.holding(tuple(amounts), need) & masks.every_mask(len(amounts)) == family_of(expected)
    assert masks.holding(tuple(amounts), need) <= masks.every_mask(len(amounts))


@given(st.sets(st.integers(0, 63)), st.sets(st.integers(0, 63)))
def test_intersections(first, second):
    expected = family_of(a & b for a, b in product(first, second))
    assert masks.intersections(family_of(first), family_of(second), 6) == expected


class Listed(Hints):
    zones = 4

    def __init__(self, fitting, width, copies):
        self.masks = sorted(mask for mask in fitting if mask.bit_count() >= width)
        self.width, self.copies = width, copies
        self.singles = sum(mask for mask in self.masks if mask.bit_count() == 1)

    def _fitting(self):
        return family_of(self.masks)

    _basis = shortfalls = obstacles = None


def merged_the_long_way(lists, distances):
    rows = [[(m, m.bit_count() == h.width) for m in h.masks] or [(None, False)] for h in lists for _ in range(h.copies)]
    target = max((min(mask.bit_count() for mask in hints.masks) for hints in lists if hints.masks), default=0)
    ranked = []
    for choice in product(*rows):
        given_masks = [mask for mask, _ in choice if mask]
        mask = reduce(and_, given_masks, 15)
        preferred = all(flag for _, flag in choice) and len(set(given_masks)) == 1
        size = mask.bit_count()
        spread = sum(distances[a][b] for a, b in product(zones_of(mask), repeat=2)) if distances else 0
        if mask:
            ranked.append((not preferred, size > target, abs(size - target), spread, mask))
    best = min(ranked, default=(True, 15))
    return Affinity(best[-1], not best[0])


hint_lists = st.builds(Listed, st.sets(st.integers(1, 15), max_size=9), st.integers(1, 3), st.integers(1, 2))
matrices = st.lists(st.integers(11, 40), min_size=16, max_size=16).map(
    lambda cells: tuple(tuple(10 if a == b else cells[4 * a + b] for b in range(4)) for a in range(4))
)


@given(st.lists(hint_lists, min_size=1, max_size=3), st.none() | matrices)
def test_merge(lists, distances):
    expected = merged_the_long_way(lists, distances)
    assert merge(lists, "best-effort", 4, distances) == expected
    assert merge(lists, "restricted", 4, distances) == (expected if expected.preferred else None)
    single = expected if expected.preferred and expected.mask.bit_count() == 1 else None
    assert merge(lists, "single-numa-node", 4, distances) == single
