"""How many copies of a pod fit, and where."""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from nrt_operator.admission.verdict import Verdict
from nrt_operator.scheduling.pod_info import PodInfo
from nrt_operator.scheduling.snapshot import Snapshot

MAX_REPLICAS = 150_000
"""As many pods as Kubernetes supports in a cluster."""


@dataclass
class NodeReplicas:
    """The copies that one node takes. `first` is the verdict on the first of them."""

    first: Verdict
    by_zones: Counter[tuple[str, ...]] = field(default_factory=Counter)
    stop: Verdict | None = None
    """Why it takes no more, if it was asked to."""
    nondeterministic: bool = False
    """The count may depend on which devices the kubelet picks."""

    @property
    def count(self) -> int:
        return self.by_zones.total()


def spread(
    snapshot: Snapshot,
    pod: PodInfo,
    count: int,
    names: Iterable[str],
    progress: Callable[[int], None] = lambda _: None,
    *,
    fill: bool = False,
) -> dict[str, NodeReplicas]:
    """Places up to `count` copies, one on each node in turn, or with `fill` one node after another."""
    by_node: dict[str, NodeReplicas] = {}
    waiting, placed = deque(names), 0
    while waiting and placed < count:
        name = waiting.popleft()
        verdict = snapshot.place(pod, name)
        taken = by_node.get(name) or by_node.setdefault(name, NodeReplicas(verdict))
        if verdict.outcome:
            taken.by_zones[verdict.zones] += 1
            taken.nondeterministic |= verdict.outcome.nondeterministic and verdict.outcome.node.policy != "none"
            waiting.insert(0 if fill else len(waiting), name)
            placed += 1
            progress(placed)
        else:
            taken.stop = verdict
    return by_node | {name: NodeReplicas(snapshot[name].judge(pod)) for name in waiting if name not in by_node}
