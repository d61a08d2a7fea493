"""What the upstream scheduler's cache settings do with bursts of pods, and with objects that come and go.

python -m benchmarks.scheduler PATH_OF_KUBE_SCHEDULER [--only SETTING]
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sandbox import (
    NRT_OPERATOR,
    PODS,
    TOPOLOGIES,
    Cluster,
    ControlPlane,
    Json,
    Node,
    Recorder,
    container,
    create_pod,
    delete_pods,
    pod,
    run_pod,
    start_agent,
)

SETTINGS: dict[str, Json] = {
    "no-cache": {},
    "discard-reserved": {"discardReservedNodes": True},
    "cache": {"cacheResyncPeriodSeconds": 1},
    "cache-exclusive-foreign": {
        "cacheResyncPeriodSeconds": 1,
        "cache": {"foreignPodsDetect": "OnlyExclusiveResources"},
    },
}
SCHEDULER_NAME = "numa-scheduler"
QUIET_SECONDS = 10


@contextmanager
def topology_scheduler(cluster: ControlPlane, program: Path, arguments: Json) -> Iterator[None]:
    """It packs nodes, which is what leads to rejections. Enters once it has read the cluster."""
    plugin = {"name": "NodeResourceTopologyMatch"}
    profile = {
        "schedulerName": SCHEDULER_NAME,
        "plugins": {"multiPoint": {"enabled": [plugin]}, "score": {"disabled": [plugin]}},
        "pluginConfig": [
            plugin | {"args": arguments},
            {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}},
        ],
    }
    scheduler = cluster.start_scheduler({"profiles": [profile]}, program=program)
    try:
        canary = create_pod(cluster, pod("canary", container(10_000), schedulerName=SCHEDULER_NAME))
        scheduler.wait_until(lambda: cluster.api.get(f"{PODS}/canary")["status"].get("conditions"), "try a pod")
        delete_pods(cluster, canary)
        yield
    finally:
        scheduler.kill()


def outcomes(cluster: ControlPlane, count: int, cpus: int) -> str:
    """Submits the pods at once, and reports once their phases have stopped changing."""
    pods = [create_pod(cluster, pod(f"p{n}", container(cpus), schedulerName=SCHEDULER_NAME)) for n in range(count)]
    seen: Counter[str] = Counter()
    changed = time.monotonic()
    while time.monotonic() - changed < QUIET_SECONDS:
        time.sleep(0.5)
        mine = [each for each in cluster.api.items(PODS) if each["spec"]["schedulerName"] == SCHEDULER_NAME]
        states = Counter(each["status"]["phase"] if each["spec"].get("nodeName") else "waiting" for each in mine)
        if states != seen or states["Pending"]:
            seen, changed = states, time.monotonic()
        if not states["waiting"] and not states["Pending"]:
            break
    delete_pods(cluster, *pods)
    return f"{seen['Running']} ran, {seen['Failed']} rejected, {seen['waiting']} wait"


def trials(node: Node, recorder: Recorder, program: Path, arguments: Json) -> Iterator[tuple[str, str]]:
    """The node has zones of 14 and 16 CPUs."""
    cluster = node.cluster
    with topology_scheduler(cluster, program, arguments):
        agent = start_agent(node)
        recorder.wait_for(node, "cpu", [14, 16], timeout=120)
        yield "object newer than the scheduler; 1 pod that fits no zone", outcomes(cluster, 1, 20)
    with topology_scheduler(cluster, program, arguments):
        yield "3 pods at once, of which 2 fit", outcomes(cluster, 3, 9)
    recorder.wait_for(node, "cpu", [14, 16])
    with topology_scheduler(cluster, program, arguments):
        agent.stop()
        cluster.api.delete(f"{TOPOLOGIES}/{node.name}")
        foreign = run_pod(node, pod("foreign", container("100m", guaranteed=False)))
        yield "object deleted, another scheduler's pod starts; 1 pod that fits", outcomes(cluster, 1, 4)
        delete_pods(node, foreign)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scheduler", type=Path, help="a kube-scheduler with the NodeResourceTopologyMatch plugin")
    parser.add_argument("--only", choices=SETTINGS)
    options = parser.parse_args()
    with Cluster() as cluster, Recorder(cluster) as recorder:
        cluster.install_crds()
        node = cluster.add_node("n1")
        run_pod(node, pod("daemon", container("100m", guaranteed=False)))  # the cache never resyncs an empty node
        cluster.spawn(NRT_OPERATOR, "controller", "--http-port", 0)
        for name in [options.only] if options.only else SETTINGS:
            for trial, outcome in trials(node, recorder, options.scheduler.resolve(), SETTINGS[name]):
                print(f"{name:<25}{trial:<66}{outcome}", flush=True)


if __name__ == "__main__":
    main()
