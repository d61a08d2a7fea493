"""From the call that creates or deletes a pod to the new figure in the API, and the least that it could be."""

import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from benchmarks.compare.field import Contender, Figures
from benchmarks.witness import CPU_STATE, POD_START_OR_END
from sandbox import PODS, TOPOLOGIES, container, create_pod, pod, wait_for_phase, wait_until

FLOOR = "floor"
Samples = dict[str, dict[str, list[float]]]
"""Milliseconds by `created` or `deleted`, then by publisher."""
_CPUS = 4
_CALM = 2.5  # the kubelet is slow to stop a pod that it has just started


def sample(contenders: Sequence[Contender], rounds: int) -> Samples:
    rng, samples = random.Random(1), Samples(created=defaultdict(list), deleted=defaultdict(list))
    api = contenders[0].node.cluster.api

    def take(act: str, contender: Contender, call: Callable[[], object], cpus: int, state_file: str) -> None:
        time.sleep(rng.uniform(0.1, 1.1))  # anywhere in a poller's period
        start = time.monotonic()
        call()
        time.sleep(0.15)  # looking would compete for the CPU
        wait_until(partial(contender.shows, cpus), f"{contender.name} to show the pod {act}", 90)
        shown = next(arrived for arrived, held in contender.timeline() if arrived > start and held == cpus)
        samples[act][contender.name].append((shown - start) * 1000)
        written = wait_until(lambda: next((at for at in contender.witness.writes[state_file] if at > start), None))
        if contender is contenders[0]:
            samples[act][FLOOR].append((written - start + _one_write(contender)) * 1000)

    for number in range(rounds):
        names = [f"{contender.node.name}-{number}" for contender in contenders]
        for name, contender in zip(names, contenders, strict=True):
            take(
                "created", contender, partial(create_pod, contender.node, pod(name, container(_CPUS))), _CPUS, CPU_STATE
            )
        wait_for_phase(contenders[-1].node, names[-1], "Running")
        time.sleep(max(_CALM - 0.5 * len(contenders), 0))
        for name, contender in zip(names, contenders, strict=True):
            take("deleted", contender, partial(api.delete, f"{PODS}/{name}"), 0, POD_START_OR_END)
    return samples


def _one_write(contender: Contender) -> float:
    """Of a like object, from the call until the watch shows it."""
    api, recorder = contender.node.cluster.api, contender.recorder
    like = recorder.wait_for_object(contender.node)
    if not recorder.latest(FLOOR):
        api.create(TOPOLOGIES, like | {"metadata": {"name": FLOOR}})
        recorder.wait_for_object(FLOOR)
    change = {"zones": like["zones"], "attributes": [*like["attributes"], {"name": "at", "value": str(time.time())}]}
    start = time.monotonic()
    api.patch(f"{TOPOLOGIES}/{FLOOR}", change)
    return wait_until(lambda: recorder.versions(FLOOR, start))[0].arrived - start


def summarise(samples: Samples) -> Figures:
    figures: Figures = {}
    for act, by_publisher in samples.items():
        figures[f"pod {act}, median ms"] = {name: statistics.median(times) for name, times in by_publisher.items()}
        figures[f"pod {act}, p99 ms"] = {
            name: statistics.quantiles(times, n=100, method="inclusive")[-1] for name, times in by_publisher.items()
        }
    return figures
