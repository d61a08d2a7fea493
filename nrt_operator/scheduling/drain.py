"""The answer of `drain`: what would become of each pod on some nodes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nrt_operator.scheduling.evictions import Evictions
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.relocation import Relocation, relocate
from nrt_operator.scheduling.snapshot import Snapshot


@dataclass(frozen=True, repr=False)  # `asyncio.run` formats its result, which is slow for many nodes
class DrainQuestion:
    """All that `drain` has read."""

    nodes: Collection[str]
    snapshot: Snapshot
    pods: Sequence[PodInfo]
    """Those that are bound to `nodes`, with their bodies."""
    evictions: Evictions
    notes: Sequence[str] = ()


class DrainAnswer(NamedTuple):
    """Like `kubectl drain`, it leaves out static pods, those of DaemonSets and those that have ended."""

    relocation: Relocation
    sources: Mapping[str, str]
    """By UID, the node that each pod is on."""
    unowned: Sequence[PodInfo]
    """Nothing makes these again, so they need no room."""
    unjudged: Mapping[str, Sequence[str]]
    """By UID, what else can keep the pod's replacement from a node."""
    held_by_budgets: Sequence[PodInfo]


def answer_drain(question: DrainQuestion) -> DrainAnswer:
    evictions = question.evictions
    # A StatefulSet replaces a pod only once that has ended.
    present = (pod for pod in question.pods if not pod.terminating or pod.owner_kind == "StatefulSet")
    evicted = [pod for pod in present if not (pod.finished or pod.stays_on_node)]
    owned = [pod for pod in evicted if pod.owner_kind]
    others = [node for node in question.snapshot if node.name not in question.nodes]
    return DrainAnswer(
        relocate([evictions.replacement(pod) for pod in owned], others),
        {pod.uid: str(pod.node) for pod in evicted},
        [pod for pod in evicted if not pod.owner_kind],
        {pod.uid: evictions.unjudged(pod, question.snapshot) for pod in owned},
        [pod for pod in evicted if pod.phase == "Running" and not pod.terminating and not evictions.allow([pod])],
    )
