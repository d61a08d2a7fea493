"""A hundred pods at once."""

import re
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from benchmarks.compare.field import Contender, Figures, object_writes
from sandbox import container, create_pod, delete_pods, pod, wait_for_phase, wait_until

_PODS = 100


def measure(contenders: Sequence[Contender]) -> Figures:
    figures: Figures = defaultdict(dict)
    for each in contenders:
        wait_until(partial(each.shows, 0), "an empty node")
        earlier, start = each.requests(), time.monotonic()
        made = [create_pod(each.node, pod(f"burst{n}", container(1, "128Mi"))) for n in range(_PODS)]
        wait_until(partial(each.shows, _PODS), f"{each.name} to show all pods", 120, 0.1)
        for created in made:
            wait_for_phase(each.node, created, "Running", 180)
        time.sleep(2)
        last_admission = max(each.witness.admitted[created["metadata"]["uid"]] for created in made)
        true_at = next(arrived for arrived, held in each.timeline() if arrived > start and held == _PODS)
        figures["100 pods: true after the last admission, ms"][each.name] = (true_at - last_admission) * 1000
        figures["100 pods: writes until all run"][each.name] = object_writes(each.requests() - earlier)
        refusals = re.findall("rate-limits|ResourceExhausted", each.processes[0].log)
        figures["100 pods: rate limits logged"][each.name] = len(refusals)
        delete_pods(each.node, timeout=240)
    return figures
