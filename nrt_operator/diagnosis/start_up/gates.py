"""The feature gates that a kubelet refuses. It follows `SetFromMap` of component-base."""

from collections.abc import Iterator, Mapping

from nrt_operator.diagnosis.findings import Finding
from nrt_operator.diagnosis.start_up.faults import Fault, fault_findings
from nrt_operator.diagnosis.start_up.tables import GATE_NEEDS, GATES, MINORS
from nrt_operator.text.printable import quoted, suggestion

_GROUPS = {"a": "AllAlpha", "b": "AllBeta"}
_ABSENT = "-"


def _letter(name: str, minor: int) -> str:
    nearest = min(max(minor, MINORS[0]), MINORS[-1])
    return GATES[name][MINORS.index(nearest)] if name in GATES else _ABSENT


def is_enabled(name: str, gates: Mapping[str, bool], minor: int) -> bool:
    """A gate that has been removed keeps the value that it had last."""
    letter = _letter(name, minor)
    if letter == _ABSENT:
        return GATES.get(name, "")[: max(minor - MINORS[0], 0)].rstrip(_ABSENT)[-1:].isupper()
    return gates.get(name, gates.get(_GROUPS.get(letter.lower(), ""), letter.isupper()))


def check_gates(gates: Mapping[str, bool], minor: int | None) -> list[Finding]:
    if not gates:
        return []
    if minor and minor not in MINORS:
        message = f"the feature gates of kubelet 1.{minor} are not known to this release, so they are not checked"
        return [Finding("gates", "note", message, "compare them with `kubelet --help`")]
    found = fault_findings("gates", lambda each: _faults(gates, each), minor)
    return found or [Finding("gates", "ok", "the kubelet accepts the feature gates")]


def _faults(gates: Mapping[str, bool], minor: int) -> Iterator[Fault]:
    for name, value in gates.items():
        letter = _letter(name, minor)
        if name in _GROUPS.values():
            continue
        if letter == _ABSENT:
            hint = "" if name in GATES else suggestion(name, (each for each in GATES if abs(len(each) - len(name)) < 3))
            yield f"the feature gate {quoted(name)} does not exist", f"remove it from featureGates{hint}"
        elif letter in "lL" and value != letter.isupper():
            yield f"the feature gate {name} is locked to {str(not value).lower()}", "remove it from featureGates"
    for (name, needed), (first, last) in GATE_NEEDS.items():
        if first <= minor <= last and is_enabled(name, gates, minor) and not is_enabled(needed, gates, minor):
            yield f"the feature gate {name} is on and needs {needed}", f"set {needed}: true, or {name}: false"
