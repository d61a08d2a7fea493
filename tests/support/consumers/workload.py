"""One seeded stream of pods for every scheduler, judged by the kubelets."""

import random
import time
from collections import Counter

from sandbox import PODS, container, delete_pods, pod, run_pod, wait_until
from tests.support.consumers.schedulers import refusal
from tests.support.koordinator_peers import ids

PATIENCE = 30
"""Seconds for which a pod may wait beside a zone that has room, before it counts as stranded."""
RAN, REJECTED, STRANDED, NO_ROOM = "ran", "rejected", "stranded", "no room"
MOST_STRANDED = 3
"""A stream ends there, since each such pod costs the whole patience."""


def free_cpus(node):
    """By zone, from the CPU manager's own file, which still names pods that have ended."""
    running = {each["metadata"]["uid"] for each in node.cluster.api.items(PODS) if _is_active(each)}
    entries = node.state("cpu_manager_state").get("entries", {})
    held = {cpu for uid in running & entries.keys() for cpus in entries[uid].values() for cpu in ids(cpus)}
    held.update(node.hardware.cpus_of_core(0))
    return [len(set(node.hardware.cpus_of_zone(zone)) - held) for zone in node.hardware.zones]


def _largest_fit(node):
    """The node's last CPU cannot be pinned, since the pod that stands for the publisher's has asked for a part."""
    free = free_cpus(node)
    return min(max(free), sum(free) - 1)


def _is_active(found):
    return found["status"]["phase"] in ("Pending", "Running")


def _largest_request(found):
    containers = [*found["spec"]["containers"], *found["spec"].get("initContainers", ())]
    return max(int(each["resources"]["requests"]["cpu"]) for each in containers)


def outcomes(cluster, pods):
    """Waits until each pod has run, was rejected, fits nowhere, or has outlasted the patience. Returns that by name."""
    last_change, last_seen = time.monotonic(), None

    def settled():
        nonlocal last_change, last_seen
        current = {each["metadata"]["name"]: each for each in cluster.api.items(PODS)}
        room = max(map(_largest_fit, cluster.nodes.values()))
        seen = {name: _outcome(current[name], room) for name in (each["metadata"]["name"] for each in pods)}
        if seen != last_seen:
            last_change, last_seen = time.monotonic(), seen
        undecided = None in seen.values() or (STRANDED in seen.values() and time.monotonic() - last_change < PATIENCE)
        return None if undecided else seen

    return wait_until(settled, lambda: f"the pods to settle: {last_seen}", 10 * PATIENCE, 0.2)


def _outcome(found, room):
    if found["spec"].get("nodeName"):
        return {"Running": RAN, "Failed": REJECTED}.get(found["status"]["phase"])
    if _largest_request(found) <= room:
        return STRANDED
    return NO_ROOM if refusal(found) else None


def _random_pod(rng, name):
    """Three in ten have a large init container, whose CPUs the kubelet keeps for the pod."""
    large = container(rng.choice([6, 8, 10, 10, 12]))
    return pod(name, container(2), init=[large]) if rng.random() < 0.3 else pod(name, large)


def finish_a_job_on_each_node(cluster):
    for node in cluster.nodes.values():
        run_pod(node, pod(f"job-{node.name}", container(exits=0), restartPolicy="Never"), "Succeeded")


def place(scheduler, label, rounds, at_once):
    """Submits pods in rounds, and counts their outcomes. When one does not run, the oldest make room."""
    cluster, rng, running, counts = scheduler.cluster, random.Random(1), [], Counter()
    for number in range(rounds):
        pods = [scheduler.submit(_random_pod(rng, f"{label}-{number}-{index}")) for index in range(at_once)]
        results = outcomes(cluster, pods)
        counts.update(results.values())
        running += [name for name, outcome in results.items() if outcome == RAN]
        if lost := [name for name, outcome in results.items() if outcome != RAN]:
            delete_pods(cluster, *lost)  # first, or they would take the room
            if leaving := running[: max(at_once - 2, 2)]:
                delete_pods(cluster, *leaving)
                del running[: len(leaving)]
        if counts[STRANDED] >= MOST_STRANDED:
            break
    if running:
        delete_pods(cluster, *running)
    return counts
