"""What a publisher costs beside 20 pods while nothing changes."""

import time
from collections import defaultdict
from collections.abc import Sequence

import psutil

from benchmarks.compare.field import Contender, Figures, object_writes
from sandbox import MIB, container, create_pod, delete_pods, pod, wait_for_phase


def measure(contenders: Sequence[Contender], seconds: float) -> Figures:
    for each in contenders:
        pods = [pod(f"{each.node.name}-idle{n}", container(1 if n < 10 else "100m", "256Mi")) for n in range(20)]
        for made in [create_pod(each.node, manifest) for manifest in pods]:
            wait_for_phase(each.node, made, "Running")
    time.sleep(5)
    before = [(each.requests(), _cpu_seconds(each)) for each in contenders]
    time.sleep(seconds)
    figures: Figures = defaultdict(dict)
    for each, (earlier, cpu) in zip(contenders, before, strict=True):
        requests = each.requests() - earlier
        figures["idle writes to the object, a minute"][each.name] = object_writes(requests) * 60 / seconds
        figures["idle Lease renewals, a minute"][each.name] = requests["update", "leases"] * 60 / seconds
        figures["idle API calls of any kind, a minute"][each.name] = requests.total() * 60 / seconds
        figures["idle CPU, millicores"][each.name] = (_cpu_seconds(each) - cpu) * 1000 / seconds
        figures["RSS, MiB"][each.name] = sum(process.memory_info().rss for process in _processes(each)) / MIB
    for each in contenders:
        delete_pods(each.node)
    return figures


def _processes(contender: Contender) -> list[psutil.Process]:
    return [psutil.Process(process.pid) for process in contender.processes]


def _cpu_seconds(contender: Contender) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in _processes(contender))
