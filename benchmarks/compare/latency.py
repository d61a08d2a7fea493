"""From the call that creates or deletes a pod to the new figure in the API, and the least that it could be."""

import random
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial

from benchmarks.compare.field import HARDWARE, Contender, Figures
from sandbox import PODS, TOPOLOGIES, Json, Node, container, create_pod, pod, wait_for_phase, wait_until
from sandbox.witness import END_OF_ADMISSION, POD_START_OR_END, Witness

FLOOR, INSTANT = "floor", "instant publisher"
Samples = dict[str, dict[str, list[float]]]
"""Milliseconds by `created` or `deleted`, then by publisher."""
_CPUS = 4
_CALM = 2.5  # the kubelet is slow to stop a pod that it has just started


def sample(contenders: Sequence[Contender], rounds: int) -> Samples:
    rng, columns = random.Random(1), [*(contender.name for contender in contenders), FLOOR, INSTANT]
    samples: Samples = {act: {name: [] for name in columns} for act in ("created", "deleted")}
    bare = contenders[0].cluster.add_node(FLOOR, HARDWARE)
    with Witness(bare) as witness:
        floor = _Floor(bare, witness, contenders[0])
        for number in range(rounds):
            order = rng.sample(contenders, len(contenders))  # each shares the CPUs with the pod before
            for act in samples:
                for contender in order:
                    time.sleep(rng.uniform(0.1, 1.1))  # anywhere in a poller's period
                    samples[act][contender.name].append(_delay(contender, act, number) * 1000)
                time.sleep(0.3)
                for name, seconds in floor.delays(act, number).items():
                    samples[act][name].append(seconds * 1000)
                if act == "created":
                    wait_for_phase(bare, f"{bare.name}-{number}", "Running")
                    time.sleep(max(_CALM - 0.5 * len(contenders), 0))
    return samples


def _call(act: str, node: Node, number: int) -> Callable[[], Json | None]:
    name = f"{node.name}-{number}"
    if act == "created":
        return partial(create_pod, node, pod(name, container(_CPUS)))
    return partial(node.cluster.api.delete, f"{PODS}/{name}")


def _delay(contender: Contender, act: str, number: int) -> float:
    call, cpus, start = _call(act, contender.node, number), _CPUS if act == "created" else 0, time.monotonic()
    call()
    time.sleep(0.15)  # looking would compete for the CPU
    wait_until(partial(contender.shows, cpus), f"{contender.name} to show the pod {act}", 90)
    return next(arrived for arrived, held in contender.timeline() if arrived > start and held == cpus) - start


class _Floor:
    """On a node with no publisher: the kubelet's time to write its state file, and one write of a like object."""

    def __init__(self, node: Node, witness: Witness, like: Contender) -> None:
        self._node, self._witness, self._recorder = node, witness, like.recorder
        self._like = like.recorder.wait_for_object(like.node)
        node.cluster.api.create(TOPOLOGIES, self._like | {"metadata": {"name": node.name}})

    def delays(self, act: str, number: int) -> dict[str, float]:
        """The floor's write is made once all is calm. The instant one is sent as the kubelet's last file appears."""
        call, start = _call(act, self._node, number), time.monotonic()
        made = call()
        written = self._witness.next_write(END_OF_ADMISSION if act == "created" else POD_START_OR_END, start)
        instant = self._write() - start
        if made and act == "created":  # an admission's first writes only clear out pods that have ended
            written = self._witness.admitted[made["metadata"]["uid"]]
        calm = time.monotonic()
        return {FLOOR: written - start + self._write() - calm, INSTANT: instant}

    def _write(self) -> float:
        """Returns when the watch showed it."""
        start = time.monotonic()
        attributes = [*self._like["attributes"], {"name": "at", "value": str(start)}]
        change = {"zones": self._like["zones"], "attributes": attributes}
        self._node.cluster.api.patch(f"{TOPOLOGIES}/{self._node.name}", change)
        time.sleep(0.15)
        return wait_until(lambda: self._recorder.versions(self._node, start))[0].arrived


def summarise(samples: Samples) -> Figures:
    figures: Figures = {}
    for act, by_publisher in samples.items():
        figures[f"pod {act}, median ms"] = {name: statistics.median(times) for name, times in by_publisher.items()}
        figures[f"pod {act}, p99 ms"] = {
            name: statistics.quantiles(times, n=100, method="inclusive")[-1] for name, times in by_publisher.items()
        }
    return figures
