"""Times the choice of victims among many full nodes, beside one verdict on each of the same nodes."""

import argparse
import random
import time
from collections.abc import Callable

from nrt_operator.scheduling.budgets import Budgets, disruption_budget
from nrt_operator.scheduling.node_info import NodeInfo
from nrt_operator.scheduling.pod_info import pod_info
from nrt_operator.scheduling.victims import best_preemption, preemptions
from sandbox import Json, container, pod
from sandbox.made_up_nodes import idle_object
from sandbox.simulated_node import SimulatedNode


def _pod(uid: str, cpus: int, priority: int, node: str | None = None) -> Json:
    metadata = {"name": uid, "namespace": "default", "uid": uid, "labels": {"app": "db"}}
    return pod("", container(cpus), priority=priority, nodeName=node) | {"metadata": metadata}


def _full_nodes(count: int) -> list[NodeInfo]:
    rng, idle, nodes = random.Random(1), idle_object(), []
    for name in (f"node-{index}" for index in range(count)):
        books = SimulatedNode(name, idle)
        sizes = [*rng.choices([2, 4, 6], k=8), *[2] * 6]
        tried = (_pod(f"{name}-{index}", cpus, rng.choice([0, 10, 2000]), name) for index, cpus in enumerate(sizes))
        held = [pod_info(each) for each in tried if books.admit(each)]
        nodes.append(NodeInfo.of(books.topology).with_bound_pods(held, 0))
    return nodes


def _seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.victims", description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    nodes = _full_nodes(parser.parse_args().nodes)
    strict = Budgets([disruption_budget({"spec": {"selector": {"matchLabels": {"app": "db"}}}})])
    cases = {"no budgets": (12, Budgets()), "a budget that every victim breaks": (12, strict)}
    for name, (cpus, budgets) in (cases | {"a pod that no victims help": (17, Budgets())}).items():
        urgent = pod_info(_pod("urgent", cpus, 1000))
        peer = _seconds(lambda: [node.judge_managers(urgent) for node in nodes])  # noqa: B023
        ours = _seconds(lambda: best_preemption(preemptions(nodes, urgent, budgets)))  # noqa: B023
        print(f"{name}: {ours:.2f} s of CPU, {ours / peer:.1f} times one verdict on each node")


if __name__ == "__main__":
    main()
