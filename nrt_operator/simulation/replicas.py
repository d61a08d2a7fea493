"""How many copies of a pod fit, and where."""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from nrt_operator.admission.verdict import Verdict
from nrt_operator.simulation.snapshot import PodInfo, Snapshot

MAX_REPLICAS = 150_000
"""As many pods as Kubernetes supports in a cluster."""


@dataclass
class NodeReplicas:
    """One node's part."""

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
) -> dict[str, NodeReplicas]:
    """Places up to `count` copies, one on each node in turn. The total does not depend on that order."""
    shares: dict[str, NodeReplicas] = {}
    waiting, placed = deque(names), 0
    while waiting and placed < count:
        name = waiting.popleft()
        verdict = snapshot.place(pod, name)
        share = shares.get(name) or shares.setdefault(name, NodeReplicas(verdict))
        if verdict.outcome:
            share.by_zones[verdict.zones] += 1
            share.nondeterministic |= verdict.outcome.nondeterministic and verdict.outcome.node.policy != "none"
            waiting.append(name)
            placed += 1
            progress(placed)
        else:
            share.stop = verdict
    return shares | {name: NodeReplicas(snapshot[name].judge(pod)) for name in waiting if name not in shares}
