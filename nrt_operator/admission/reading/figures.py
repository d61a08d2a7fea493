"""An object's figures and zone ids, in the forms that the managers use."""

from collections.abc import Iterable, Sequence

from nrt_operator.admission.masks import Mask
from nrt_operator.nrt.decoded import DecodedZone


def whole_figures(zones: Sequence[DecodedZone], resource: str, field: str) -> tuple[int, ...]:
    """One figure of a resource for each zone, as a whole number that is not negative."""
    figures = []
    for zone in zones:
        amount = getattr(zone.resources.get(resource), field, 0)
        figures.append(amount // 1 if amount > 0 else 0)
    return tuple(figures)


def mask_of(members: Iterable[int], ids: Sequence[int]) -> Mask:
    """The mask of these NUMA ids. A zone's bit is its position in `ids`."""
    return sum(1 << ids.index(member) for member in members if member in ids)
