"""What is measured of a scheduler on a fleet."""

import itertools
import json
import random
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import fmean, median, quantiles

import psutil

from benchmarks.etcd import connect
from benchmarks.extender.fleet import CPUS, Fleet
from benchmarks.extender.schedulers import Scheduler, ours
from sandbox import Json, container, create_pod, pod, wait_until
from sandbox.extender import SCHEDULER

_PROGRAMS = {"etcd": "the API server", "kube-apiserver": "the API server", "kube-scheduler": "kube-scheduler"}
_serial = itertools.count()


def _new_pod(cpus: int | str) -> Json:
    body = pod(name := f"p{next(_serial)}", container(cpus), schedulerName=SCHEDULER)
    return body | {"metadata": {"name": name, "namespace": "default", "uid": name}}


def _submit(fleet: Fleet, cpus: int) -> str:
    return str(create_pod(fleet.cluster, _new_pod(cpus))["metadata"]["name"])


def pods_a_second(fleet: Fleet, scheduler: Scheduler, pods: int, seconds: float) -> dict[str, float]:
    """All pods wait before the scheduler starts. The time runs from the first binding until the objects count them all.

    After `seconds` it gives the rate so far. A pod that its kubelet would reject is never counted.
    """
    with ThreadPoolExecutor(4) as pool:
        names = set(pool.map(lambda cpus: _submit(fleet, cpus), itertools.islice(itertools.cycle((2, 4, 6)), pods)))
    with scheduler(fleet.cluster):
        wait_until(lambda: names & fleet.bound_at.keys(), "the first binding", 300, 0.02)
        before = _cpu_seconds()
        with suppress(TimeoutError):
            wait_until(lambda: all(map(fleet.is_decided, names)), timeout=seconds, interval=0.2)
        used = _cpu_seconds() - before
        started = min(fleet.bound_at[name] for name in names & fleet.bound_at.keys())
        counted = [fleet.counted_at[name] for name in names & fleet.counted_at.keys()]
    fleet.reset()
    costs = {f"CPU time of {name} for one pod, ms": 1000 * spent / len(counted) for name, spent in sorted(used.items())}
    return {"pods bound and counted a second": len(counted) / (max(counted) - started)} | costs


def _cpu_seconds() -> Counter[str]:
    used: dict[str, float] = defaultdict(float)
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if name := "the extender" if "extender" in process.cmdline() else _PROGRAMS.get(process.name()[:14]):
                used[name] += sum(process.cpu_times()[:2])
    return Counter(used)


def on_a_full_fleet(fleet: Fleet, rounds: int = 5) -> dict[str, float]:
    """Each node's totals have room for a pod of 10 CPUs, and no zone has. Then one node after another is emptied."""
    fleet.fill(9)
    delays = []
    with ours(fleet.cluster):
        for node in random.Random(1).sample(fleet.names, rounds):
            fleet.empty(node)
            time.sleep(1)
            started, name = time.monotonic(), _submit(fleet, 10)
            delays.append(wait_until(partial(fleet.bound_at.get, name), "the binding", 330) - started)
            fleet.admitted[name].result()
            fleet.admit(node, _new_pod(9))
    return {"a new pod is bound to the one node that has room, slowest, ms": 1000 * max(delays)}


def verbs_and_memory(fleet: Fleet) -> dict[str, float]:
    """Calls `filter` and `prioritize` as the scheduler does. One node changes between calls."""
    with ours(fleet.cluster) as scheduler, closing(HTTPConnection("127.0.0.1")) as connection:
        connection.sock = connect(fleet.cluster, scheduler.port)

        def milliseconds(cpus: int | str) -> float:
            body, started = json.dumps({"Pod": _new_pod(cpus), "NodeNames": fleet.names}).encode(), time.perf_counter()
            for verb in ("filter", "prioritize"):
                connection.request("POST", f"/{verb}", body)
                if (response := connection.getresponse()).status != 200:
                    raise SystemExit(response.read().decode())
                response.read()
            return 1000 * (time.perf_counter() - started)

        def cpu_milliseconds() -> float:
            return int(Path(f"/proc/{scheduler.extender.pid}/schedstat").read_text().split()[0]) / 1e6

        first = [milliseconds(cpus) for cpus in range(1, 11)]
        times, cpu_times = [], []
        for name in itertools.islice(itertools.cycle(fleet.names), 300):
            fleet.admit(name, _new_pod(1))
            before = cpu_milliseconds()
            times.append(milliseconds(4))
            cpu_times.append(cpu_milliseconds() - before)
        status = Path(f"/proc/{scheduler.extender.pid}/status").read_text()
    fleet.reset()
    return {
        "filter + prioritize for a new shape, median, ms": median(first),
        "filter + prioritize for a known shape, median, ms": median(times),
        "filter + prioritize for a known shape, p99, ms": quantiles(times, n=100)[-1],
        "the extender's CPU time for those, p99, ms": quantiles(cpu_times, n=100)[-1],
        "the extender's peak RSS with 10 shapes, MiB": int(status.partition("VmHWM:")[2].split()[0]) / 1024,
    }


def _decision(fleet: Fleet, name: str) -> bool:
    """Waits for it, and returns whether the pod is bound."""
    wait_until(lambda: name in fleet.bound_at or name in fleet.refused, f"a decision on {name}", 120, 0.005)
    return name in fleet.bound_at


def requeue_delay(fleet: Fleet, scheduler: Scheduler, rounds: int = 9) -> float:
    """The median milliseconds from a write that shows room to the binding. No pod event tells the scheduler."""
    delays = []
    for name in fleet.names:
        for _ in range(2):
            fleet.admit(name, _new_pod(10))
    with scheduler(fleet.cluster):
        for node in fleet.names[:rounds]:
            if _decision(fleet, name := _submit(fleet, 16)):
                raise SystemExit(f"{name} was bound, though no zone has room for it")
            time.sleep(1.5)
            started = time.monotonic()
            fleet.empty(node)
            delays.append(wait_until(lambda: fleet.bound_at.get(name), "the binding", 330) - started)
    fleet.reset()
    return 1000 * median(delays)


def share_in_use(fleet: Fleet, scheduler: Scheduler, seeds: int) -> float:
    """The mean per cent of the CPUs that are in use when a pod of a mixed stream first finds no zone."""
    shares = []
    with scheduler(fleet.cluster):
        for seed in range(seeds):
            rng, used = random.Random(seed), 0
            while True:
                name = _submit(fleet, cpus := rng.choice([1, 2, 2, 4, 4, 6, 8, 10, 12]))
                if not (_decision(fleet, name) and fleet.admitted[name].result()):
                    break
                used += cpus
            shares.append(100 * used / (CPUS * len(fleet.names)))
            fleet.reset()
            time.sleep(1)  # for the scheduler's watches
    return fmean(shares)
