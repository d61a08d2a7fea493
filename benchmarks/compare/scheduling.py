"""A real topology-aware scheduler packs two nodes with pods that all fit, one at a time, the oldest making room."""

import random
from collections import Counter, deque
from functools import partial
from pathlib import Path

from benchmarks.compare.publishers import Publisher
from benchmarks.scheduler import SCHEDULER_NAME, SETTINGS, topology_scheduler
from sandbox import (
    NRT_OPERATOR,
    Cluster,
    Json,
    Recorder,
    container,
    create_pod,
    delete_pods,
    pod,
    run_pod,
    wait_for_phase,
)

_PATIENCE = 30
_MOST_LOSSES = 10
"""A publisher's run ends there, since each pod left Pending costs the whole patience."""


MODES: dict[str, Json] = {
    "cache off": SETTINGS["no-cache"],
    "cache on": SETTINGS["cache"],
    # This informer leaves finished pods out, as a fingerprint over the kubelet's list does.
    "cache on, Shared": SETTINGS["cache"] | {"cache": {"informerMode": "Shared"}},
}


def outcomes(publisher: Publisher, scheduler: Path, pods: int, mode: str) -> Counter[str]:
    """How many pods ended in each phase."""
    with Cluster() as cluster, Recorder(cluster) as recorder:
        cluster.install_crds()
        for node in [cluster.add_node(name) for name in ("n1", "n2")]:
            run_pod(node, pod(f"base-{node.name}", container("100m", "64Mi")))
            env = {"NRT_INFORMER_MODE": "Shared"} if "Shared" in mode else {}
            publisher.start(node, env, partial(recorder.latest, node))
        if publisher.controller:
            cluster.spawn(NRT_OPERATOR, "controller", "--http-port=0")
        with topology_scheduler(cluster, scheduler, MODES[mode]):
            for node in cluster.nodes.values():
                run_pod(node, pod(f"job-{node.name}", container(exits=0), restartPolicy="Never"), "Succeeded")
            return _place(cluster, pods)


def _place(cluster: Cluster, pods: int) -> Counter[str]:
    rng, running, phases = random.Random(7), deque[Json](), Counter[str]()
    while phases.total() < pods and phases.total() - phases["Running"] < _MOST_LOSSES:
        name, large = f"w{phases.total()}", container(rng.choice([9, 10]))  # one such pod to a zone
        app, init = (container(2), [large]) if rng.random() < 0.3 else (large, [])
        made = create_pod(cluster, pod(name, app, init=init, schedulerName=SCHEDULER_NAME))
        try:
            phase = wait_for_phase(cluster, made, None, _PATIENCE)["status"]["phase"]
        except TimeoutError:
            phase = "Pending"
        phases[phase] += 1
        if phase == "Running":
            running.append(made)
        else:
            delete_pods(cluster, made)
        if len(running) > 3:  # three leave one of the four zones empty, so the next fits
            delete_pods(cluster, running.popleft())
    return phases
