"""What each publisher shows for the pods of tests/e2e/test_figures.py, whose figures are the kubelet's."""

import contextlib

import pytest

from sandbox import delete_pods, run_pod, wait_until
from tests.support.consumers.publishers import OURS, PUBLISHERS, published_node
from tests.support.lone_pods import IDLE, LONE_PODS

WITH_INIT_CONTAINERS = {"large-init", "shared-app", "init-nics"}
WRONG = {OURS: set(), "NFD": WITH_INIT_CONTAINERS | {"wide"}, "RTE": WITH_INIT_CONTAINERS}
"""The pods for which docs/reference/compatibility.md says that a publisher is wrong."""


def differences(recorder, node, expected):
    """Those that last through several of a peer's polls."""

    def differing():
        return {name: shown for name in expected if (shown := recorder.amounts(node, name)) != expected[name]}

    with contextlib.suppress(TimeoutError):
        wait_until(lambda: not differing(), timeout=6)
    return differing()


@pytest.mark.parametrize("publisher", PUBLISHERS)
def test_each_kind_of_pod(cluster, recorder, report, publisher):
    cluster.install_crds()
    node, wrong = published_node(cluster, recorder, start=PUBLISHERS[publisher]), set()
    for manifest, phase, expected in LONE_PODS:
        name = manifest["metadata"]["name"]
        run_pod(node, manifest, phase)
        if shown := differences(recorder, node, expected):
            wrong.add(name)
            report(f"{publisher} with the pod {name}: {shown}, not { ({key: expected[key] for key in shown}) }")
        delete_pods(node, name)
        differences(recorder, node, IDLE)
    report(f"{publisher} is right for {len(LONE_PODS) - len(wrong)} of {len(LONE_PODS)} pods")
    assert wrong == WRONG[publisher]
