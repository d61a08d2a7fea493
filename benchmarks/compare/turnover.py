"""The share of time for which the object is wrong, while each second a pod comes and another goes."""

import itertools
import random
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

from benchmarks.compare.field import Contender, Figures, object_writes
from sandbox import PODS, container, create_pod, delete_pods, pod
from sandbox.witness import POD_START_OR_END

_KEPT = 5
FEWEST_SECONDS = _KEPT + 1
"""In fewer no pod would go."""


def measure(contenders: Sequence[Contender], seconds: int) -> Figures:
    figures: Figures = defaultdict(dict)
    for each in contenders:
        earlier = each.requests()
        changes = _turn_over(each, seconds)
        figures["time wrong at a pod a second, %"][each.name] = 100 * _share_wrong(changes, each.timeline())
        figures["writes for each pod that comes and goes"][each.name] = (
            object_writes(each.requests() - earlier) / seconds
        )
        delete_pods(each.node)
    return figures


def _turn_over(each: Contender, seconds: int) -> list[tuple[float, int]]:
    """When the kubelet gave out or took back how many CPUs. Every publisher gets the same pods at the same offsets."""
    rng, start = random.Random(1), time.monotonic()
    made: list[tuple[str, int]] = []
    deleted: list[tuple[float, int]] = []
    for second in range(seconds):
        time.sleep(max(start + second * 1.013 + rng.uniform(0, 0.3) - time.monotonic(), 0))  # off a poller's beat
        cpus = rng.randint(1, 6)
        created = create_pod(each.node, pod(f"turn{second}", container(cpus, "256Mi")))
        made.append((created["metadata"]["uid"], cpus))
        time.sleep(rng.uniform(0.3, 0.6))
        if second >= _KEPT:
            deleted.append((time.monotonic(), made[second - _KEPT][1]))
            each.node.cluster.api.delete(f"{PODS}/turn{second - _KEPT}")
    time.sleep(3)
    ends = each.witness.writes[POD_START_OR_END]
    taken = [(each.witness.admitted[uid], cpus) for uid, cpus in made]
    return sorted(taken + [(ends[bisect_right(ends, asked)], -cpus) for asked, cpus in deleted])


def _share_wrong(changes: list[tuple[float, int]], shown: list[tuple[float, float]]) -> float:
    moments, true = [at for at, _ in changes], list(itertools.accumulate(cpus for _, cpus in changes))
    arrivals = [at for at, _ in shown]
    edges = sorted([*moments, *(at for at in arrivals if moments[0] < at < moments[-1])])
    wrong = sum(
        end - start
        for start, end in itertools.pairwise(edges)
        if true[bisect_right(moments, start) - 1] != shown[bisect_right(arrivals, start) - 1][1]
    )
    return wrong / (moments[-1] - moments[0])
