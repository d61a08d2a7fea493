"""The pods that kubelets have rejected, for topology or for another cause, by the workload that made them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from nrt_operator.diagnosis.findings import Finding, ago
from nrt_operator.model.pod import TOPOLOGY_REJECTIONS, Pod, PodName
from nrt_operator.text.printable import counted, some

RECENT = timedelta(hours=1)
LOOP_FROM = 3
"""This many rejections of one workload's pods are a loop."""
_GENERATED = re.compile(r"-[bcdfghjklmnpqrstvwxz2456789]{5}$")
"""The suffix that the API server adds to a `generateName`."""
REJECTED = "Pod was rejected: "
"""How the kubelet starts the status message of a pod that it has not admitted."""
_UNEXPECTED = "UnexpectedAdmissionError"
_SHORTAGES = re.compile(r"\[memorymanager] (?!failed to represent)|not enough cpus|number of devices unavailable")
"""The kubelet gives these the same reason as any failure of a device plugin."""


def is_for_topology(reason: str | None, message: str | None) -> bool:
    """Whether a kubelet rejected a pod because of what is free in its zones."""
    return reason in TOPOLOGY_REJECTIONS and (reason != _UNEXPECTED or not message or bool(_SHORTAGES.search(message)))


class Rejection(NamedTuple):
    node: str
    reason: str
    at: datetime | None
    workload: str | None = None
    """Such as `deployment/db`. It is not known for a pod of which only an Event is left."""
    times: int = 1
    """A StatefulSet makes its pod again under the same name."""
    message: str | None = None
    at_restart: bool = False
    """Whether the pod had been admitted before. A kubelet judges such a pod again only when it starts."""


def workload_of(pod: Pod) -> str | None:
    """The object that makes this pod again, such as `deployment/db`."""
    owner = next((each for each in pod.owners if each.controller), None)
    if owner is None:
        return None
    suffix = f"-{pod.labels.get('pod-template-hash')}"
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
        return f"deployment/{owner.name.removesuffix(suffix)}"
    return f"{owner.kind.lower()}/{owner.name}"


def rejection_loop(pod: Pod, others: Iterable[Pod]) -> str | None:
    """A sentence, if the pod's workload keeps making pods that kubelets reject."""
    workload = workload_of(pod)
    rejected = [
        each
        for each in others
        if is_for_topology(each.reason, each.message)
        and (each.namespace, workload_of(each)) == (pod.namespace, workload)
    ]
    if not workload or len(rejected) < LOOP_FROM:
        return None
    return (
        f"{workload} is in a rejection loop: kubelets have rejected {len(rejected):,} of its pods. "
        "Have a topology-aware scheduler place it, or give it requests that fit a zone."
    )


def check_rejections(rejections: Mapping[PodName, Rejection], now: datetime) -> list[Finding]:
    recent = {pod: each for pod, each in rejections.items() if each.at is None or now - each.at <= RECENT}
    others = {pod: each for pod, each in recent.items() if not is_for_topology(each.reason, each.message)}
    readmitted = {pod: each for pod, each in recent.items() if each.at_restart and pod not in others}
    topological = {pod: each for pod, each in recent.items() if pod not in others and pod not in readmitted}
    kinds = (_for_topology, topological), (_at_restart, readmitted), (_for_other_causes, others)
    found = [check(some_of, now) for check, some_of in kinds if some_of]
    return found or [Finding("rejections", "ok", "nothing that was read shows a pod rejected in the last hour")]


def _for_other_causes(recent: Mapping[PodName, Rejection], now: datetime) -> Finding:
    total = sum(each.times for each in recent.values())
    message = f"kubelets rejected {counted(total, 'pod')} in the last hour for a cause other than topology"
    fix = "remove the cause that the kubelet gives, and then replace the pod"
    if any("healthy" in str(each.message) or "unregistered" in str(each.message) for each in recent.values()):
        fix += "; after a reboot, a pod fails if the kubelet admits it before its device plugin is back"
    subjects = {name: _detail(group, now) for name, group in _by_workload(recent).items()}
    return Finding("rejections", "warning", message, fix, subjects)


def _at_restart(recent: Mapping[PodName, Rejection], now: datetime) -> Finding:
    message = f"kubelets that restarted failed {counted(len(recent), 'running pod')} in the last hour"
    fix = (
        "replace such pods; before a kubelet's next restart, run `doctor` on its node, and drain it if pods would fail"
    )
    subjects = {name: _detail(group, now) for name, group in _by_workload(recent).items()}
    return Finding("rejections", "warning", message, fix, subjects)


def _for_topology(recent: Mapping[PodName, Rejection], now: datetime) -> Finding:
    groups = _by_workload(recent)
    total = sum(each.times for each in recent.values())
    message = f"kubelets rejected {counted(total, 'pod')} for topology in the last hour"
    if loops := sorted(name for name, group in groups.items() if sum(each.times for _, each in group) >= LOOP_FROM):
        message += f"; there was a rejection loop in {some(loops)}"
    fix = "`fit pod/NAME` gives the reason; have a topology-aware scheduler place such pods, such as the chart's"
    return Finding("rejections", "warning", message, fix, {name: _detail(group, now) for name, group in groups.items()})


def _by_workload(rejections: Mapping[PodName, Rejection]) -> dict[str, list[tuple[PodName, Rejection]]]:
    """A pod that is gone joins the workload whose other pods have the same stem in their names."""

    def stem(pod: PodName) -> str:
        return _GENERATED.sub("-*", str(pod))

    known = {stem(pod): f"{pod.namespace}/{each.workload}" for pod, each in rejections.items() if each.workload}
    groups: dict[str, list[tuple[PodName, Rejection]]] = {}
    for pod, each in sorted(rejections.items()):
        name = f"{pod.namespace}/{each.workload}" if each.workload else known.get(stem(pod), stem(pod))
        groups.setdefault(name, []).append((pod, each))
    return {str(group[0][0]) if len(group) == 1 else name: group for name, group in groups.items()}


def _detail(group: Sequence[tuple[PodName, Rejection]], now: datetime) -> str:
    rejections = [each for _, each in group]
    reasons, nodes = (some(sorted({getattr(each, field) for each in rejections}), 3) for field in ("reason", "node"))
    last = max((each.at for each in rejections if each.at), default=None)
    text = f"{reasons} on {nodes}" + (f", {ago((now - last).total_seconds())}" if last else "")
    # The other reasons of a rejection for topology say as much as their messages.
    telling = (each for each in rejections if each.reason == _UNEXPECTED or each.reason not in TOPOLOGY_REJECTIONS)
    if causes := sorted({each.message.removeprefix(REJECTED) for each in telling if each.message}):
        text += f": {some(causes, 2)}"
    times = sum(each.times for each in rejections)
    return text if times == 1 else f"{times:,} pods such as {group[-1][0].name}, with {text}"
