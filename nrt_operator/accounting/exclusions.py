"""Finds the entries of an exclude list that were probably meant for another resource than they name."""

import re
from collections.abc import Collection
from difflib import SequenceMatcher

from nrt_operator.accounting.inputs import Inputs
from nrt_operator.nrt.names import DRA_PREFIX
from nrt_operator.text.printable import nearest, quoted

_SLIP = 0.92
"""Names that are more alike than this differ by a letter or two."""


def exclusion_warnings(excluded: Collection[str], inputs: Inputs) -> list[str]:
    """A well-formed name that is like none of this node's is left alone, since one list serves many kinds of node."""
    if not excluded:
        return []
    known = {"cpu", "memory", *inputs.kubelet.allocatable.devices, *(inputs.node.capacity if inputs.node else ())}
    known.update(name for zone in inputs.machine.nodes for name in zone.memory_capacity)
    unknown = (name for name in sorted(excluded) if name not in known and not name.startswith(DRA_PREFIX))
    return [
        f"the exclude list's {quoted(name)} excludes nothing; {fix}" for name in unknown if (fix := _fix(name, known))
    ]


def _fix(name: str, known: Collection[str]) -> str | None:
    if len(parts := re.findall(r"[^\s,;]+", name)) > 1:
        return f"write {' and '.join(quoted(_meant(part, known)) for part in parts[:5])} as entries of their own"
    meant = _meant(name.strip(), known)
    is_well_formed = re.fullmatch(r"hugepages-\d+[KMG]i|[a-z0-9.-]+/[\w.-]+", name)
    is_slip = meant.lower() == name.lower() or SequenceMatcher(None, meant, name).ratio() > _SLIP
    if is_well_formed and (not is_slip or (name.startswith("hugepages-") and meant.lower() != name.lower())):
        return None
    return f"the nearest resource is {quoted(meant)}"


def _meant(name: str, known: Collection[str]) -> str:
    by_lower = {each.lower(): each for each in known}
    return by_lower[nearest(name.lower(), by_lower)]
