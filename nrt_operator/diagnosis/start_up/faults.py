"""Turns the faults on which a kubelet exits into findings, also where its version is not known."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from nrt_operator.diagnosis.findings import WILL_NOT_START, Finding
from nrt_operator.diagnosis.start_up.tables import MINORS

Fault: TypeAlias = tuple[str, str]
"""A cause and its fix."""


def fault_findings(check: str, faults_at: Callable[[int], Iterable[Fault]], minor: int | None) -> list[Finding]:
    """Without `minor` every known version is tried. A fault of only some of them is then a warning."""
    tried = [minor] if minor else list(MINORS)
    versions: dict[Fault, list[int]] = {}
    for each in tried:
        for fault in dict.fromkeys(faults_at(each)):
            versions.setdefault(fault, []).append(each)
    found = []
    for (cause, fix), failing in versions.items():
        if failing == tried:
            found.append(Finding(check, "error", f"{cause}, {WILL_NOT_START}", fix))
        else:
            message = f"{cause}, {WILL_NOT_START} if it is version {', '.join(f'1.{each}' for each in failing)}"
            found.append(Finding(check, "warning", message, f"{fix}; with --kubeconfig, doctor knows the version"))
    return found
